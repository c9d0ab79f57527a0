//! The agent loop. It drives one claimed run until the run ends or parks, and knows no storage and no HTTP server.

mod ask;
mod attend;
mod calls;
mod finish;
mod host;
mod kit;
mod ledger;
mod letters;
mod live;
mod next;
mod results;
mod worktree;

use api::{Health, Phase, Usage};
use chrono::{DateTime, Utc};
pub use host::*;
use kit::Kit;
use ledger::Ledger;
use next::{Next, Work, next};

use crate::journal::{End, LetterId, State, Step, now};

/// Drives a run that was claimed as it was stored, until it has ended or is parked.
pub async fn drive<H: Host>(host: &H, state: State) -> Result<(), Halt> {
    Driver { ledger: Ledger::new(host, state, LetterId::default()), kit: None }.run().await
}

/// Likewise for a run that was queued, waiting, parked or orphaned. `mail` is the latest letter posted to it, and
/// `below` what its descendants have used.
pub async fn take_up<H: Host>(host: &H, mut state: State, mail: LetterId, below: Usage) -> Result<(), Halt> {
    state.set_usage_below(below);
    let mut ledger = Ledger::new(host, state, mail);
    let status = &ledger.state.status;
    let abandoned = status.node.is_some();
    if ledger.order() == Order::Work && (abandoned || status.health == Health::Orphaned) {
        // Stored at once: a recovery that crashes its node again must still be counted.
        ledger.record(Step::Recovered { node: host.node() });
        ledger.commit().await?;
    } else if abandoned {
        ledger.record(Step::Health(Health::Orphaned));
    }
    Driver { ledger, kit: None }.run().await
}

struct Driver<'a, H> {
    ledger: Ledger<'a, H>,
    /// Got only when there is work to do, since many claims just end a run or park it again.
    kit: Option<Kit>,
}

impl<H: Host> Driver<'_, H> {
    async fn run(&mut self) -> Result<(), Halt> {
        loop {
            let ledger = &mut self.ledger;
            ledger.read_mail().await?;
            let released = match next(&ledger.state, &ledger.inbox, ledger.spent.as_deref(), &ledger.host.settings(), now()) {
                Next::End(end) => self.finish(end).await?,
                Next::Wait(until) => self.park(Step::Waiting, until).await?,
                Next::Work(_) if ledger.order() > Order::Work => self.park(Step::Parked, None).await?,
                Next::Work(work) => match self.work(work).await? {
                    Some(end) => self.finish(end).await?,
                    None => false,
                },
            };
            if released {
                return Ok(());
            }
        }
    }

    /// Takes one step towards `work`. Returns the end that a failure calls for, if it does.
    async fn work(&mut self, work: Work) -> Result<Option<End>, Halt> {
        let ledger = &mut self.ledger;
        match (work, &mut self.kit) {
            _ if ledger.state.status.node.is_none() => {
                let (node, queued) = (ledger.host.node(), ledger.state.status.phase == Phase::Queued);
                ledger.record(if queued { Step::Started { node } } else { Step::Woke { node } });
            }
            (Work::Make(next), _) => ledger.make(next),
            (_, None) => match Kit::get(ledger).await? {
                Ok(kit) => self.kit = kit,
                Err(end) => return Ok(Some(end)),
            },
            (Work::RunTools, Some(kit)) => kit.run_tools(ledger).await?,
            (Work::AskModel, Some(kit)) if kit.may_have_changed_files() => Box::pin(kit.checkpoint(ledger)).await,
            // A crash must cost at most one model call. The receipt may also bring mail or a spent budget.
            (Work::AskModel, _) if !ledger.is_stored() => ledger.commit().await?,
            (Work::AskModel, Some(kit)) => return kit.ask_model(ledger).await,
        }
        Ok(None)
    }

    /// Lets go of the run, as waiting or as ready. Returns false when new mail prevents that.
    async fn park(&mut self, step: Step, until: Option<DateTime<Utc>>) -> Result<bool, Halt> {
        if let Some(kit) = &self.kit {
            kit.close().await;
        }
        let state = &self.ledger.state;
        let ready = matches!(step, Step::Parked);
        let is_news = state.status.node.is_some() || (!ready && state.status.phase != Phase::Waiting);
        self.ledger.release(is_news.then_some(step), ready, until.into_iter().chain(state.deadline()).min()).await
    }
}
