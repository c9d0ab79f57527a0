//! Handing a run's changes to the client whose checkout it started from.

use api::operations::GetPack;
use api::{Pack, Result, RunRef};

use super::Worktrees;
use crate::service::runs::to_the_end;
use crate::service::{Caller, Handle};

impl Handle<GetPack> for Worktrees {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Pack> {
        let (worktrees, caller) = (self.clone(), caller.clone());
        // It may have to save the run's folder first.
        to_the_end(async move {
            let _turn = worktrees.take_turn(&caller, &run).await?;
            let work = worktrees.work_as_it_is(worktrees.with_saved_branch(&caller, &run).await?).await?;
            work.plan.pack_for_checkout(&worktrees.git).await
        })
        .await
    }
}
