//! The tools that a run is offered: built in, for nesting, of MCP servers, of the client, and for its answer.

use std::sync::Arc;

use api::{Result, Role, SandboxMode, Spawn};
use journal::definition::Definition;
use journal::definition::access::names::WEB_SEARCH;
use journal::message::ToolSpec;
use journal::tool::Tool;
use journal::{Route, Setup};
use tokio::runtime::Handle;
use workspace::repository::Location;
use workspace::tools::{Wording, spec};

use super::Planner;
use crate::service::caller::Principal;
use crate::service::toolkit::nesting;
use crate::service::{invalid, quoted};

impl Planner {
    pub(super) fn offer_tools(
        &self,
        setup: &mut Setup,
        principal: &Principal,
        (spawn, of_spawn): (&Spawn, Vec<(ToolSpec, Route)>),
        (cwd, depth): (&Location, u32),
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let is_clients = |name: &str| of_spawn.iter().any(|(spec, _)| spec.name == name);
        let gives_way = |tool: &Tool| !tool.is_basic() && is_clients(tool.name());
        if setup.definition.tools.iter().any(gives_way) {
            Arc::make_mut(&mut setup.definition).tools.retain(|tool| !gives_way(tool));
        }
        let mut searches = self.config.mcp.iter().filter_map(|(server, it)| Some((server, it.web_search.as_ref()?)));
        let search = searches.next().filter(|_| !is_clients(WEB_SEARCH));
        if let Some((server, tool)) = search {
            Arc::make_mut(&mut setup.definition).search_web_with(server, tool);
        }

        let (definition, wording) = (setup.definition.clone(), Wording::for_window(setup.context_window));
        // A runner's program brings its own.
        setup.tools =
            definition.tools.iter().filter(|_| definition.runner.is_none()).map(|tool| spec(*tool, wording)).collect();
        let mut routed = Vec::new();
        if definition.nests() && definition.may_nest_at(depth) && depth < self.config.limits.max_depth {
            let agents = self.library.list(cwd).agents;
            let allowed = agents.iter().map(|agent| &**agent).filter(|agent| definition.may_spawn(&agent.name));
            let specs = nesting::specs(allowed, nesting::Supervisor::Run);
            routed.extend(specs.into_iter().map(|spec| (spec, Route::Server)));
        }

        // A server acts outside the sandbox, with the operator's credentials.
        let is_trusted = principal.role == Role::Admin && setup.sandbox != SandboxMode::ReadOnly;
        let servers = self
            .config
            .mcp
            .iter()
            .filter(|(name, it)| (it.shared || is_trusted) && definition.mcp_server_allowed(name));
        let servers: Vec<_> = servers.map(|(name, _)| name.clone()).collect();
        if !servers.is_empty() && definition.runner.is_some() {
            warnings.push(format!("a runner does not get the tools of the MCP servers {}", servers.join(", ")));
        } else if !servers.is_empty() {
            let (tools, faults) = Handle::current().block_on(self.mcp.tools(&servers));
            warnings.extend(faults);
            let allowed = tools.into_iter().filter(|it| definition.mcp_tool_allowed(&it.server, &it.tool));
            routed.extend(allowed.map(|mut it| {
                if search == Some((&it.server, &it.tool)) {
                    it.spec.name = WEB_SEARCH.into();
                }
                (it.spec, Route::Mcp { server: it.server, tool: it.tool })
            }));
        }

        for (spec, route) in routed.into_iter().chain(of_spawn) {
            if setup.tools.iter().any(|offered| offered.name == spec.name) {
                return Err(invalid(format!(
                    "`client_tools`: the run already has a tool named {}",
                    quoted(&spec.name)
                )));
            }
            setup.routes.insert(spec.name.clone(), route);
            setup.tools.push(spec);
        }
        if definition.lists_web_search && !setup.routes.contains_key(WEB_SEARCH) {
            warnings.push(match search {
                Some((server, tool)) => {
                    format!("it lacks `WebSearch`: this run does not get `{tool}` of the MCP server `{server}`")
                }
                None => "it lacks `WebSearch`: no MCP server has the setting `web_search`".to_owned(),
            });
        }
        // A misspelt name would otherwise let a tool run unasked, with no sign of it.
        let known = || Tool::ALL.iter().map(|tool| tool.name()).chain(setup.routes.keys().map(String::as_str));
        let asked = spawn.ask_tools.iter().flatten();
        let unknown = asked.filter(|entry| !known().any(|tool| Definition::names_tool(entry, tool)));
        warnings
            .extend(unknown.map(|entry| format!("`ask_tools` names {}, which is no tool of this run", quoted(entry))));
        Ok(())
    }
}
