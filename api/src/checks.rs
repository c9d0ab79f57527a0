//! What a server finds when it examines its own set-up.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

words! {
    CheckTopic {
        Server = "server",
        Settings = "settings",
        Database = "database",
        Sandbox = "sandbox",
        Providers = "providers",
        Model = "model",
        Agents = "agents",
        Runners = "runners",
        Git = "git",
    }
}

words! {
    /// Runs work in spite of a `warning`.
    CheckStatus {
        Ok = "ok",
        Warning = "warning",
        Failed = "failed",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub topic: CheckTopic,
    pub status: CheckStatus,
    /// What was found.
    pub detail: String,
    /// What to do about it. `null` when it is `ok`.
    pub fix: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckQuery {
    /// The folder whose project's agent files are checked. Default: the server's.
    pub cwd: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelTrial {
    /// `provider/id`, an alias, or a part of an id.
    pub model: String,
}

impl CheckTopic {
    pub fn ok(self, detail: impl Into<String>) -> Check {
        Check { topic: self, status: CheckStatus::Ok, detail: detail.into(), fix: None }
    }

    pub fn warning(self, detail: impl Into<String>, fix: impl Into<String>) -> Check {
        Check { status: CheckStatus::Warning, fix: Some(fix.into()), ..self.ok(detail) }
    }

    pub fn failed(self, detail: impl Into<String>, fix: impl Into<String>) -> Check {
        Check { status: CheckStatus::Failed, ..self.warning(detail, fix) }
    }
}
