//! The steps that record a run's files, and what the fold keeps of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::Tool;
use crate::{Digest, Sender, Step};

/// A run's folder before and after something of the run's that may have changed it. Each side names a tree in the
/// site's store of checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub before: Digest,
    pub after: Digest,
    /// The trees differ in something that a diff shows.
    pub has_changes: bool,
    /// The file that a `write` or an `edit` was for. It counts from then on, even if git ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Written files under a new name, which count from then on too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<String>,
    /// For an isolated run, the commit that its repository was at. `after` then holds all of its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
}

/// The first half of a [`Checkpoint`]. It is stored with the start of the call, so a crash loses no change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCheckpoint {
    pub before: Digest,
    /// When the recording of `before` began.
    pub since: DateTime<Utc>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// The files of an isolated run at one moment, from which a folder can be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub tree: Digest,
    pub head: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoints {
    pub open: Option<OpenCheckpoint>,
    /// The files that `write` and `edit` have changed, from the top of its folder. They count even if git ignores them.
    pub written: Arc<BTreeSet<String>>,
    /// Those of them that such a call has put conflict markers in, which are therefore content.
    pub with_markers: BTreeSet<String>,
    pub latest: Option<Snapshot>,
    /// See [`Step::FolderEntered`].
    pub folder: Option<u64>,
    /// That folder has replaced one that the model has seen, and it has not been told.
    pub is_folder_new: bool,
    has_seen_folder: bool,
    /// The call that the next checkpoint is for writes conflict markers.
    writes_markers: bool,
}

impl Checkpoints {
    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Created(setup) => {
                (self.written, self.with_markers) = (setup.written.clone(), setup.with_markers.clone())
            }
            Step::CheckpointOpened(open) => self.open = Some(open.clone()),
            Step::Checkpointed(checkpoint) => {
                let Checkpoint { after, has_changes, path, written, head, .. } = &**checkpoint;
                self.open = None;
                let has_markers = std::mem::take(&mut self.writes_markers);
                self.note_written(path.iter().filter(|_| *has_changes), has_markers);
                self.note_written(written, false);
                self.latest = head.clone().map(|head| Snapshot { tree: *after, head });
            }
            Step::CheckpointDropped => {
                let has_markers = std::mem::take(&mut self.writes_markers);
                let path = self.open.take().and_then(|open| open.path);
                self.note_written(&path, has_markers);
            }
            Step::FilesWritten { paths, with_markers } => {
                self.note_written(paths, false);
                self.note_written(with_markers, true);
            }
            Step::FolderEntered(folder) => (self.folder, self.is_folder_new) = (Some(*folder), self.has_seen_folder),
            Step::ToolStarted(call) => {
                self.has_seen_folder = true;
                if matches!(Tool::from_name(&call.tool), Some(Tool::Write | Tool::Edit)) {
                    self.writes_markers = adds_markers(&call.args);
                }
            }
            Step::Discarded => self.has_seen_folder = false,
            Step::Told { source: Sender::Folder, .. } => self.is_folder_new = false,
            // Its branch has the files now, and may move on, or be merged or discarded.
            Step::Invoked(_) | Step::Worktree(_) => self.latest = None,
            _ => {}
        }
    }

    fn note_written<'a>(&mut self, paths: impl IntoIterator<Item = &'a String>, has_markers: bool) {
        for path in paths {
            if has_markers {
                self.with_markers.insert(path.clone());
            }
            // The set is shared, so it is copied only for a path that is new.
            if !self.written.contains(path) {
                Arc::make_mut(&mut self.written).insert(path.clone());
            }
        }
    }
}

/// The marks that open or close a conflict in `text`.
pub fn count_markers(text: &str) -> usize {
    ["<<<<<<< ", ">>>>>>> "].iter().map(|marker| text.matches(marker).count()).sum()
}

/// Whether a `write` or an `edit` with these arguments puts conflict markers in its file.
pub fn adds_markers(args: &api::Object) -> bool {
    markers_added(args) > 0
}

/// How many more conflict markers a call's arguments have in its new text than in the old, under any of their names.
fn markers_added(args: &api::Object) -> isize {
    fn count(value: &Value) -> isize {
        match value {
            Value::String(text) => count_markers(text) as isize,
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(args) => markers_added(args),
            _ => 0,
        }
    }
    args.iter().map(|(name, value)| if name.starts_with("old") { -count(value) } else { count(value) }).sum()
}
