//! What a run of any kind does besides its own work when it starts from a repository's URL.

use std::time::Duration;

use api::{Code, Outcome, Result, RunKind, Usage};
use conversation::lease::unless_lapsed;
use conversation::worktree;
use journal::{End, Source, State, Step};
use runtime::{Driver, Halt, Kind, Next, Order};
use workspace::process::LeaseWatch;
use workspace::worktree::{GracePeriod, Plan};

pub(super) trait Host: conversation::Host {
    /// Fetches the run's repository, and returns the steps that say what the run comes to.
    fn resolve(&self, state: &State) -> impl Future<Output = Result<Vec<Step>>> + Send;

    fn watch_lease(&self) -> LeaseWatch;
}

/// Resolves the run before `kind` sees it, and notes when its files come to another path.
pub(super) struct InRepository<K> {
    kind: K,
    /// It is a team or a workflow, and all that its runs have left in its worktree is saved.
    is_saved: bool,
}

impl<K> InRepository<K> {
    pub fn new(kind: K) -> Self {
        Self { kind, is_saved: false }
    }
}

pub(super) enum Work<W> {
    Resolve,
    OfKind(W),
}

fn is_unfetched(state: &State) -> bool {
    matches!(state.setup.source, Source::Unfetched(_))
}

impl<H: Host, K: Kind<H>> Kind<H> for InRepository<K> {
    type Work = Work<K::Work>;

    const IS_TIMED: bool = K::IS_TIMED;

    fn next(&mut self, driver: &Driver<'_, H>) -> Next<Self::Work> {
        if is_unfetched(&driver.state) {
            return Next::Work(Work::Resolve);
        }
        self.kind.next(driver).map(Work::OfKind)
    }

    async fn work(&mut self, driver: &mut Driver<'_, H>, work: Self::Work) -> Result<Option<End>, Halt> {
        if let Work::OfKind(work) = work {
            move_here(driver);
            return self.kind.work(driver, work).await;
        }
        let (host, state, lease) = (driver.host, driver.state.clone(), driver.host.watch_lease());
        match driver.unless_stopped(Some(Order::Leave), Box::pin(host.resolve(&state))).await? {
            None => Ok(None),
            Some(Err(error)) if error.code == Code::Unreadable => Err(Halt::Failed(error)),
            Some(Err(error)) => unless_lapsed(driver, &lease, End::error(error.code.as_str(), error.detail)).await,
            Some(Ok(steps)) => {
                driver.record_all(steps);
                driver.commit().await.map(|()| None)
            }
        }
    }

    async fn conclude(&mut self, driver: &mut Driver<'_, H>, end: End) -> Result<End, Halt> {
        move_here(driver);
        let end = self.kind.conclude(driver, end).await?;
        if driver.state.head.kind != RunKind::Agent {
            self.is_saved = Box::pin(worktree::save(driver, &GracePeriod::default())).await?;
        }
        Ok(end)
    }

    async fn clean_up(&mut self, driver: &mut Driver<'_, H>) {
        self.kind.clean_up(driver).await;
        if self.is_saved {
            Box::pin(worktree::close(driver.host, &driver.state)).await;
        }
        if let Some((git, _)) = driver.host.git().filter(|_| is_unfetched(&driver.state)) {
            // The next sweep tries again.
            git.drop_copy(driver.state.head.id, driver.state.status.invocation).await.ok();
        }
    }

    fn cut_off_call(&mut self, driver: &Driver<'_, H>) -> Option<Usage> {
        if is_unfetched(&driver.state) { None } else { self.kind.cut_off_call(driver) }
    }

    fn park_after(&self, host: &H) -> Option<Duration> {
        self.kind.park_after(host)
    }

    async fn stirred(&mut self) {
        self.kind.stirred().await;
    }

    async fn close(&mut self, driver: &mut Driver<'_, H>) {
        self.kind.close(driver).await;
    }

    fn may_have_children(&self, state: &State) -> bool {
        self.kind.may_have_children(state)
    }

    fn yields_to_mail(&self, state: &State, end: &End) -> bool {
        self.kind.yields_to_mail(state, end)
    }

    fn take_last_mail(&mut self, driver: &mut Driver<'_, H>, outcome: Outcome) {
        self.kind.take_last_mail(driver, outcome);
    }
}

fn move_here<H: Host>(driver: &mut Driver<'_, H>) {
    let (Some(plan), Some((git, _))) = (driver.state.setup.source.worktree(), driver.host.git()) else { return };
    if let Some(step) = Plan::from(plan).move_here(git) {
        driver.record(step);
    }
}
