//! `subagentd start`: a server that answers, for clients that bring their own calls.

use anyhow::Result;
use api::Paging;
use api::operations::ListNodes;
use serde_json::json;

use super::connect;
use super::terminal::Output;
use crate::home::Home;

pub async fn execute(home: &Home, output: Output) -> Result<()> {
    let client = connect::or_start(home).await?;
    // Nothing has been asked yet of a server at `SUBAGENTD_URL`, nor with the token.
    client.call::<ListNodes>(&Paging::default()).await?;
    output.print(&json!({ "url": client.url(), "home": home.path() }), client.url())
}
