//! The models that an invocation moves on to when its own keeps failing.

use api::{Code, Error, Result};
use journal::State;
use journal::definition::Definition;

use super::Planner;
use super::limits::require_price;
use crate::service::caller::Principal;
use crate::service::quoted;

pub(super) fn check(asked: Option<&[String]>) -> Result<()> {
    match asked.is_some_and(|names| names.len() > api::MAX_FALLBACK_MODELS) {
        true => Err(Code::TooLarge.because(format!("`fallback_models` may list at most {}", api::MAX_FALLBACK_MODELS))),
        false => Ok(()),
    }
}

/// Who pays for an invocation, and whether a limit on its cost applies.
pub(super) type Payer<'a> = (&'a Principal, bool);

impl Planner {
    /// The first list that is given, of the file's, the call's, the parent's and the server's. A caller hears at once of
    /// a model that cannot be used, and one in another's list is left out.
    pub(super) fn choose_fallbacks(
        &self,
        (file, asked, parent): (&Definition, Option<&[String]>, Option<&State>),
        payer: Payer,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<String>> {
        for name in asked.unwrap_or_default() {
            self.fallback(name, payer)
                .map_err(|error| Error { detail: format!("`fallback_models`: {}", error.detail), ..error })?;
        }
        let inherited =
            parent.filter(|parent| parent.head.runner.is_none()).map(|parent| &parent.progress.fallback_models[..]);
        let names = file.fallback_models.as_deref().or(asked).or(inherited).unwrap_or(&self.config.fallback_models);
        Ok(self.usable_fallbacks(names, payer, warnings))
    }

    /// The ids of those of `names` that can be used.
    pub(super) fn usable_fallbacks(&self, names: &[String], payer: Payer, warnings: &mut Vec<String>) -> Vec<String> {
        let mut usable = Vec::new();
        for name in names {
            match self.fallback(name, payer) {
                Ok(id) => usable.push(id),
                Err(error) => {
                    warnings.push(format!("the fallback model {} is left out: {}", quoted(name), error.detail))
                }
            }
        }
        usable
    }

    fn fallback(&self, name: &str, (principal, limits_cost): Payer) -> Result<String> {
        let model = self.catalog.resolve(name)?;
        require_price(&self.config.limits, principal, limits_cost, &model).map(|()| model.id().to_owned())
    }
}
