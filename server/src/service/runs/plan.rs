//! Turns a spawn's parameters into a run: its agent, model, limits, sandbox and prompt. It blocks, and stores nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use agent::definition::Definition;
use agent::journal::{Invocation, Setup, State, now};
use agent::model::Model;
use agent::prompt::{self, Surroundings};
use agent::sandbox::Policy;
use agent::tools::Tool;
use api::text::one_line;
use api::{Code, Image, Requested, Result, Role, RunHead, RunId, RunKind, SandboxMode, Spawn};
use base64::Engine;

use super::limits::asked;
use super::require_text;
use crate::service::{App, Caller, invalid, quoted};
use crate::store::Opening;

const DEFAULT_AGENT: &str = "general-purpose";
const DESCRIPTION_CHARS: usize = 80;
const HANDLE_CHARS: usize = 64;
/// These are sent with every list item and many events.
const MAX_DESCRIPTION_BYTES: usize = 4 << 10;
const MAX_METADATA_BYTES: usize = 64 << 10;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

impl App {
    pub(super) fn plan(&self, caller: &Caller, spawn: Spawn, background: bool) -> Result<Opening> {
        check(&spawn)?;
        let cwd = self.workspace(caller, spawn.cwd.as_deref())?;
        let definition = self.definition(&spawn, &cwd)?;
        let mut warnings = definition.warnings.clone();
        let model = self.model(&definition, &spawn, &mut warnings)?;
        let limits = self.limits(&definition, &asked!(spawn), None)?;
        self.require_price(caller, &limits, &model.chosen)?;
        let (secrets, images) = (spawn.secrets.unwrap_or_default(), spawn.images.unwrap_or_default());
        self.allow_secrets(caller, &secrets)?;
        if !images.is_empty() && !model.chosen.takes_images() {
            warnings.push(format!("{} takes no images, so it is not shown the prompt's", model.chosen.id()));
        }

        let sandbox = self.sandbox_mode(&definition, spawn.sandbox)?;
        let policy = self.policy(&definition, sandbox, &cwd, &caller.owner);
        let surroundings = Surroundings {
            cwd: &cwd,
            parent_prompt: spawn.parent_prompt.as_deref(),
            policy: &policy,
            server_home: self.home.path(),
            user_home: self.user_home.as_deref(),
            owner: &caller.owner,
        };
        let system = prompt::system_prompt(&definition, &surroundings);
        warnings.extend(system.warnings);
        if definition.tools.contains(&Tool::Bash) {
            warnings.extend(policy.warnings());
        }

        let thinking = definition.thinking.or(spawn.thinking).and_then(|level| model.chosen.thinking(level));
        let service_tier = definition.service_tier.or(spawn.service_tier).and_then(|it| model.chosen.service_tier(it));
        let id = RunId::generate();
        let head = RunHead {
            id,
            kind: RunKind::Agent,
            owner: caller.owner.clone(),
            scope: caller.scope.clone(),
            agent: definition.name.clone(),
            display_name: definition.display_name.as_ref().unwrap_or(&definition.name).clone(),
            color: definition.color.clone(),
            handle: Some(handle_from(&definition.name).unwrap_or_else(|| "agent".into())),
            alias: spawn.name.as_deref().and_then(handle_from),
            description: (spawn.description.filter(|text| !text.trim().is_empty()))
                .unwrap_or_else(|| one_line(api::text::head(spawn.prompt.trim_start(), 1024), DESCRIPTION_CHARS)),
            cwd: cwd.to_string_lossy().into_owned(),
            metadata: spawn.metadata,
            model: model.chosen.id().into(),
            thinking,
            service_tier,
            requested: Requested {
                model: spawn.model.filter(|_| model.is_outranked),
                thinking: spawn.thinking.filter(|asked| Some(*asked) != thinking),
                service_tier: spawn.service_tier.filter(|asked| Some(*asked) != service_tier),
                ..Requested::default()
            },
            root_id: id,
            parent_id: None,
            parent_call_id: None,
            depth: 1,
            schedule_id: None,
            site: self.site.clone(),
            created_at: now(),
        };
        let setup = Setup {
            tools: definition.tools.iter().map(|tool| tool.spec()).collect(),
            definition,
            system: system.text,
            context_window: model.chosen.context_window(),
            sandbox,
            env: spawn.env.unwrap_or_default(),
            secrets,
            warnings,
        };
        let invocation = Invocation { setup: None, prompt: spawn.prompt, images, limits, background };
        let (state, invoked) = State::begin(Arc::new(head), Arc::new(setup), invocation);
        Ok(Opening { state, invoked, token_id: caller.token_id() })
    }

    /// What a run's tools may touch.
    pub fn policy(&self, definition: &Definition, mode: SandboxMode, cwd: &Path, owner: &str) -> Policy {
        let grants = prompt::grants(definition, cwd, self.home.path(), self.user_home.as_deref(), owner);
        self.sandbox.policy(mode, cwd, grants)
    }

