//! Settles between what the agent file, the call, the parent and the server each say of a model and a sandbox.

use agent::definition::Definition;
use agent::journal::State;
use agent::model::Model;
use agent::tools::Tool;
use api::{Code, Result, SandboxMode, ServiceTier, Spawn, Thinking};

use super::Notes;
use crate::service::{App, quoted};

impl App {
    /// The file outranks the call, which outranks the parent.
    pub(super) fn choose_model(
        &self,
        file: &Definition,
        spawn: &Spawn,
        parent: Option<&State>,
        Notes { warnings, requested }: &mut Notes,
    ) -> Result<(Model, Option<Thinking>, Option<ServiceTier>)> {
        let names_one = |name: &&str| !name.trim().eq_ignore_ascii_case("inherit");
        let asked = spawn.model.as_deref().filter(names_one).map(|name| self.catalog.resolve(name)).transpose()?;
        let pinned = file.model.as_deref().filter(names_one).map(|name| self.catalog.resolve(name).map_err(|_| name));
        let model = match (&pinned, &asked, parent) {
            (Some(Ok(model)), ..) | (_, Some(model), _) => model.clone(),
            (.., Some(parent)) if !parent.head.model.is_empty() => self.catalog.resolve(&parent.head.model)?,
            _ => self.catalog.default_model()?,
        };
        if let Some(Err(name)) = pinned {
            warnings.push(format!(
                "the agent's model {} is not available here, so {} is used",
                quoted(name),
                model.id()
            ));
        }
        if spawn.images.as_ref().is_some_and(|images| !images.is_empty()) && !model.takes_images() {
            warnings.push(format!("{} takes no images, so it is not shown the prompt's", model.id()));
        }
        let thinking = file.thinking.or(spawn.thinking).and_then(|level| model.thinking(level));
        let service_tier = file.service_tier.or(spawn.service_tier).and_then(|tier| model.service_tier(tier));
        requested.model = spawn.model.clone().filter(|_| asked.is_some_and(|asked| asked.id() != model.id()));
        requested.thinking = spawn.thinking.filter(|asked| Some(*asked) != thinking);
        requested.service_tier = spawn.service_tier.filter(|asked| Some(*asked) != service_tier);
        Ok((model, thinking, service_tier))
    }

    /// The strictest wins.
    pub(super) fn choose_sandbox(
        &self,
        file: &Definition,
        asked: Option<SandboxMode>,
        parent: Option<&State>,
    ) -> Result<SandboxMode> {
        let modes = [file.sandbox, asked, parent.map(|parent| parent.setup.sandbox)];
        let mode = modes.into_iter().flatten().fold(self.config.sandbox.mode, Ord::max);
        if mode != SandboxMode::Off && file.tools.contains(&Tool::Bash) && !file.always_asks("bash") {
            agent::sandbox::available().map_err(|cause| {
                Code::SandboxUnavailable.because(format!(
                    "{cause}; pass `ask_tools: [\"bash\"]` to approve each command, or set `sandbox.mode = \"off\"`"
                ))
            })?;
        }
        Ok(mode)
    }
}
