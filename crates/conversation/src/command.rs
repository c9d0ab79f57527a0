//! Running a command that is not the model's, such as a gate or a worktree's `setup`, as the model's would be run.

use api::text::{preview, tail};
use api::{DeltaKind, Object};
use journal::message::ToolOutput;
use journal::tool::Tool;
use runtime::{Driver, Halt, Interruption, LiveOutput, Order};
use tokio_util::sync::CancellationToken;
use workspace::tools::{Terms, Workspace};

use super::Host;
use super::lease::unless_lapsed;

const QUOTED_OUTPUT_BYTES: usize = 2000;

/// What a steer with `interrupt` does while the command runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Steers {
    Interrupt,
    /// The model could not hear it any sooner, since the command would have to start again first.
    Wait,
}

/// `None` when something interrupts it.
pub async fn run<H: Host>(
    driver: &mut Driver<'_, H>,
    workspace: &Workspace,
    command: &str,
    steers: Steers,
) -> Result<Option<ToolOutput>, Halt> {
    let (live, cancel) = (LiveOutput::new(driver.state.status.lifetime_turns), CancellationToken::new());
    let args = Object::from_iter([("command".into(), command.into())]);
    let on_output = |text: &str| live.push(DeltaKind::ToolOutput, text);
    let (terms, lease) = (Terms::default(), workspace.watch_lease());
    let mut run = std::pin::pin!(workspace.run(Tool::Bash, &args, &terms, &cancel, &on_output));
    loop {
        match driver.interruptible(&live, Order::Leave, &mut run).await? {
            Ok(output) if output.is_error => return unless_lapsed(driver, &lease, output).await,
            Ok(output) => return Ok(Some(output)),
            Err(Interruption::Steer) if steers == Steers::Wait => driver.defer_steers(),
            Err(_) => {
                cancel.cancel();
                run.await;
                return Ok(None);
            }
        }
    }
}

/// Quotes a command and the end of its output, for a run's error.
pub fn failure(command: &str, output: &str) -> String {
    format!("{:?} failed:\n{}", preview(command, 200), tail(output, QUOTED_OUTPUT_BYTES))
}
