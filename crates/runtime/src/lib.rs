//! Drives one claimed run until it ends or parks. It knows no storage and no HTTP server.
//!
//! Taking a run up, stopping, waiting and ending are the same for every kind of run, and are here. What a run does in
//! between is its [`Kind`]'s business. Agents, runners, workflows and teams each have one, in a crate of their own.

mod driver;
mod finish;
mod host;
mod interrupt;
mod live;

use std::time::Duration;

use api::{Health, Outcome, Phase, Usage};
use chrono::{DateTime, Utc};

pub use self::driver::{Driver, Update};
pub use self::host::*;
pub use self::interrupt::Interruption;
pub use self::live::LiveOutput;
use journal::{End, Letter, LetterId, Mail, State, Step, now};

/// A run that is recovered this often in a row, with nothing done in between, may be what crashes its nodes.
const MAX_RECOVERIES: u32 = 3;
/// How often a run that waits on its node is asked whether it still has a reason to.
const STAY_RECHECK: Duration = Duration::from_secs(1);

/// What one kind of run does. It keeps nothing that matters outside the journal, since each claim gets a new one.
pub trait Kind<H: Host>: Send {
    type Work: Send;

    /// Whether `max_duration_s` limits its work. Its time in the queue is limited in any case.
    const IS_TIMED: bool = true;

