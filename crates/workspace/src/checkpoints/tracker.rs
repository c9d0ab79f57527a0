//! Taking a run's checkpoints around its calls.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use journal::{Checkpoint, Digest, OpenCheckpoint};
use tokio_util::sync::CancellationToken;

use super::recorder::{Recorder, Side};
use super::tree::{Change, Kind, Version};

/// Dropping one of its futures interrupts the work.
pub struct Tracker {
    recorder: Arc<Mutex<Recorder>>,
    root: PathBuf,
}

/// With what was left out of it, as warnings for the run.
pub struct Taken<T> {
    pub value: T,
    pub warnings: Vec<String>,
}

/// The files that count even if they are ignored.
pub struct Pins<F> {
    /// Those that the run's tools have written.
    pub written: Arc<BTreeSet<String>>,
    /// Lists those that git tracks. It is called only if they may have changed.
    pub tracked: F,
}

/// Which of the files that git tracks to list.
pub enum Tracked {
    All,
    /// Those that it is told to ignore.
    Ignored,
}

impl Tracker {
    pub fn new(recorder: Recorder) -> Self {
        Self { root: recorder.root().into(), recorder: Arc::new(Mutex::new(recorder)) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Records the file at `path`, or without one the whole folder.
    pub async fn open<F: Future<Output = Vec<PathBuf>>>(
        &self,
        path: Option<String>,
        pins: Pins<impl Fn(Tracked) -> F>,
    ) -> io::Result<Taken<OpenCheckpoint>> {
        let side = Side { file: path.as_ref().map(PathBuf::from), is_partial: path.is_some(), before: None };
        let since = journal::now();
        let Taken { value: before, warnings } = self.record(side, &pins).await?;
        Ok(Taken { value: OpenCheckpoint { before, since, path }, warnings })
    }

    /// With the `head` of an isolated run it records the whole folder in any case, so that the folder can be made again.
    pub async fn close<F: Future<Output = Vec<PathBuf>>>(
        &self,
        OpenCheckpoint { before, since, path }: OpenCheckpoint,
        head: Option<String>,
        mut pins: Pins<impl Fn(Tracked) -> F>,
    ) -> io::Result<Taken<Checkpoint>> {
        let is_partial = path.is_some() && head.is_none();
        let side = Side { file: path.as_ref().map(PathBuf::from), is_partial, before: Some(before) };
        let mut written = Vec::new();
        // A file that turns out to have been renamed is in a record only once it is pinned, so that is taken again.
        loop {
            let Taken { value: after, warnings } = self.record(side.clone(), &pins).await?;
            let (before, changes) = match before == after {
                true => (before, Vec::new()),
                false => self.on_thread(move |it, _| it.compare(since.timestamp_millis(), before, after)).await?,
            };
            let mut found = renamed_out_of_view(&changes, &pins.written);
            if found.is_empty() {
                let has_changes = changes.iter().any(|change| !change.is_ignored);
                return Ok(Taken { value: Checkpoint { before, after, has_changes, path, written, head }, warnings });
            }
            written.extend(found.iter().cloned());
            Arc::make_mut(&mut pins.written).append(&mut found);
        }
    }

    async fn record<F: Future<Output = Vec<PathBuf>>>(
        &self,
        side: Side,
        pins: &Pins<impl Fn(Tracked) -> F>,
    ) -> io::Result<Taken<Digest>> {
        let (written, again) = (pins.written.clone(), side.clone());
        let first = self.on_thread(move |recorder, cancel| {
            if side.is_partial {
                return Ok((recorder.record(&side, cancel)?, false, false));
            }
            recorder.pin(written.iter());
            Ok((recorder.record(&side, cancel)?, recorder.has_new_rules(), recorder.has_installed()))
        });
        // Only the record tells whether a `.gitignore` has changed, so in that rare case it may have to be taken again.
        let (taken, has_new_rules, has_installed) = first.await?;
        let ignored = if has_new_rules { (pins.tracked)(Tracked::Ignored).await } else { Vec::new() };
        let all = if has_new_rules && has_installed { (pins.tracked)(Tracked::All).await } else { Vec::new() };
        if ignored.is_empty() && all.is_empty() {
            return Ok(taken);
        }
        self.on_thread(move |it, cancel| {
            let (has_new_pins, has_new_folders) = (it.pin(ignored), !all.is_empty() && it.track_folders_of(&all));
            if has_new_pins || has_new_folders { it.record(&again, cancel) } else { Ok(taken) }
        })
        .await
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Recorder, &CancellationToken) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (recorder, cancel) = (self.recorder.clone(), CancellationToken::new());
        let _cancel_on_drop = cancel.clone().drop_guard();
        let work = move || work(&mut recorder.lock().unwrap_or_else(PoisonError::into_inner), &cancel);
        tokio::task::spawn_blocking(work).await?
    }
}

/// The ignored paths that have got the content of a `written` file which has vanished.
fn renamed_out_of_view(changes: &[Change], written: &BTreeSet<String>) -> BTreeSet<String> {
    let content = |version: Option<Version>| version.filter(|it| it.kind == Kind::File).map(|it| it.id);
    let is_written = |change: &Change| change.path.to_str().is_some_and(|path| written.contains(path));
    let vanished: HashSet<_> =
        changes.iter().filter(|it| it.to.is_none() && is_written(it)).filter_map(|it| content(it.from)).collect();
    let has_it = |change: &Change| content(change.to).is_some_and(|id| vanished.contains(&id) && id != Digest::of(b""));
    let renamed = changes.iter().filter(|it| it.is_ignored && has_it(it) && !is_written(it));
    renamed.filter_map(|change| change.path.to_str().map(String::from)).collect()
}
