//! The agent loop. It drives one claimed run until the run ends or parks, and knows no storage and no HTTP server.

mod ask;
mod attend;
mod calls;
mod host;
mod ledger;
mod live;
mod next;

use api::{Health, Outcome, Phase};
pub use host::*;
use ledger::Ledger;
use live::Live;
use next::{Next, due, forced_end, next};

use crate::journal::{End, LetterId, State, Step, now};
use crate::model::Session;

/// Drives a run that was claimed as it was stored, until it has ended or is parked.
pub async fn drive<H: Host>(host: &H, state: State) -> Result<(), Halt> {
    work(Ledger::new(host, state, LetterId::default())).await
}

/// Likewise for a run that was queued, parked or orphaned. `mail` is the latest letter posted to it.
pub async fn take_up<H: Host>(host: &H, state: State, mail: LetterId) -> Result<(), Halt> {
    let mut ledger = Ledger::new(host, state, mail);
    if record_claim(&mut ledger).await? { work(ledger).await } else { Ok(()) }
}

async fn work<H: Host>(mut ledger: Ledger<'_, H>) -> Result<(), Halt> {
    match ledger.host.equip(&ledger.state).await {
        Ok(equipment) => Driver::new(ledger, equipment).run().await,
        Err(end) => end_regardless(&mut ledger, end).await,
    }
}

struct Driver<'a, H> {
    ledger: Ledger<'a, H>,
    equipment: Equipment,
    session: Session,
    /// The output of the current turn's tools.
    tool_output: Live,
}

impl<'a, H: Host> Driver<'a, H> {
    fn new(ledger: Ledger<'a, H>, equipment: Equipment) -> Self {
        let session = ask::open_session(&ledger.state, &equipment);
        Self { ledger, equipment, session, tool_output: Live::new(0) }
    }

    async fn run(&mut self) -> Result<(), Halt> {
        loop {
            let ledger = &mut self.ledger;
            ledger.read_mail().await?;
            let end = match next(&ledger.state, &ledger.inbox, ledger.spent.as_deref(), now()) {
                Next::AskModel | Next::RunTools if ledger.order() > Order::Work => {
                    self.equipment.workspace.close().await;
                    if ledger.release(Some(Step::Parked), true, None).await? {
                        return Ok(());
                    }
                    None
                }
                // A crash must cost at most one model call. The receipt may also bring mail or a spent budget.
                Next::AskModel if !ledger.is_stored() => ledger.commit().await.map(|()| None)?,
                Next::AskModel => self.ask_model().await?,
                Next::RunTools => self.run_tools().await.map(|()| None)?,
                Next::Take(letter, step) => {
                    ledger.take_letter(letter);
                    ledger.record(step);
                    None
                }
                Next::Record(step) => {
                    ledger.record(step);
                    None
                }
                Next::End(end) => Some(end),
            };
            if let Some(end) = end {
                self.equipment.workspace.close().await;
                if end.outcome != Outcome::Completed {
                    return end_regardless(&mut self.ledger, end).await;
                }
                // A steer that slips in before the end is stored earns another turn.
                if try_end(&mut self.ledger, end).await? {
                    return Ok(());
                }
            }
        }
    }
}

/// Records that this node now drives the run. Returns false when it has instead ended the run or parked it again,
/// which is all that a claim with the order to yield is for.
async fn record_claim<H: Host>(ledger: &mut Ledger<'_, H>) -> Result<bool, Halt> {
    let (status, node) = (&ledger.state.status, ledger.host.node());
    let (queued, abandoned) = (status.phase == Phase::Queued, status.node.is_some());
    let orphaned = abandoned || status.health == Health::Orphaned;
    if abandoned && ledger.order() > Order::Work {
        ledger.record(Step::Health(Health::Orphaned));
    } else if orphaned && ledger.order() == Order::Work {
        ledger.record(Step::Recovered { node });
    }
    loop {
        ledger.read_mail().await?;
        if let Some(end) = forced_end(&ledger.state, &ledger.inbox, now()) {
            return end_regardless(ledger, end).await.map(|()| false);
        }
        if ledger.state.status.node.is_some() {
            // Stored at once: a recovery that crashes its node again must still be counted.
            return ledger.commit().await.map(|()| true);
        }
        if ledger.order() == Order::Work {
            ledger.record(if queued { Step::Started { node } } else { Step::Woke { node } });
            return Ok(true);
        }
        if ledger.release(None, true, ledger.state.deadline()).await? {
            return Ok(false);
        }
    }
}

/// Ends the invocation, whatever mail comes meanwhile.
async fn end_regardless<H: Host>(ledger: &mut Ledger<'_, H>, end: End) -> Result<(), Halt> {
    while !try_end(ledger, end.clone()).await? {
        ledger.read_mail().await?;
    }
    Ok(())
}

/// Ends the invocation with a whole history and an empty inbox. Returns false when new mail prevents that.
async fn try_end<H: Host>(ledger: &mut Ledger<'_, H>, mut end: End) -> Result<bool, Halt> {
    calls::abandon_open_calls(ledger, &format!("the run ended as {}", end.outcome));
    // Messages that came too late join the history, where the next invocation finds them.
    while let Some(letter) = ledger.inbox.first() {
        let (id, step) = (letter.id, due(letter));
        ledger.take_letter(id);
        step.into_iter().for_each(|(_, step)| ledger.record(step));
    }
    let progress = &ledger.state.progress;
    end.result = progress.answer.clone();
    end.wrapped_up = progress.told_to_wrap_up && end.outcome == Outcome::Completed;
    ledger.release(Some(Step::Ended(Box::new(end))), false, None).await
}
