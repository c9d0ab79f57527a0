//! The hosts that a model asks for.

use journal::args::{Args, wrong};
use journal::hosts::HostPattern;
use journal::message::ToolCall;
use journal::{OpenCall, State};
use serde_json::Value;
use workspace::network::Network;

use super::resources::Resources;

const MAX_ASKED: usize = 10;

/// Those of a `bash` call's `hosts` that need approval. The error says why one cannot be opened at all.
pub(super) fn hosts_to_approve(network: &Network, call: &ToolCall) -> Result<Vec<HostPattern>, String> {
    let proxy = match network {
        Network::Open => return Ok(Vec::new()),
        Network::Closed if hosts_of(call)?.is_empty() => return Ok(Vec::new()),
        Network::Closed => return Err("The network is off for this run, so no host can be opened.".into()),
        Network::Proxied(proxy) => proxy,
    };
    let mut closed = Vec::new();
    for host in hosts_of(call)? {
        if proxy.needs_approval(&host).map_err(|refusal| refusal.to_string())? && !closed.contains(&host) {
            closed.push(host);
        }
    }
    Ok(closed)
}

/// The host of a `web_fetch` call, if that needs approval. The tool itself reports one that cannot be opened.
pub(super) fn host_to_fetch(network: &Network, call: &ToolCall) -> Option<HostPattern> {
    let host = HostPattern::of_url(Args(&call.args).text("url").ok()?)?;
    // Without a port it opens both of the web's, since sites redirect from one to the other.
    let port = host.port.filter(|port| !matches!(port, 80 | 443));
    network.proxy()?.needs_approval(&host).ok()?.then_some(HostPattern { port, ..host })
}

pub(super) fn approved_hosts(open: &OpenCall) -> &[HostPattern] {
    if open.approved { &open.hosts } else { &[] }
}

fn hosts_of(call: &ToolCall) -> Result<Vec<HostPattern>, String> {
    let Some(given) = Args(&call.args).get("hosts") else { return Ok(Vec::new()) };
    let mistake = || wrong("hosts", &format!("a list of up to {MAX_ASKED} hosts, such as [\"example.com\"]"), given);
    let items = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    if items.len() > MAX_ASKED {
        return Err(mistake());
    }
    // Whoever approves must see each host, so there are no wildcards.
    let parse = |item: &Value| {
        let text = item.as_str()?;
        HostPattern::of_url(text).or_else(|| text.parse().ok()).filter(|host: &HostPattern| !host.is_wildcard)
    };
    let hosts = items.iter().filter(|item| *item != "").map(parse).collect::<Option<Vec<_>>>().ok_or_else(mistake)?;
    // Models list the sandbox's own loopback, which needs no asking. The machine's cannot be asked for.
    Ok(hosts.into_iter().filter(|pattern| !pattern.host.is_loopback()).collect())
}

impl Resources {
    /// Opens the hosts that are approved for the whole run, for its jobs and for a `call` that is about to run.
    pub(super) fn open_hosts(&self, state: &State, call: Option<&OpenCall>) {
        if let Some(proxy) = self.workspace.network().proxy() {
            let of_call = call.into_iter().flat_map(approved_hosts);
            let of_jobs = self.workspace.jobs().hosts();
            proxy.set_approved(state.allowed_hosts.iter().chain(of_call).cloned().chain(of_jobs).collect());
        }
    }
}
