//! What a helper and the server say on the socket between them.
//!
//! The server sends the task's three standard streams, a [`Request`], and then [`Update`]s. The helper sends
//! [`Event`]s, one a line, and closes the socket when the whole tree is gone.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::sandbox::Confinement;

/// Makes this binary a fork server.
pub const ARGUMENT: &str = "--process-helper";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub task: Task,
    /// Signals that the task's own process gets before its tree is killed, each with the time that it has to exit.
    pub stop_signals: Vec<(i32, Duration)>,
    pub deadline: Deadline,
}

impl Request {
    pub fn new(task: Task) -> Self {
        Self { task, stop_signals: Vec::new(), deadline: Deadline::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Run(Program),
    /// Be a fork server, in a sandbox if there is one. In place of the standard streams, it gets the fork server's socket,
    /// a socket on which to say that the sandbox is ready, and the pipe for notes.
    ServeForks(Option<Box<Confinement>>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    pub path: OsString,
    pub args: Vec<OsString>,
    pub cwd: Option<OsString>,
    /// Of two entries with one name, the later counts.
    pub env: Vec<(String, String)>,
    pub user: Option<(u32, u32)>,
    pub open_files: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Started,
    Failed {
        errno: Option<i32>,
        message: String,
    },
    /// The task's own process has exited, with this wait status.
    Exited {
        status: i32,
        left_running: bool,
    },
    /// The whole tree has exited, without the helper ending it. It is left out where `Exited` has said so.
    AllExited,
    LeaseExpired,
}

#[derive(Clone, Copy)]
pub enum Update {
    /// The lease has been renewed.
    Deadline(Deadline),
    /// For a sandbox's outside helper: a command has started in it, since the newest process had this id.
    Command { after: i32 },
}

impl Update {
    pub const BYTES: usize = 9;

    /// The write never blocks, and one so short is never partial. It fails only for a helper that is gone or has stopped
    /// reading.
    pub fn send(self, helper: impl AsFd) {
        let (kind, value) = match self {
            Self::Deadline(Deadline(nanoseconds)) => (0, nanoseconds.to_ne_bytes()),
            Self::Command { after } => (1, i64::from(after).to_ne_bytes()),
        };
        rustix::io::writev(helper, &[IoSlice::new(&[kind]), IoSlice::new(&value)]).ok();
    }

    pub fn decode([kind, value @ ..]: [u8; Self::BYTES]) -> Self {
        match kind {
            0 => Self::Deadline(Deadline(u64::from_ne_bytes(value))),
            _ => Self::Command { after: i64::from_ne_bytes(value) as i32 },
        }
    }
}

/// Nanoseconds on the system's monotonic clock. A duration would be wrong if the server froze just before sending it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Deadline(pub u64);

impl Deadline {
    pub fn at(instant: Option<Instant>) -> Self {
        // The clock is read first, so that a pause between the two readings makes the deadline earlier.
        let at = instant.map(|instant| monotonic_now() + instant.saturating_duration_since(Instant::now()));
        Self(at.and_then(|at| at.as_nanos().try_into().ok()).unwrap_or(u64::MAX))
    }

    pub fn remaining(self) -> Duration {
        Duration::from_nanos(self.0).saturating_sub(monotonic_now())
    }
}

fn monotonic_now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

pub fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

const MAX_DESCRIPTORS: usize = 3;

pub fn send_descriptors(socket: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, net::SendFlags::empty())?;
    Ok(())
}

/// Without Linux, the descriptors are inheritable for a moment, so only a process with one thread may call it there.
pub fn receive_descriptors(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    #[cfg(target_os = "linux")]
    let flags = net::RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = net::RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    if net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let descriptors: Vec<_> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
    Ok(descriptors)
}

pub fn receive_exactly<const N: usize>(socket: impl AsFd) -> io::Result<[OwnedFd; N]> {
    receive_descriptors(socket)?.try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
}
