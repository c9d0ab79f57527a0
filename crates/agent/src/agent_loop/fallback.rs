//! Moving a run on to its next model.

use api::text::one_line;
use api::{ModelChange, ModelChangeReason};
use journal::{State, Step};
use models::Model;
use runtime::{Driver, Halt};

use super::Host;
use super::resources::Resources;

const MAX_CAUSE_CHARS: usize = 300;

/// The first of the run's fallback models that it has not tried in this invocation, and that this node has.
pub(super) fn next_model(state: &State, host: &impl Host) -> Option<Model> {
    let is_untried = |id: &&String| **id != state.head.model && !state.progress.abandoned_models.contains(id);
    state.progress.fallback_models.iter().filter(is_untried).find_map(|id| host.model(id))
}

impl Resources {
    /// `cause` is the latest failure of the model that the run leaves.
    pub(super) async fn fall_back<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        model: Model,
        cause: &str,
    ) -> Result<(), Halt> {
        // A commit's usage is counted for one model.
        driver.commit().await?;
        let (head, file) = (&driver.state.head, &driver.state.setup.definition);
        let thinking = head.thinking.or(file.thinking).or(head.requested.thinking);
        let service_tier = head.service_tier.or(file.service_tier).or(head.requested.service_tier);
        let switch = model.switch(ModelChangeReason::Fallback, &head.model, thinking, service_tier);
        let ModelChange { from, to, .. } = &switch.change;
        let warning = format!("{from} failed, so the run moved on to {to}: {}", one_line(cause, MAX_CAUSE_CHARS));
        tracing::warn!(from, to, cause, "a run falls back to another model");
        driver.record_all(vec![Step::ModelChanged(Box::new(switch)), Step::Warned(warning)]);
        (self.model, self.session) = (model, None);
        Ok(())
    }
}
