//! The journal's record of what a run's sandbox has done.

use journal::Step;
use runtime::{Driver, Host};
use workspace::tools::Workspace;

pub fn record<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace) {
    if let Some(mechanism) = workspace.mechanism()
        && driver.state.status.sandbox_mechanism != Some(mechanism)
    {
        driver.record(Step::Sandboxed(mechanism));
    }
    let recorded = &driver.state.status.hosts;
    if let Some(hosts) = workspace.network().proxy().map(|proxy| proxy.hosts_added_to(recorded))
        && hosts != *recorded
    {
        driver.record(Step::Hosts(Box::new(hosts)));
    }
}
