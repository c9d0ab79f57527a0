//! The backup file: a tar of a manifest, a `pg_dump` archive and the home's own files.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD, OFlags, linkat};
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, Header};
use tempfile::{NamedTempFile, TempDir, TempPath};

use crate::config;
use crate::home::Home;

const FORMAT: u32 = 1;
const MANIFEST: &str = "subagentd-backup.json";
const DUMP: &str = "database.dump";
const HOME: &str = "home";
/// Written last. Without it, a file that was cut between two entries would look whole.
const END: &str = "end";

pub const SITE: &str = "site";
/// What is saved of the home.
pub const HOME_ENTRIES: [&str; 5] = [config::FILE_NAME, SITE, "agents", "skills", "agent-memory"];

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// Of the subagentd that made it.
    pub version: String,
    /// The major version of the `pg_dump` that made it.
    pub postgres: u32,
    /// The database's latest migration.
    pub schema: i64,
}

impl Manifest {
    pub fn new(postgres: u32, schema: i64) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), postgres, schema }
    }
}

/// Whether nothing but an earlier backup is lost by writing to `path`.
pub fn may_replace(path: &Path) -> bool {
    path.metadata().map_or(true, |file| file.is_file() && (file.len() == 0 || is_backup(path).unwrap_or(false)))
}

/// A tar starts with the name of its first entry.
fn is_backup(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(MANIFEST.len() as u64).read_to_end(&mut start)?;
    Ok(start == MANIFEST.as_bytes())
}

/// Returns the size. The file has mode 0600, and has no name until it is whole and on disk, so a kill leaves nothing.
pub fn write(path: &Path, manifest: &Manifest, mut dump: File, home: &Home) -> Result<u64> {
    let folder = path.parent().unwrap_or(path);
    let draft = tempfile::tempfile_in(folder)?;
    draft.set_permissions(Permissions::from_mode(0o600))?;
    let mut tar = Builder::new(BufWriter::new(&draft));
    tar.follow_symlinks(false);
    append_bytes(&mut tar, MANIFEST, &serde_json::to_vec(manifest)?)?;
    dump.rewind()?;
    tar.append_file(DUMP, &mut dump)?;
    for name in HOME_ENTRIES {
        // The user may have linked these elsewhere. A link below them may be an agent's, and stays a link.
        if let Ok(source) = home.path().join(name).canonicalize() {
            append_tree(&mut tar, &source, &Path::new(HOME).join(name))?;
        }
    }
    append_bytes(&mut tar, END, b"end\n")?;
    tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    named(&draft, folder)?.persist(path)?;
    File::open(folder)?.sync_all()?;
    Ok(draft.metadata()?.len())
}

/// Gives `file` a temporary name in `folder`. A file system that cannot do that, such as NFS, gets a copy, which a
/// kill may leave behind.
fn named(mut file: &File, folder: &Path) -> io::Result<TempPath> {
    let source = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |name: &Path| linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW).map_err(io::Error::from);
    if let Ok(linked) = tempfile::Builder::new().make_in(folder, link) {
        return Ok(linked.into_temp_path());
    }
    let mut copy = NamedTempFile::new_in(folder)?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    copy.as_file().sync_all()?;
    Ok(copy.into_temp_path())
}

fn append_bytes(tar: &mut Builder<impl io::Write>, name: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o600);
    header.set_mtime(chrono::Utc::now().timestamp().unsigned_abs());
    tar.append_data(&mut header, name, bytes)
}

/// Agents may be at work meanwhile, so a file may vanish, shrink or grow.
fn append_tree(tar: &mut Builder<impl io::Write>, source: &Path, name: &Path) -> Result<()> {
    let mut append = || {
        let kind = source.symlink_metadata()?.file_type();
        if kind.is_dir() {
            tar.append_dir(name, source)?;
            return source.read_dir()?.map(|entry| Ok(entry?.file_name())).collect();
        } else if kind.is_symlink() {
            tar.append_path_with_name(source, name)?;
        } else if kind.is_file() {
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
            let file = File::options().read(true).custom_flags(flags).open(source)?;
            let mut header = Header::new_gnu();
            header.set_metadata(&file.metadata()?);
            let size = header.size()?;
            tar.append_data(&mut header, name, file.chain(io::repeat(b'\n')).take(size))?;
        }
        io::Result::Ok(Vec::new())
    };
    let children = match append() {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        appended => appended.with_context(|| format!("cannot save {}", source.display()))?,
    };
    children.iter().try_for_each(|child| append_tree(tar, &source.join(child), &name.join(child)))
}

/// A whole backup, in a temporary folder of the home.
pub struct Unpacked {
    pub manifest: Manifest,
    folder: TempDir,
}

impl Unpacked {
    pub fn read(path: &Path, home: &Home) -> Result<Self> {
        ensure!(is_backup(path)?, "it is not a file that `subagentd backup` wrote");
        let closed = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("restore-").permissions(closed).tempdir_in(home.path())?;
        let unpacked = Archive::new(BufReader::new(File::open(path)?)).unpack(&folder);
        unpacked.context("it is damaged or cut short, or the disk is full")?;
        ensure!(folder.path().join(END).exists(), "it is cut short");
        let manifest: Manifest = serde_json::from_slice(&fs::read(folder.path().join(MANIFEST))?)?;
        ensure!(manifest.format == FORMAT, "it needs subagentd {}", manifest.version);
        Ok(Self { manifest, folder })
    }

    pub fn dump(&self) -> PathBuf {
        self.folder.path().join(DUMP)
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join(HOME)
    }
}
