//! Running hooks before a call, after it and after an answer, with their start and their verdict in the journal.

use conversation::checkpoints;
use conversation::results::reviewed;
use journal::hook::Verdict;
use journal::{HookStage, OpenCall, Step};
use runtime::{Driver, Halt, LiveOutput, Order};

use super::Host;
use super::decide::{applying, occasion};
use super::resources::Resources;
use crate::hooks::{self, Occasion};

impl Resources {
    pub(super) async fn check_call<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        open: &OpenCall,
    ) -> Result<(), Halt> {
        let occasion = occasion(&driver.state, &open.call, None);
        self.run_hooks(driver, &occasion, &open.hooks).await.map(drop)
    }

    /// Gives a call that has returned its result.
    pub(super) async fn check_output<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        open: &OpenCall,
    ) -> Result<(), Halt> {
        let output = open.output.clone().unwrap_or_default();
        let occasion = occasion(&driver.state, &open.call, Some(&output.text));
        let verdict = self.run_hooks(driver, &occasion, &open.hooks).await?;
        driver.record(Step::ToolFinished(open.call.result(reviewed(output, verdict))));
        Ok(())
    }

    pub(super) async fn check_answer<H: Host>(&mut self, driver: &mut Driver<'_, H>) -> Result<(), Halt> {
        let (head, progress) = (driver.state.head.clone(), driver.state.progress.clone());
        let answer = progress.answer.as_deref().unwrap_or_default();
        let occasion = Occasion::Stop { agent: &head.agent, answer, was_sent_back: progress.sent_back > 0 };
        self.run_hooks(driver, &occasion, &progress.stop_hooks).await.map(drop)
    }

    async fn run_hooks<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        occasion: &Occasion<'_>,
        stage: &HookStage,
    ) -> Result<Verdict, Halt> {
        let call_id = if let Occasion::Call { call, .. } = occasion { Some(call.id.clone()) } else { None };
        let mut verdict = Verdict::interrupted();
        if matches!(stage, HookStage::Due) {
            checkpoints::open(driver, &self.workspace, self.workspace.reach_of_commands()).await?;
            driver.record(Step::HooksStarted { call_id: call_id.clone() });
            driver.commit().await?;
            let hooks: Vec<_> = applying(&driver.state, driver.host.hooks(), occasion).cloned().collect();
            let head = driver.state.head.clone();
            let running = hooks::run(&hooks, occasion, &head, &self.workspace);
            verdict = driver.interruptible(&LiveOutput::new(0), Order::Leave, running).await?.unwrap_or(verdict);
        }
        driver.record_all(std::mem::take(&mut verdict.failures).into_iter().map(Step::Warned).collect());
        driver.record(Step::HooksEnded { event: occasion.event(), call_id, verdict: Box::new(verdict.clone()) });
        Ok(verdict)
    }
}
