//! The `grep` tool.

use std::io;
use std::path::{Path, PathBuf};

use api::text::preview;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use journal::args::Args;
use tokio_util::sync::CancellationToken;

use super::Result;
use super::context::{Context, cannot};
use super::output::{Lines, MAX_LINES};
use super::search::{FileSink, MAX_HEAP_BYTES, Search, sift};
use super::walk::{Glob, Skipped, Walk};
use crate::sandbox::Kind;

const MAX_LINE_CHARS: usize = 500;
/// How much of a long line is shown before a match that lies far into it.
const LEAD_BYTES: usize = 100;

pub fn grep(context: &Context, args: Args, cancel: &CancellationToken) -> Result<String> {
    let matcher = matcher(args)?;
    let (written, start) = context.start(args)?;
    let glob = args.optional_text("glob")?.map(|glob| Glob::new(glob, &start)).transpose()?;
    let around = args.count("context")?.unwrap_or(0).min(MAX_LINES / 2);
    let limit = args.count("limit")?.unwrap_or(100);
    let mut search = Search::new(&matcher, SearcherBuilder::new().before_context(around).after_context(around), cancel);
    let mut found = Found::new(context, &matcher, limit);
    let mut show = |path: &Path| {
        found.file = context.shown(path);
        search.file(context.policy.open_read(path)?, None, &mut found)?;
        Ok(found.wants_more)
    };

    let (mut skipped, mut is_cut) = (Skipped::default(), false);
    if start.is_dir() {
        let is_wanted = |path: &PathBuf| glob.as_ref().is_none_or(|glob| glob.matches(path));
        let mut walk = Walk::new(&context.policy, &start, cancel).map_err(cannot("search", written))?;
        let files = walk.by_ref().filter_map(|(path, kind)| (kind == Kind::File).then_some(path)).filter(is_wanted);
        let (sifted, has_stopped) = sift(files, &matcher, limit.min(MAX_LINES), &context.policy, cancel);
        (skipped, is_cut) = (walk.skipped, has_stopped);
        skipped.linked_files.retain(is_wanted);
        for path in sifted {
            match show(&path) {
                Ok(true) => {}
                Ok(false) => {
                    skipped.forget_after(&path);
                    break;
                }
                Err(_) => skipped.unreadable.push(path),
            }
        }
    } else {
        show(&start).map_err(cannot("search", written))?;
    }
    let text = found.lines.finish("No matches found.", (is_cut || found.matches > limit).then_some(limit));
    Ok(skipped.noted(text, context, found.matches == 0))
}

fn matcher(args: Args) -> Result<RegexMatcher> {
    RegexMatcherBuilder::new()
        .case_insensitive(args.flag("ignoreCase")?)
        .fixed_strings(args.flag("literal")?)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .size_limit(MAX_HEAP_BYTES)
        .dfa_size_limit(MAX_HEAP_BYTES)
        .build(args.text("pattern")?)
        .map_err(|error| {
            format!("The pattern is not valid; set `literal` for plain text. {}", preview(&error.to_string(), 500))
        })
}

struct Found<'a> {
    context: &'a Context,
    matcher: &'a RegexMatcher,
    file: String,
    is_binary: bool,
    lines: Lines,
    limit: usize,
    matches: usize,
    wants_more: bool,
}

impl<'a> Found<'a> {
    fn new(context: &'a Context, matcher: &'a RegexMatcher, limit: usize) -> Self {
        let (file, lines) = Default::default();
        Self { context, matcher, file, is_binary: false, lines, limit, matches: 0, wants_more: true }
    }

    fn show(&mut self, separator: char, number: Option<u64>, line: &[u8]) -> bool {
        // Masked before it is cut, or the cut could leave half of a secret.
        let line = self.excerpt(&String::from_utf8_lossy(self.context.mask.bytes(line).trim_ascii_end()));
        self.push(&format!("{}{separator}{}{separator} {line}", self.file, number.unwrap_or_default()))
    }

    /// The start of `line`, or the part around its first match when the start would not show that.
    fn excerpt(&self, line: &str) -> String {
        let first = (line.len() > MAX_LINE_CHARS).then(|| self.matcher.find(line.as_bytes()).ok().flatten()).flatten();
        match first.map(|first| line.floor_char_boundary(first.start().saturating_sub(LEAD_BYTES))) {
            Some(from) if from > MAX_LINE_CHARS / 2 => format!("…{}", preview(&line[from..], MAX_LINE_CHARS - 1)),
            _ => preview(line, MAX_LINE_CHARS),
        }
    }

    fn push(&mut self, line: &str) -> bool {
        self.wants_more = self.matches <= self.limit && self.lines.push(line);
        self.wants_more
    }
}

impl FileSink for Found<'_> {
    fn set_binary(&mut self, is_binary: bool) {
        self.is_binary = is_binary;
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.matches += 1;
        if self.is_binary {
            self.push(&format!("{}: the binary file matches", self.file));
            return Ok(false);
        }
        Ok(self.show(':', line.line_number(), line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.is_binary || self.show('-', line.line_number(), line.bytes()))
    }
}
