//! The digests of the files that any run has read in a folder, by their stamps. It saves reading them again.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use journal::Digest;

use super::Store;
use super::stamp::{Facts, Stamp};

pub struct Index {
    store: Store,
    file: PathBuf,
    contents: HashMap<Stamp, Content>,
    /// The entries that were found or learned since the last save.
    found: Vec<(Stamp, Digest)>,
    learned: Vec<(Stamp, Digest)>,
}

struct Content {
    id: Digest,
    /// The store was seen to have it.
    is_stored: bool,
}

impl Index {
    pub fn load(store: Store, folder: &Path) -> Self {
        let file = store.indexes().join(Digest::of(folder.as_os_str().as_bytes()).to_string());
        let bytes = fs::read(&file).unwrap_or_default();
        let pairs = bytes.as_chunks().0.as_chunks().0.iter();
        let entry = |&[stamp, id]: &[_; 2]| {
            (Digest::from_bytes(stamp), Content { id: Digest::from_bytes(id), is_stored: false })
        };
        Self { store, file, contents: pairs.map(entry).collect(), found: Vec::new(), learned: Vec::new() }
    }

    /// The content of a file that is as it was when it was read, if the store still has that.
    pub fn find(&mut self, file: &Facts) -> Option<Digest> {
        let Content { id, is_stored } = self.contents.get_mut(&file.stamp)?;
        *is_stored = *is_stored || self.store.has(*id, file.size);
        self.found.extend(is_stored.then_some((file.stamp, *id)));
        is_stored.then_some(*id)
    }

    /// `id` is in the store.
    pub fn learn(&mut self, stamp: Stamp, id: Digest) {
        self.contents.insert(stamp, Content { id, is_stored: true });
        self.learned.push((stamp, id));
    }

    /// For when a collection may have taken objects.
    pub fn doubt_the_store(&mut self) {
        self.contents.values_mut().for_each(|content| content.is_stored = false);
    }

    /// Adds to its file. After a checkpoint that `saw_all` files, it writes that anew if most of it is out of date.
    pub fn save(&mut self, saw_all: bool) -> io::Result<()> {
        let (mut current, learned) = (std::mem::take(&mut self.found), std::mem::take(&mut self.learned));
        if saw_all && self.contents.len() > 2 * (current.len() + learned.len()) {
            current.extend(learned);
            self.contents = current.iter().filter_map(|(stamp, _)| self.contents.remove_entry(stamp)).collect();
            self.store.replace(&self.file, &encode(&current))
        } else if learned.is_empty() {
            Ok(())
        } else {
            self.store.append(&self.file, &encode(&learned))
        }
    }
}

fn encode(pairs: &[(Stamp, Digest)]) -> Vec<u8> {
    pairs.iter().flat_map(|(stamp, id)| [*stamp, *id]).flat_map(Digest::to_bytes).collect()
}
