//! Plans the next invocation of a run that has ended.

use api::{Code, ModelChangeReason, Result, Resume, RunHead, RunKind};
use journal::definition::Definition;
use journal::{Attachments, Invocation, State, Step};

use super::limits::{asked, choose_limits, require_price};
use super::repository::require_fetched;
use super::runners::refuse;
use super::{Planner, attachments};
use crate::blocking::blocking_with;
use crate::service::caller::Principal;
use crate::service::credentials::require_usable;
use crate::service::{Caller, names_a_model};
use crate::store::NewInvocation;

impl Planner {
    pub(in crate::service) async fn plan_resume(
        &self,
        caller: &Caller,
        mut state: State,
        resume: &Resume,
        background: bool,
    ) -> Result<NewInvocation> {
        let setup = state.setup.clone();
        require_fetched(&setup)?;
        require_resumable(&setup.definition)?;
        let limits =
            choose_limits(&self.config.limits, &setup.definition, &asked!(resume)?, Some(&state.status.limits))?;
        let mut invocation = caller.principal().invocation(resume.prompt.clone(), limits, background);
        let mut warnings = Vec::new();
        if state.head.kind == RunKind::Agent {
            let (principal, state, resume) = (caller.principal(), state.clone(), resume.clone());
            (invocation, warnings) =
                blocking_with(self, move |planner| planner.resume_agent(&principal, &state, resume, invocation))
                    .await?;
        }
        if limits.max_cost_usd.is_some() && state.status.tree_usage.cost_usd.is_none() {
            return Err(Code::UnknownModel.because(
                "`max_cost_usd` applies, but the run or one below it has used a model with no known price; \
                 spawn a new run",
            ));
        }

        let gate = super::gate::of_resume(&state, resume)?;
        let invoked = Step::Invoked(Box::new(Invocation { gate, ..invocation }));
        let steps = [invoked].into_iter().chain(warnings.into_iter().map(Step::Warned));
        let records = steps.map(|step| state.record(step)).collect();
        Ok(NewInvocation { state, records, token_id: caller.token_id() })
    }

    /// Adds its models and its attachments to an agent's `invocation`, and returns it with warnings. It blocks.
    fn resume_agent(
        &self,
        principal: &Principal,
        State { head, setup, progress, .. }: &State,
        resume: Resume,
        invocation: Invocation,
    ) -> Result<(Invocation, Vec<String>)> {
        require_usable(&self.config, principal, setup)?;
        let asked = resume.model.as_deref().filter(|it| names_a_model(it));
        let model = match &head.runner {
            Some(runner) => {
                let keys = [
                    (resume.thinking.is_some(), "`thinking`"),
                    (invocation.limits.wrap_up_turns > 0, "`wrap_up_turns`"),
                ];
                refuse(runner, keys.into_iter().filter(|(is_set, _)| *is_set).map(|(_, key)| key.into()).collect())?;
                self.next_runners_model((principal, runner), (head, setup), (asked, &invocation.limits))?
            }
            None => Some(self.catalog.resolve(asked.unwrap_or(&head.model))?),
        };
        let limits_cost = setup.under_cost_limit || invocation.limits.max_cost_usd.is_some();
        model.iter().try_for_each(|model| require_price(&self.config.limits, principal, limits_cost, model))?;
        let mut warnings = Vec::new();
        let fallback_models = self.usable_fallbacks(&progress.fallback_models, (principal, limits_cost), &mut warnings);

        let thinking = resume.thinking.or(head.thinking);
        let switch =
            model.as_ref().map(|it| it.switch(ModelChangeReason::Resume, &head.model, thinking, head.service_tier));
        let mut changed = RunHead::clone(head);
        switch.iter().for_each(|switch| changed.follow(&switch.change));
        let switch = switch.filter(|_| changed != **head).map(Box::new);

        let asked = Attachments { files: resume.files.unwrap_or_default(), images: resume.images.unwrap_or_default() };
        attachments::check(&asked.files, &asked.images)?;
        let Attachments { files, images } = self.attach(principal, (&changed, setup), asked)?;
        warnings.extend(model.and_then(|model| attachments::unseen_images(&model, &images)));
        Ok((Invocation { files, images, switch, fallback_models, ..invocation }, warnings))
    }
}

pub(super) fn require_resumable(agent: &Definition) -> Result<()> {
    match agent.persist_session {
        true => Ok(()),
        false => Err(Code::NotResumable.because("its agent has `persist_session: false`; spawn a new run")),
    }
}
