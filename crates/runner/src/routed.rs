//! The calls that a program makes of the server's tools. They take the same steps as the agent loop's.

use api::PendingKind;
use conversation::calls::{act, asked, needs_approval, record_start};
use conversation::results::{answered, refused};
use journal::seen::Proposal;
use journal::{OpenCall, Route, State};
use runtime::{Driver, Halt};

use crate::Host;

/// The first of them that can be taken further.
pub fn runnable(state: &State) -> Option<&OpenCall> {
    state.open_calls.iter().find(|open| open.waits.is_none() && state.setup.routes.contains_key(&open.call.name))
}

pub async fn advance<H: Host>(driver: &mut Driver<'_, H>) -> Result<(), Halt> {
    let Some(open) = runnable(&driver.state).cloned() else { return Ok(()) };
    let (host, setup, call) = (driver.host, driver.state.setup.clone(), &open.call);
    let ruling = needs_approval(&driver.state, &call.name, call);
    let steps = match &setup.routes[&call.name] {
        _ if let Err(denial) = &ruling => refused(&open, denial.clone()),
        _ if ruling == Ok(true) && !open.approved => {
            vec![asked(call, PendingKind::Approval, Proposal::default(), &[], host.settings().approval_timeout)]
        }
        Route::Server => {
            record_start(driver, &open);
            act(driver, &open).await?
        }
        Route::Client { timeout } => {
            record_start(driver, &open);
            vec![asked(call, PendingKind::Client, Proposal::default(), &[], timeout.0)]
        }
        Route::Output { schema } => {
            record_start(driver, &open);
            let checked = driver.unless_stopped(None, host.check_answer(schema.clone(), call.args.clone())).await?;
            checked.map(|checked| answered(&open, checked)).unwrap_or_default()
        }
        Route::Mcp { .. } => unreachable!("a runner is offered no tool of an MCP server"),
    };
    driver.record_all(steps);
    Ok(())
}
