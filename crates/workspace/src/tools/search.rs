//! Searching files for a pattern: one file, and many on all cores.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::thread;

use encoding_rs::Encoding;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use tokio_util::sync::CancellationToken;

use super::context::Cancellable;
use super::output::{SNIFFED_BYTES, is_binary};
use crate::sandbox::Policy;

pub const MAX_HEAP_BYTES: usize = 16 << 20;
/// A thread takes this many paths at a time.
const BATCH: usize = 32;
/// So few files are searched sooner than threads are started.
const BATCHES_ALONE: usize = 8;
const MAX_THREADS: usize = 12;

/// What is told of a file's matches.
pub trait FileSink: Sink<Error = io::Error> {
    fn set_binary(&mut self, is_binary: bool);
}

/// Searches one file after another.
pub struct Search<'a> {
    matcher: RegexMatcher,
    searcher: Searcher,
    cancel: &'a CancellationToken,
    start: Vec<u8>,
}

impl<'a> Search<'a> {
    pub fn new(matcher: &RegexMatcher, builder: &mut SearcherBuilder, cancel: &'a CancellationToken) -> Self {
        let searcher = builder.heap_limit(Some(MAX_HEAP_BYTES)).build();
        Self { matcher: matcher.clone(), searcher, cancel, start: Vec::with_capacity(SNIFFED_BYTES) }
    }

    /// A `size` saves the read that finds the end.
    pub fn file(&mut self, file: File, size: Option<u64>, sink: &mut impl FileSink) -> io::Result<()> {
        // The kernel's own files claim to be empty.
        let mut rest = Cancellable(&file, self.cancel).take(size.filter(|size| *size > 0).unwrap_or(u64::MAX));
        self.start.clear();
        rest.by_ref().take(SNIFFED_BYTES as u64).read_to_end(&mut self.start)?;
        // The searcher reads UTF-16 that has a byte order mark as text.
        let is_binary = is_binary(&self.start) && Encoding::for_bom(&self.start).is_none();
        sink.set_binary(is_binary);
        // A binary file may have no line end for longer than there is room.
        let detection = if is_binary { BinaryDetection::convert(0) } else { BinaryDetection::none() };
        self.searcher.set_binary_detection(detection);
        self.searcher.search_reader(&self.matcher, self.start.as_slice().chain(rest), sink)
    }
}

/// Those of `files` that match or cannot be searched, in order. It stops once they have over `limit` matches, and
/// says whether it has.
pub fn sift(
    files: impl Iterator<Item = PathBuf> + Send,
    matcher: &RegexMatcher,
    limit: usize,
    policy: &Policy,
    cancel: &CancellationToken,
) -> (Vec<PathBuf>, bool) {
    let (files, kept, total) = (Mutex::new(files.enumerate()), Mutex::new(Vec::new()), AtomicUsize::new(0));
    // A batch is always finished, so no file before the latest that was taken is left out. Returns whether to go on.
    let work = |batches: usize| {
        let mut search = Search::new(matcher, SearcherBuilder::new().line_number(false), cancel);
        for _ in 0..batches {
            let batch: Vec<_> = files.lock().unwrap_or_else(PoisonError::into_inner).by_ref().take(BATCH).collect();
            let is_full = batch.len() == BATCH;
            for (place, path) in batch {
                let mut count = Count { matches: 0, limit };
                let searched =
                    policy.open_seen(&path).and_then(|(file, size)| search.file(file, Some(size), &mut count));
                if searched.is_err() || count.matches > 0 {
                    total.fetch_add(count.matches, Relaxed);
                    kept.lock().unwrap_or_else(PoisonError::into_inner).push((place, path));
                }
            }
            if !is_full || total.load(Relaxed) > limit {
                return false;
            }
        }
        true
    };
    if work(BATCHES_ALONE) {
        thread::scope(|scope| {
            for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
                // The others do the work of one that cannot be started.
                thread::Builder::new().spawn_scoped(scope, || work(usize::MAX)).ok();
            }
            work(usize::MAX);
        });
    }
    let mut kept = kept.into_inner().unwrap_or_else(PoisonError::into_inner);
    kept.sort_unstable_by_key(|(place, _)| *place);
    (kept.into_iter().map(|(_, path)| path).collect(), total.into_inner() > limit)
}

/// Counts a file's matches, to one past the limit.
struct Count {
    matches: usize,
    limit: usize,
}

impl FileSink for Count {
    fn set_binary(&mut self, is_binary: bool) {
        // Only its first match is shown.
        if is_binary {
            self.limit = 0;
        }
    }
}

impl Sink for Count {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.matches += 1;
        Ok(self.matches <= self.limit)
    }
}
