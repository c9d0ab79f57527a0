//! Settles how a runner reaches a model, and refuses by name whatever it cannot do.

use api::{Code, Error, Limits, Result, RunHead, SandboxMode, Spawn};
use journal::Setup;
use journal::definition::Definition;
use journal::hosts::Endpoint;
use models::Model;
use runner::Settings;

use super::Planner;
use super::choices::Notes;
use super::limits::cost_limit;
use crate::service::caller::Principal;
use crate::service::credentials::require_shared_sign_in;
use crate::service::{names_a_model, quoted};

/// Until the program tells its own.
pub(super) const ASSUMED_WINDOW: u64 = 200_000;

impl Planner {
    /// It blocks.
    pub(super) fn installed_runner(&self, name: &str) -> Result<&Settings> {
        let runner = self.known_runner(name)?;
        runner.locate(name).map(|_| runner).map_err(|(problem, fix)| {
            Code::RunnerUnavailable.because(format!("the runner {name} is not installed: {problem}. {fix}"))
        })
    }

    pub(super) fn known_runner(&self, name: &str) -> Result<&Settings> {
        self.config.runners.get(name).ok_or_else(|| {
            let known = self.config.runners.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Code::UnknownRunner
                .because(format!("there is no runner {}; use one of {known}, or add it under [runners]", quoted(name)))
        })
    }

    /// The model that the gateway is to serve to the runner `name`. `None` when it is to use its own sign-in.
    pub(super) fn choose_runners_model(
        &self,
        (principal, name): (&Principal, &String),
        (agent, spawn): (&Definition, &Spawn),
        inherited: Option<&str>,
        notes: &mut Notes,
    ) -> Result<Option<Model>> {
        let runner = self.installed_runner(name)?;
        let is_named = [&agent.model, &spawn.model].into_iter().flatten().any(|model| names_a_model(model));
        match self.choose_model(agent, spawn, inherited, notes).map(|(model, ..)| model) {
            Ok(model) if runner.speaks(model.protocol().as_str()) => Ok(Some(model)),
            _ if runner.own_sign_in && !is_named => {
                require_shared_sign_in(&self.config, principal, name).map(|()| None)
            }
            Ok(model) => Err(unspoken(name, runner, &model)),
            Err(error) => Err(error),
        }
    }

    /// Refuses all that the spawn, its agent, the runs above it or the server ask of a run and its runner cannot do.
    pub(super) fn require_able(
        &self,
        (principal, name): (&Principal, &str),
        (setup, spawn): (&Setup, &Spawn),
        limits: &Limits,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let (runner, agent) = (self.known_runner(name)?, &setup.definition);
        if setup.sandbox != SandboxMode::Off {
            workspace::sandbox::available().map_err(|cause| {
                Code::SandboxUnavailable
                    .because(format!("{cause}; a runner needs one, unless `sandbox.mode` is \"off\""))
            })?;
        }
        let is_closed = |host: &journal::hosts::HostPattern| {
            let endpoint = Endpoint { host: host.host.clone(), port: host.port.unwrap_or(443) };
            !agent.network.permits(&endpoint) || self.config.sandbox.network == Some(false)
        };
        let is_cut_off = !runner.sign_in_hosts.is_empty() && runner.sign_in_hosts.iter().all(is_closed);
        let asked = [
            (spawn.thinking.is_some(), "`thinking`"),
            (spawn.service_tier.is_some(), "`service_tier`"),
            (spawn.wrap_up_turns.is_some_and(|turns| turns > 0), "`wrap_up_turns`"),
            (spawn.fallback_models.as_ref().is_some_and(|models| !models.is_empty()), "`fallback_models`"),
            (!self.config.hooks.is_empty(), "the server's `hooks`"),
            (setup.own_sign_in && is_cut_off, "`network` or `only_hosts`, which close the hosts of its own sign-in"),
        ];
        let asked = asked.into_iter().filter(|(is_asked, _)| *is_asked).map(|(_, what)| what.to_owned());
        refuse(name, asked.chain(runner.cannot_keep_to(agent, setup.sandbox)).collect())?;
        warnings.extend(runner.doubt(agent, setup.sandbox));
        if spawn.parent_prompt.is_some() {
            warnings.push("`parent_prompt` was left out, since a runner has a prompt of its own".into());
        }
        self.require_countable((principal, name), setup, limits)
    }

    /// The model of a runner's run that is resumed or forked, with `asked` in place of its own. It blocks.
    pub(super) fn next_runners_model(
        &self,
        (principal, name): (&Principal, &str),
        (head, setup): (&RunHead, &Setup),
        (asked, limits): (Option<&str>, &Limits),
    ) -> Result<Option<Model>> {
        let runner = if head.repo.is_some() { self.known_runner(name)? } else { self.installed_runner(name)? };
        refuse(name, Vec::from_iter((!self.config.hooks.is_empty()).then(|| "the server's `hooks`".to_owned())))?;
        self.require_countable((principal, name), setup, limits)?;
        if setup.own_sign_in && !runner.own_sign_in {
            return Err(Code::RunnerUnavailable
                .because(format!("[runners.{name}] no longer has `own_sign_in`; spawn a new run")));
        }
        if setup.own_sign_in {
            return refuse(name, Vec::from_iter(asked.map(|_| "`model`, since it has its own sign-in".to_owned())))
                .map(|()| None);
        }
        let model = self.catalog.resolve(asked.unwrap_or(&head.model))?;
        if runner.speaks(model.protocol().as_str()) { Ok(Some(model)) } else { Err(unspoken(name, runner, &model)) }
    }

    fn require_countable(&self, (principal, name): (&Principal, &str), setup: &Setup, limits: &Limits) -> Result<()> {
        let limit = cost_limit(&self.config.limits, principal, setup.under_cost_limit || limits.max_cost_usd.is_some());
        let unkept = limit
            .filter(|_| setup.own_sign_in)
            .map(|limit| format!("`{limit}`, since the cost of its own sign-in is not known"));
        refuse(name, Vec::from_iter(unkept))
    }
}

pub(super) fn refuse(runner: &str, unkept: Vec<String>) -> Result<()> {
    match unkept.is_empty() {
        true => Ok(()),
        false => Err(Code::UnsupportedByRunner
            .because(format!("the runner {runner} cannot keep to {}", unkept.join("; nor to ")))),
    }
}

fn unspoken(name: &str, runner: &Settings, model: &Model) -> Error {
    let fix = if runner.own_sign_in {
        "Leave out `model` to have it use its own sign-in".into()
    } else {
        runner.when_modelless(name)
    };
    let (id, protocol) = (model.id(), model.protocol().as_str());
    Code::RunnerUnavailable
        .because(format!("the runner {name} cannot use the `model` {id}, whose protocol is {protocol}. {fix}"))
}
