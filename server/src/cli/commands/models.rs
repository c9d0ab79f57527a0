//! `subagentd models`: the models that the server knows.

use anyhow::Result;
use api::operations::ListModels;
use api::{Model, Paging};

use crate::cli::human::{amount, dollars};
use crate::cli::table::{Cell, column};
use crate::cli::{Globals, examples};

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd models", "subagentd models --json | jq '.items[] | select(.default)'"]))]
pub struct Models {}

impl Models {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let models = globals.client().await?.all::<ListModels>(&Paging::default()).await?;
        let columns = [
            column("MODEL"),
            column("ALIASES").spare(3),
            column("CONTEXT").number().spare(1),
            column("IN/1M").number().spare(2),
            column("OUT/1M").number().spare(2),
        ];
        globals.output.list(&models, columns, row, "No models are known. `subagentd doctor` checks the providers")
    }
}

fn row(model: &Model) -> [Cell; 5] {
    [
        if model.default { Cell::bold(format!("{} (default)", model.id)) } else { Cell::plain(&model.id) },
        Cell::plain(model.aliases.join(",")),
        Cell::plain(amount(model.context_window)),
        Cell::plain(dollars(model.price.map(|price| price.input))),
        Cell::plain(dollars(model.price.map(|price| price.output))),
    ]
}
