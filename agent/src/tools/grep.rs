//! The `grep` tool.

use std::io;

use api::text::preview;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use tokio_util::sync::CancellationToken;

use super::Result;
use super::args::Args;
use super::context::{Cancellable, Context, cannot};
use super::output::{Lines, MAX_LINES, with_note};
use super::walk::{Glob, Walk};
use crate::sandbox::Kind;

const MAX_LINE_CHARS: usize = 500;
const MAX_HEAP_BYTES: usize = 16 << 20;

pub fn grep(context: &Context, args: Args, cancel: &CancellationToken) -> Result<String> {
    let matcher = matcher(args)?;
    let (written, start) = context.start(args)?;
    let glob = args.optional_text("glob")?.map(|glob| Glob::new(glob, &start)).transpose()?;
    let around = args.count("context")?.unwrap_or(0).min(MAX_LINES / 2);
    let mut searcher = SearcherBuilder::new()
        .before_context(around)
        .after_context(around)
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_HEAP_BYTES))
        .build();
    let limit = args.count("limit")?.unwrap_or(100);
    let mut found =
        Found { context, file: String::new(), lines: Lines::default(), limit, matches: 0, wants_more: true };
    let mut search = |path: &std::path::Path| {
        found.file = context.shown(path);
        searcher.search_reader(&matcher, Cancellable(&context.policy.open_read(path)?, cancel), &mut found)?;
        Ok(found.wants_more)
    };

    let mut unreadable = 0;
    if start.is_dir() {
        let walk = Walk::new(&context.policy, &start, cancel).map_err(cannot("search", written))?;
        for (path, _) in
            walk.filter(|(path, kind)| *kind == Kind::File && glob.as_ref().is_none_or(|glob| glob.matches(path)))
        {
            match search(&path) {
                Ok(true) => {}
                Ok(false) => break,
                Err(_) => unreadable += 1,
            }
        }
    } else {
        search(&start).map_err(cannot("search", written))?;
    }
    let text = found.lines.finish("No matches found.", (found.matches > limit).then_some(limit));
    Ok(if unreadable == 0 {
        text
    } else {
        with_note(text, &format!("Files that could not be searched: {unreadable}."))
    })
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
    file: String,
    lines: Lines,
    limit: usize,
    matches: usize,
    wants_more: bool,
}

impl Found<'_> {
    fn show(&mut self, separator: char, number: Option<u64>, line: &[u8]) -> io::Result<bool> {
        // Masked before it is cut, or the cut could leave half of a secret.
        let line = preview(&String::from_utf8_lossy(self.context.mask.bytes(line).trim_ascii_end()), MAX_LINE_CHARS);
        let line = format!("{}{separator}{}{separator} {line}", self.file, number.unwrap_or_default());
        self.wants_more = self.matches <= self.limit && self.lines.push(&line);
        Ok(self.wants_more)
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.matches += 1;
        self.show(':', line.line_number(), line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.show('-', line.line_number(), line.bytes())
    }
}
