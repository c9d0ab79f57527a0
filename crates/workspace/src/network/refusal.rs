//! Why a host was refused, in words for the model.

use std::fmt;
use std::net::IpAddr;

use journal::hosts::{Endpoint, Host};

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub endpoint: Endpoint,
    pub(super) reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reason {
    /// It may be public, and nothing lists it.
    Unlisted {
        may_ask: bool,
    },
    NotPublic,
    /// Its name is allowed, but not with this address.
    LeadsTo(IpAddr),
    Narrowed,
    /// A tunnel to it was used for another site, or without TLS.
    OtherSite,
}

const ONLY_SETTINGS: &str = "Only the server's setting `sandbox.allow_hosts` can open it.";

impl Refusal {
    /// The words for `web_fetch`, which is outside the sandbox's own network, and asks for a host by naming it.
    pub(super) fn of_a_fetch(&self) -> String {
        let refused = format!("The sandbox refused a connection to {}", self.endpoint);
        match self.reason {
            Reason::NotPublic | Reason::Narrowed if self.endpoint.host.is_loopback() => {
                format!("{refused} on the server's machine. To reach a server that you have started, use a command.")
            }
            Reason::Unlisted { may_ask: true } => format!("{refused}. To ask for approval, fetch that URL itself."),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { endpoint, reason } = self;
        let refused = format_args!("The sandbox refused a connection to {endpoint}");
        match reason {
            Reason::Narrowed | Reason::NotPublic if endpoint.host.is_loopback() => {
                write!(f, "Nothing in the sandbox was listening on {endpoint}, and a service outside it is refused.")?;
                if *reason == Reason::NotPublic { write!(f, " {ONLY_SETTINGS}") } else { Ok(()) }
            }
            Reason::Unlisted { may_ask: true } => {
                let host = shortest(endpoint);
                write!(
                    f,
                    "{refused}. If you need it, call bash again with \"hosts\": [\"{host}\"] to ask for approval."
                )
            }
            Reason::Unlisted { may_ask: false } => write!(f, "{refused}. {ONLY_SETTINGS}"),
            Reason::NotPublic => write!(f, "{refused}, which is not a public host. {ONLY_SETTINGS}"),
            Reason::LeadsTo(address) => {
                let address = Host::Address(*address);
                write!(f, "{refused}, because it leads to {address}, which is not a public address. {ONLY_SETTINGS}")?;
                write!(f, " That must list it with its port or, if it is link-local, by its address.")
            }
            Reason::Narrowed => write!(f, "{refused}, which is not among the hosts that this run is limited to."),
            Reason::OtherSite => write!(f, "{refused}, because it did not begin with TLS for that name."),
        }
    }
}

fn shortest(endpoint: &Endpoint) -> String {
    if endpoint.port == 443 { endpoint.host.to_string() } else { endpoint.to_string() }
}
