//! The `postgres` folder of a home, and the paths by which it can be reached.
//!
//! Its own path does not always do: a socket's path holds about 100 bytes, and Postgres's user may not enter the
//! folders above. Linux offers a way round both, through `/proc` and an open descriptor of the folder.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::home::read_line;

pub const DATA: &str = "data";
pub const SOCKET: &str = "socket";
pub const PASSWORD: &str = "password";
pub const USER: &str = "subagentd";
pub const PORT: u16 = 5432;
/// The descriptor at which Postgres's programs have the folder open.
pub const DESCRIPTOR: u8 = 9;

/// What leaves room for the socket's name, on every platform.
const LONGEST_PATH: usize = 103 - "/socket/.s.PGSQL.5432".len();

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    handle: Arc<File>,
}

pub fn path_in(home: &Path) -> PathBuf {
    home.join("postgres")
}

impl Folder {
    pub fn open(home: &Path) -> Result<Self> {
        let path = path_in(home);
        let open = || {
            fs::create_dir_all(path.join(SOCKET))?;
            fs::set_permissions(path.join(SOCKET), Permissions::from_mode(0o700))?;
            // Postgres's user passes through. All that is inside is closed to others.
            fs::set_permissions(&path, Permissions::from_mode(0o711))?;
            std::io::Result::Ok(Self { path: path.canonicalize()?, handle: File::open(&path)?.into() })
        };
        open().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn data(&self) -> PathBuf {
        self.path.join(DATA)
    }

    /// The major version that made the data, if there is any.
    pub fn major(&self) -> Result<Option<u32>> {
        let path = self.data().join("PG_VERSION");
        match self.data().symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            _ => read_line(&path)?.parse().map(Some).with_context(|| format!("{} is damaged", path.display())),
        }
    }

    /// The path for Postgres's own programs, which run as another user when the server is root.
    pub fn seen_by_postgres(&self, is_other_user: bool) -> Result<String> {
        let lets_others_in = |folder: &Path| folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o001 != 0);
        let direct = self.plain_path().filter(|_| !is_other_user || self.path.ancestors().all(lets_others_in));
        self.or_through_proc(direct, format!("/proc/self/fd/{DESCRIPTOR}"))
    }

    /// They work in this process and its children, for as long as `self` lives.
    pub fn options(&self) -> Result<PgConnectOptions> {
        let detour = format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd());
        let socket = format!("{}/{SOCKET}", self.or_through_proc(self.plain_path(), detour)?);
        // Each of these is set, so that the PG* variables of the environment cannot.
        Ok(PgConnectOptions::new_without_pgpass()
            .socket(socket)
            .port(PORT)
            .ssl_mode(PgSslMode::Disable)
            .username(USER)
            .password(&read_line(&self.path.join(PASSWORD))?)
            .database("postgres"))
    }

    /// The path, if it is short and holds nothing that initdb's shell commands or Postgres's lists would misread.
    fn plain_path(&self) -> Option<&str> {
        self.path.to_str().filter(|path| path.len() <= LONGEST_PATH && !path.contains(['"', '$', '`', '\\', ',', '\n']))
    }

    fn or_through_proc(&self, direct: Option<&str>, detour: String) -> Result<String> {
        ensure!(
            direct.is_some() || Path::new("/proc/self/fd").exists(),
            "Postgres cannot use {}: choose a SUBAGENTD_HOME with a short, plain path that every user may pass through",
            self.path.display()
        );
        Ok(direct.map_or(detour, Into::into))
    }
}
