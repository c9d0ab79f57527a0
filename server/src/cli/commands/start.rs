//! `subagentd start`: a server that answers, for clients that bring their own calls.

use anyhow::Result;
use api::Paging;
use api::operations::ListNodes;
use serde_json::json;

use crate::cli::{Globals, examples};

#[derive(clap::Args)]
#[command(after_help = examples(&["curl \"$(subagentd start)/healthz\"", "subagentd start --json"]))]
pub struct Start {}

impl Start {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let client = globals.client_or_start().await?;
        // Nothing has been asked yet of a server at `SUBAGENTD_URL`, nor with the token.
        client.call::<ListNodes>(&Paging::default()).await?;
        globals.output.print(&json!({ "url": client.url(), "home": globals.home.path() }), client.url())
    }
}
