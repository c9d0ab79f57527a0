//! One start of a runner's program, from its launch to the end of its tree.

use std::pin::pin;
use std::time::Duration;

use journal::{End, State};
use runtime::{Driver, Halt, Order};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use workspace::process::LeaseWatch;
use workspace::tools::Workspace;

use crate::connection::{Connection, Fault};
use crate::launch::launch;
use crate::model_calls::ModelCalls;
use crate::session::{self, Session, Unopened};
use crate::{Event, Gateway, Host, Settings};

/// How long a program has to store its session and exit.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub struct Program {
    pub connection: Connection,
    pub session: Session,
    pub model_calls: ModelCalls,
    /// Its settings say which tools it asks about, so it is known to say when a call starts.
    pub is_known: bool,
    /// From before it started.
    pub lease: LeaseWatch,
    _gateway: Gateway,
    _room: OwnedSemaphorePermit,
}

pub enum Start {
    Ready(Box<Program>),
    Failed(End),
    /// It is to be started again without its session, in the same room.
    Unloadable(OwnedSemaphorePermit),
    Interrupted,
}

enum Opening {
    Done(Result<Session, Unopened>),
    Event(Event),
}

impl Program {
    /// Returns once it has a session, which is `kept` if it can load that. It may call its model before that.
    pub async fn start<H: Host>(
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        settings: &Settings,
        room: OwnedSemaphorePermit,
        kept: Option<&str>,
    ) -> Result<Start, Halt> {
        let (host, state, mut model_calls) = (driver.host, driver.state.clone(), ModelCalls::new());
        let lease = workspace.watch_lease();
        let launching = async {
            let gateway = host.open_gateway(&state, model_calls.sender.clone()).await?;
            std::io::Result::Ok((launch(&state, workspace, settings, &gateway).await?, gateway))
        };
        let (mut connection, gateway) = match driver.unless_stopped(Some(Order::Yield), launching).await? {
            Some(Ok(launched)) => launched,
            Some(Err(error)) => {
                let fault = Fault::Failed(format!("could not be started: {error}"));
                return Ok(Start::Failed(end_for(fault, &state, workspace, String::new()).await));
            }
            None => return Ok(Start::Interrupted),
        };
        let tools = (!state.setup.tools.is_empty() && settings.mcp_files.is_empty()).then_some(&gateway);
        let opened = {
            let mut opening = pin!(session::open(
                &mut connection,
                (&state, kept),
                workspace.root(),
                tools,
                host.settings().model_idle
            ));
            loop {
                let next = async {
                    tokio::select! {
                        opened = &mut opening => Opening::Done(opened),
                        event = model_calls.next_event() => Opening::Event(event),
                    }
                };
                let end = match driver.unless_stopped(Some(Order::Yield), next).await? {
                    Some(Opening::Done(opened)) => break Ok(opened),
                    Some(Opening::Event(event)) => model_calls.note(driver, event),
                    None => break Err(Start::Interrupted),
                };
                if let Some(end) = end.or(model_calls.admit(driver).await?) {
                    break Err(Start::Failed(end));
                }
            }
        };
        let failure = match opened {
            Ok(Ok(session)) => {
                let is_known = settings.asks.is_some();
                let program =
                    Self { connection, session, model_calls, is_known, lease, _gateway: gateway, _room: room };
                return Ok(Start::Ready(Box::new(program)));
            }
            Ok(Err(Unopened::Failed(fault))) => {
                Start::Failed(end_for(fault, &state, workspace, connection.latest_errors()).await)
            }
            Ok(Err(Unopened::Unloadable)) => Start::Unloadable(room),
            Err(failure) => failure,
        };
        end_tree(driver, workspace, &mut model_calls).await;
        Ok(failure)
    }

    pub fn cancel(&self) {
        self.connection.notify("session/cancel", json!({ "sessionId": self.session.id }));
    }

    /// Lets it store its session, and then ends it.
    pub async fn shut_down<H: Host>(
        mut self: Box<Self>,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
    ) -> Result<(), Halt> {
        // This takes a while, and a crash in it must not cost the answer.
        driver.commit().await?;
        self.connection.hang_up(EXIT_GRACE).await;
        self.kill(driver, workspace).await;
        Ok(())
    }

    pub async fn kill<H: Host>(mut self: Box<Self>, driver: &mut Driver<'_, H>, workspace: &Workspace) {
        end_tree(driver, workspace, &mut self.model_calls).await;
    }
}

/// It counts the model calls that this cuts off.
async fn end_tree<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace, model_calls: &mut ModelCalls) {
    workspace.close().await;
    workspace.network().proxy().inspect(|proxy| proxy.set_gateway(None));
    model_calls.cut_off();
    model_calls.await_bills(driver).await;
}

/// `errors` is the end of what the program has written to its standard error.
pub async fn end_for(fault: Fault, state: &State, workspace: &Workspace, errors: String) -> End {
    let (code, what) = match fault {
        Fault::Failed(what) => ("runner_failed", what),
        Fault::Hung(what) => ("runner_hung", what),
    };
    let errors = if errors.is_empty() { errors } else { format!(". Its standard error ends:\n{errors}") };
    let name = state.head.runner.as_deref().unwrap_or_default();
    End::error(code, workspace.explain(format!("the runner {name} {what}{errors}")).await)
}
