//! The `find` and `ls` tools.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::Result;
use super::args::Args;
use super::context::{Context, cannot};
use super::output::Lines;
use super::walk::{Glob, Walk};
use crate::sandbox::Kind;

pub fn find(context: &Context, args: Args, cancel: &CancellationToken) -> Result<String> {
    let (pattern, limit) = (args.text("pattern")?, args.count("limit")?.unwrap_or(1000));
    let (written, start) = context.start(args)?;
    let glob = Glob::new(pattern, &start)?;
    let walk = Walk::new(&context.policy, &start, cancel).map_err(cannot("search", written))?;
    let found = walk.filter(|(path, _)| glob.matches(path)).map(|(path, kind)| marked(context.shown(&path), kind));
    Ok(listing(found, limit, "No files found."))
}

pub fn ls(context: &Context, args: Args, cancel: &CancellationToken) -> Result<String> {
    let limit = args.count("limit")?.unwrap_or(500);
    let (written, start) = context.start(args)?;
    let walk = Walk::new(&context.policy, &start, cancel).map_err(cannot("list", written))?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(listing(walk.shallow().map(|(path, kind)| marked(name(&path), kind)), limit, "(empty folder)"))
}

fn marked(name: String, kind: Kind) -> String {
    if kind == Kind::Folder { name + "/" } else { name }
}

fn listing(mut names: impl Iterator<Item = String>, limit: usize, if_empty: &str) -> String {
    let mut lines = Lines::default();
    let over_limit = names.by_ref().take(limit).all(|name| lines.push(&name)) && names.next().is_some();
    lines.finish(if_empty, over_limit.then_some(limit))
}
