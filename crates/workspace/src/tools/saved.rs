//! Output that does not fit in a result, in a file of the run's temporary folder.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use api::text;

use super::context::Context;
use super::output::{self, with_note};

const MAX_FILE_BYTES: usize = 32 << 20;
/// For all the files of one workspace.
const MAX_TOTAL_BYTES: usize = 256 << 20;

pub struct Saved {
    /// `None` when no file could be made.
    path: Option<PathBuf>,
    /// Or why no more is written to it.
    file: Result<File, String>,
    bytes: usize,
}

impl Saved {
    pub fn new(context: &Context, text: &str) -> Self {
        let made = match context.saved_bytes.load(Relaxed) {
            MAX_TOTAL_BYTES.. => Err(no_room()),
            _ => {
                let name = format!("output-{:08x}.txt", rand::random::<u32>());
                context.policy.create_temporary(&name).map_err(|error| error.to_string())
            }
        };
        let mut saved = match made {
            Ok((path, file)) => Self { path: Some(path), file: Ok(file), bytes: 0 },
            Err(cause) => Self { path: None, file: Err(cause), bytes: 0 },
        };
        saved.append(context, text);
        saved
    }

    pub fn append(&mut self, context: &Context, text: &str) {
        let Ok(file) = &mut self.file else { return };
        let room_in_all = MAX_TOTAL_BYTES.saturating_sub(context.saved_bytes.load(Relaxed));
        let kept = text::head(text, room_in_all.min(MAX_FILE_BYTES - self.bytes));
        if let Err(error) = file.write_all(kept.as_bytes()) {
            self.file = Err(error.to_string());
            return;
        }
        self.bytes += kept.len();
        context.saved_bytes.fetch_add(kept.len(), Relaxed);
        if text.len() > room_in_all {
            self.file = Err(no_room());
        } else if text.len() > kept.len() {
            self.file = Err(format!("a file takes {} MiB", MAX_FILE_BYTES >> 20));
        }
    }

    /// A sentence that tells the model where to look.
    pub fn whereabouts(&self) -> String {
        let why_not_all = self.file.as_ref().err();
        match (self.path.as_ref().map(|path| path.display()), why_not_all) {
            (Some(path), None) => format!("The whole output is in {path} for you to read or search."),
            (Some(path), Some(cause)) => format!("Only the first {} bytes are in {path} ({cause}).", self.bytes),
            (None, cause) => format!("The output could not be saved ({}).", cause.map_or("", String::as_str)),
        }
    }
}

fn no_room() -> String {
    format!("a run saves {} MiB", MAX_TOTAL_BYTES >> 20)
}

/// The start of `whole`, which is masked already. If that is not all of it, all is saved.
pub fn fitted(context: &Context, whole: String) -> String {
    let shown = output::head(&whole);
    if shown.len() == whole.len() {
        return whole;
    }
    let (shown_bytes, bytes, saved) = (shown.len(), whole.len(), Saved::new(context, &whole).whereabouts());
    with_note(shown.to_owned(), &format!("Truncated: the first {shown_bytes} of {bytes} bytes are shown. {saved}"))
}