    /// Asked once a stop and the deadlines have been ruled out.
    fn next(&mut self, driver: &Driver<'_, H>) -> Next<Self::Work>;

    /// Takes one step towards `work`. Returns the end that a failure calls for, if it does.
    fn work(
        &mut self,
        driver: &mut Driver<'_, H>,
        work: Self::Work,
    ) -> impl Future<Output = Result<Option<End>, Halt>> + Send;

    /// How long the run waits on its node before it parks, when parking would end something that it still needs.
    fn park_after(&self, _: &H) -> Option<Duration> {
        None
    }

    /// Returns when something other than mail gives work to a run that waits on its node. Cancel-safe.
    fn stirred(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }

    /// An estimate of the model call that a crashed owner had in flight, going by the journal that it left.
    fn cut_off_call(&mut self, _: &Driver<'_, H>) -> Option<Usage> {
        None
    }

    /// Ends what it has started, because the run is about to park or to end. More work may follow all the same.
    fn close(&mut self, _: &mut Driver<'_, H>) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Whether anything under the run may have to be stopped before it ends.
    fn may_have_children(&self, _: &State) -> bool {
        true
    }

    /// Whether mail that comes before `end` is stored makes the run go on instead.
    fn yields_to_mail(&self, _: &State, _: &End) -> bool {
        false
    }

    /// Records what is left to say when the run is about to end, and everything under it has. Returns the end to store.
    fn conclude(&mut self, driver: &mut Driver<'_, H>, end: End) -> impl Future<Output = Result<End, Halt>> + Send;

    /// Records what the letters in the inbox come to, just before the end is stored. The end drops the rest.
    fn take_last_mail(&mut self, _: &mut Driver<'_, H>, _: Outcome) {}

    /// Removes what a successor would have needed, now that the end is stored.
    fn clean_up(&mut self, _: &mut Driver<'_, H>) -> impl Future<Output = ()> + Send {
        async {}
    }
}

#[derive(Debug)]
pub enum Next<W> {
    Work(W),
    /// For mail, at the longest until then.
    Wait(Option<DateTime<Utc>>),
    End(End),
}

impl<W> Next<W> {
    pub fn map<V>(self, wrap: impl FnOnce(W) -> V) -> Next<V> {
        match self {
            Self::Work(work) => Next::Work(wrap(work)),
            Self::Wait(until) => Next::Wait(until),
            Self::End(end) => Next::End(end),
        }
    }
}

/// What has come for a run while it had no driver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// The latest letter posted to it.
    pub mail: LetterId,
    /// What its descendants have used.
    pub usage_below: Usage,
}

/// Returns once the run has been let go of. `backlog` is `None` for a new run that its spawn claimed.
pub async fn drive<H: Host, K: Kind<H>>(
    host: &H,
    state: Box<State>,
    backlog: Option<&Backlog>,
    mut kind: K,
) -> Result<(), Halt> {
    let driver = &mut Driver::new(host, state, backlog.map(|it| it.mail).unwrap_or_default(), K::IS_TIMED);
    if let Some(backlog) = backlog {
        driver.state.set_usage_below(backlog.usage_below);
        Box::pin(recover(driver, &mut kind)).await?;
    }
    let mut park_at = DateTime::<Utc>::MIN_UTC;
    loop {
        driver.read_mail().await?;
        driver.apply(time_credits(&driver.inbox));
        let mut next = forced_end(driver).map_or_else(|| kind.next(driver), Next::End);
        if driver.order() == Order::Work
            && let Next::Work(work) = next
        {
            record_claim(driver);
            let Some(end) = kind.work(driver, work).await? else { continue };
            next = Next::End(end);
        }
        if driver.order() == Order::Work
            && let Next::Wait(until) = next
            && let Some(delay) = kind.park_after(host)
        {
            if driver.state.status.phase != Phase::Waiting {
                driver.record(Step::Waiting);
                park_at = now() + delay;
            }
            if now() < park_at {
                Box::pin(wait_on_node(driver, &mut kind, until.map_or(park_at, |until| until.min(park_at)))).await?;
                continue;
            }
        }
        kind.close(driver).await;
        // Rare futures are boxed, here and below. Inline, they would add to the memory of every run that waits for its
        // model.
        let released = match next {
            Next::End(end) => Box::pin(finish::finish(driver, &mut kind, end)).await?,
            Next::Wait(until) => Box::pin(park(driver, Step::Waiting, until)).await?,
            Next::Work(_) => Box::pin(park(driver, Step::Parked, None)).await?,
        };
        // Otherwise mail has come meanwhile.
        if released {
            return Ok(());
        }
    }
}

/// Takes over from an owner that never let go, if there was one.
async fn recover<H: Host>(driver: &mut Driver<'_, H>, kind: &mut impl Kind<H>) -> Result<(), Halt> {
    let abandoned = driver.state.status.node.is_some();
    let cut_off = abandoned.then(|| kind.cut_off_call(driver)).flatten();
    // A run with a letter that this node cannot read must be left as it is.
    driver.read_letters().await?;
    let recovers = driver.order() == Order::Work && (abandoned || driver.state.status.health == Health::Orphaned);
    if recovers {
        driver.record(Step::Recovered { node: driver.host.node() });
    } else if abandoned {
        driver.record(Step::Health(Health::Orphaned));
    }
    if let Some(usage) = cut_off {
        driver.record(Step::Wasted { usage, error: None, retry: None });
    }
    // Stored at once: a recovery that crashes its node again must still be counted.
    if recovers { driver.commit().await } else { Ok(()) }
}

/// Takes the letters that extend the deadline. They come first, or the run could time out with one still unread.
fn time_credits(inbox: &[Letter]) -> Update {
    let news = inbox.iter().filter_map(|letter| match letter.mail {
        Mail::TimeCredit(news) => Some((letter.id, Step::TimeCredit(news))),
        _ => None,
    });
    let (taken, steps) = news.unzip();
    Update { taken, steps }
}

/// An end that does not wait for what the run is doing.
fn forced_end<H: Host>(Driver { state, inbox, is_out_of_time, .. }: &Driver<'_, H>) -> Option<End> {
    let stop = inbox.iter().find_map(|letter| if let Mail::Stop(end) = &letter.mail { Some(end) } else { None });
    if stop.is_some() {
        return stop.cloned();
    }
    if state.progress.recoveries >= MAX_RECOVERIES {
        let message = format!("the run was recovered {MAX_RECOVERIES} times in a row without getting any further");
        return Some(End::because(Outcome::Lost, message));
    }
    let limits = &state.status.limits;
    is_out_of_time.then(|| match state.status.phase {
        Phase::Queued => {
            End::because(Outcome::QueueTimeout, format!("it did not leave the queue within {}", limits.queue_timeout_s))
        }
        _ => End::because(Outcome::Timeout, format!("it worked for its limit of {}", limits.max_duration_s)),
    })
}

/// Records that this node works on the run. A claim that only ends the run or parks it again is not worth a step.
fn record_claim<H: Host>(driver: &mut Driver<'_, H>) {
    let (status, node) = (&driver.state.status, driver.host.node());
    if status.node.is_none() {
        driver.record(if status.phase == Phase::Queued { Step::Started { node } } else { Step::Woke { node } });
    }
}

/// Waits a moment for mail, an order, the deadline or `until`, without letting go of the run.
async fn wait_on_node<H: Host>(
    driver: &mut Driver<'_, H>,
    kind: &mut impl Kind<H>,
    until: DateTime<Utc>,
) -> Result<(), Halt> {
    if !driver.is_stored() {
        // The receipt may bring mail, so the caller looks again before it waits.
        return driver.commit().await;
    }
    let wake_at = driver.deadline().map_or(until, |deadline| deadline.min(until));
    let timeout = (wake_at - now()).to_std().unwrap_or_default().min(STAY_RECHECK);
    tokio::select! {
        changed = tokio::time::timeout(timeout, driver.signals.changed()) => changed.unwrap_or(Ok(())).map_err(|_| Halt::Fenced),
        () = kind.stirred() => Ok(()),
    }
}

/// Lets go of the run, as waiting or as ready. Returns false when new mail prevents that.
async fn park<H: Host>(driver: &mut Driver<'_, H>, step: Step, until: Option<DateTime<Utc>>) -> Result<bool, Halt> {
    let (status, ready) = (&driver.state.status, matches!(step, Step::Parked));
    let is_news = match ready {
        true => status.node.is_some() || (status.phase == Phase::Waiting && driver.deadline().is_some()),
        false => status.node.is_some() || status.phase != Phase::Waiting,
    };
    let wake_at = until.into_iter().chain(driver.deadline()).min();
    driver.release(is_news.then_some(step), ready, wake_at).await
}