    /// The values of secrets, or why one cannot be had.
    pub fn secrets(&self, names: &[String]) -> Result<BTreeMap<String, String>, String> {
        let value = |name: &String| match self.config.secrets.get(name).map(|secret| secret.value()) {
            Some(Ok(value)) => Ok((name.clone(), value)),
            Some(Err(error)) => Err(format!("the secret {} has no value: {error:#}", quoted(name))),
            None => Err(format!("there is no secret {}; add it under [secrets] in config.toml", quoted(name))),
        };
        names.iter().map(value).collect()
    }

    pub(super) fn allow_secrets(&self, caller: &Caller, names: &[String]) -> Result<()> {
        let is_shared =
            |name: &&String| self.config.secrets.get(*name).is_some_and(|it| it.owners.contains(&caller.owner));
        match names.iter().find(|name| caller.role < Role::Admin && !is_shared(name)) {
            Some(name) => Err(Code::Forbidden.because(format!(
                "the secret {} does not list {:?} among its `owners`",
                quoted(name),
                caller.owner
            ))),
            None => self.secrets(names).map(drop).map_err(|fault| invalid(format!("`secrets`: {fault}"))),
        }
    }

    fn definition(&self, spawn: &Spawn, cwd: &Path) -> Result<Arc<Definition>> {
        match (&spawn.definition, spawn.agent.as_deref()) {
            (Some(_), Some(_)) => Err(invalid("`definition` takes the place of `agent`; pass one of them")),
            (Some(text), None) => self.library.parse_inline(text).map(Arc::new),
            (None, name) => self.library.find(cwd, name.unwrap_or(DEFAULT_AGENT)),
        }
    }

    fn model(&self, definition: &Definition, spawn: &Spawn, warnings: &mut Vec<String>) -> Result<ModelChoice> {
        let names_one = |name: &&str| !name.trim().eq_ignore_ascii_case("inherit");
        let asked = spawn.model.as_deref().filter(names_one).map(|name| self.catalog.resolve(name)).transpose()?;
        let pinned =
            definition.model.as_deref().filter(names_one).map(|name| self.catalog.resolve(name).map_err(|_| name));
        if let Some(Ok(chosen)) = pinned {
            return Ok(ModelChoice { is_outranked: asked.is_some_and(|asked| asked.id() != chosen.id()), chosen });
        }
        let chosen = asked.map_or_else(|| self.catalog.default_model(), Ok)?;
        if let Some(Err(name)) = pinned {
            warnings.push(format!(
                "the agent's model {} is not available here, so {} is used",
                quoted(name),
                chosen.id()
            ));
        }
        Ok(ModelChoice { chosen, is_outranked: false })
    }

    fn sandbox_mode(&self, definition: &Definition, asked: Option<SandboxMode>) -> Result<SandboxMode> {
        let mode = [definition.sandbox, asked].into_iter().flatten().fold(self.config.sandbox.mode, Ord::max);
        if mode != SandboxMode::Off && definition.tools.contains(&Tool::Bash) {
            agent::sandbox::available().map_err(|cause| {
                Code::SandboxUnavailable.because(format!(
                    "{cause}; use an agent without `bash`, or set `sandbox.mode = \"off\"` to run commands unconfined"
                ))
            })?;
        }
        Ok(mode)
    }
}

struct ModelChoice {
    chosen: Model,
    /// The caller asked for another.
    is_outranked: bool,
}

/// What can be refused without looking at anything but the parameters.
fn check(spawn: &Spawn) -> Result<()> {
    require_text("prompt", &spawn.prompt)?;
    let metadata = spawn.metadata.as_ref().and_then(|metadata| serde_json::to_string(metadata).ok());
    let sized =
        [("description", &spawn.description, MAX_DESCRIPTION_BYTES), ("metadata", &metadata, MAX_METADATA_BYTES)];
    for (name, text, max_bytes) in sized {
        if text.as_ref().is_some_and(|text| text.len() > max_bytes) {
            return Err(Code::TooLarge.because(format!("`{name}` may take at most {} KiB", max_bytes >> 10)));
        }
    }
    if let Some(name) = spawn.name.as_deref().filter(|name| handle_from(name).is_none()) {
        return Err(invalid(format!("`name` {} must hold a letter from a to z or a digit", quoted(name))));
    }
    for (name, value) in spawn.env.iter().flatten() {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(invalid(format!(
                "`env` {}: a name cannot be empty or hold `=`, and nothing can hold NUL",
                quoted(name)
            )));
        }
    }
    spawn.images.iter().flatten().enumerate().try_for_each(check_image)
}

fn check_image((index, image): (usize, &Image)) -> Result<()> {
    if !IMAGE_TYPES.contains(&image.media_type.as_str()) {
        return Err(invalid(format!("`images[{index}].media_type` must be one of {}", IMAGE_TYPES.join(", "))));
    }
    match base64::prelude::BASE64_STANDARD.decode(&image.data) {
        Ok(bytes) if !bytes.is_empty() => Ok(()),
        _ => Err(invalid(format!("`images[{index}].data` must be the file in base64, on one line, with no prefix"))),
    }
}

/// `Code Reviewer` is reached as `code-reviewer`.
fn handle_from(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let handle = words.collect::<Vec<_>>().join("-");
    (!handle.is_empty()).then(|| api::text::head(&handle, HANDLE_CHARS).into())
}
