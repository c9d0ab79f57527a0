//! Asks each provider whether it is there and takes its key, in a way that costs nothing.

use api::CheckTopic::Providers;
use api::{Check, CheckStatus};
use futures_util::future::join_all;
use reqwest::StatusCode;

use super::catalog::Catalog;
use super::failure::{Failure, FailureKind};
use super::provider::Provider;
use super::stream::read_error;

const SET_UP: &str = "Set ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY or GEMINI_API_KEY. For a local model, \
    set OLLAMA_HOST, or add a [providers] table to config.toml";
const NAME_WORKSPACE: &str = "Set ANTHROPIC_WORKSPACE_ID or ANTHROPIC_CUSTOM_HEADERS where the server starts, or put \
    anthropic-workspace-id in the provider's `headers`";

impl Catalog {
    /// Runs can do without a provider that does not serve the default model, so its faults are only warnings.
    pub async fn examine(&self) -> Vec<Check> {
        if self.providers().is_empty() {
            return vec![Providers.failed("no model provider is set up", SET_UP)];
        }
        let default = self.default_model();
        let mut checks = join_all(self.providers().iter().map(|provider| examine(provider))).await;
        for (check, provider) in checks.iter_mut().zip(self.providers()) {
            if default.as_ref().is_ok_and(|model| model.provider().name != provider.name) {
                check.status = check.status.min(CheckStatus::Warning);
            }
        }
        checks.push(match default {
            Ok(model) => Providers.ok(format!("the default model is {}", model.id())),
            Err(error) => Providers.failed(error.detail, "Until there is a default, each run must name its model"),
        });
        checks.extend(self.examine_list());
        checks
    }
}

async fn examine(provider: &Provider) -> Check {
    let (name, origin) = (&provider.name, provider.origin());
    if let Some(variable) = &provider.missing_key {
        return Providers.failed(format!("{name} has no key"), format!("Set {variable} where the server starts"));
    }
    let mut response = match provider.try_key().await {
        Ok(response) => response,
        Err(failure) => {
            return Providers.failed(provider.present(failure.clone()).message, fix_for(provider, &failure));
        }
    };
    let status = response.status();
    if status.is_success() {
        return Providers.ok(format!("{name} answers at {origin}"));
    }
    let failure = read_error(&mut response).await;
    if lacks_workspace(&failure) {
        Providers.failed(format!("{name} at {origin} needs to be told the key's workspace"), NAME_WORKSPACE)
    } else if status == StatusCode::UNAUTHORIZED || (status == StatusCode::BAD_REQUEST && blames_key(&failure)) {
        Providers.failed(format!("{name} at {origin} does not accept the key"), provider.how_to_fix_key())
    } else {
        // Gateways and restricted keys may refuse the page, and still serve models.
        Providers.ok(format!("{name} answers at {origin}, but with {status}, so its key is untested"))
    }
}

/// What a user can do about a request that failed.
pub(super) fn fix_for(provider: &Provider, failure: &Failure) -> String {
    let says = |words| failure.message.contains(words);
    let fix = match failure.kind {
        _ if lacks_workspace(failure) => NAME_WORKSPACE,
        _ if says("HTTP 401") || says("its api_key_") || blames_key(failure) => return provider.how_to_fix_key(),
        _ if says("no answer from") => {
            "Start it if it is local. Otherwise check its base URL, the network and HTTPS_PROXY"
        }
        _ if says("HTTP 404") => "Check the model's id, and the provider's base URL and `api`",
        FailureKind::Busy { .. } | FailureKind::Transient => "Try again later. A run would retry by itself",
        _ => "Check the account at the provider, and the model's entry under [models] in config.toml",
    };
    fix.into()
}

fn lacks_workspace(failure: &Failure) -> bool {
    failure.message.contains("anthropic-workspace-id")
}

/// This is how Gemini and xAI say it.
fn blames_key(failure: &Failure) -> bool {
    failure.message.contains("API key")
}
