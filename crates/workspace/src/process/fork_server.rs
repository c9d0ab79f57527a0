//! A small process of this binary, which finds a helper for each socket that it is sent.
//!
//! Loading the binary anew for each command would cost several times what a shell does, and the server cannot fork,
//! since it has threads and a large heap.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, recv};
use rustix::process::{WaitOptions, wait};

use super::helper::{self, Continuation};
use super::tree::fork;
use super::{signals, wire};
use crate::resources::IdleMark;
use crate::sandbox::Notes;

/// How soon a helper that has exited is reaped.
const REAP_EVERY: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// The server's end of a fork server's socket. The fork server exits when this is dropped; its helpers live on.
pub struct ForkServer(UnixStream);

impl ForkServer {
    /// Also returns the other end, for the process that is to serve it.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(ours), theirs.into()))
    }

    /// Returns the socket to the new helper.
    pub fn start_helper(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        wire::send_descriptors(&self.0, &[theirs.as_fd()]).map(|()| ours)
    }

    fn start() -> io::Result<Self> {
        let (fork_server, theirs) = Self::pair()?;
        let mut command = this_program(wire::ARGUMENT)?;
        command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
        // The runtime reaps it.
        tokio::process::Command::from(command).spawn().map(|_| fork_server)
    }
}

/// This binary in another role. It gets none of the server's variables, which hold keys.
pub fn this_program(role: &str) -> io::Result<Command> {
    const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
    // On Linux, the path works even after an upgrade has replaced the file.
    let path = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(path);
    command.arg0("subagentd").arg(role).process_group(0);
    command.env_clear().envs(std::env::var_os(LIBRARY_PATH).map(|path| (LIBRARY_PATH, path)));
    Ok(command)
}

/// Starts a helper outside any sandbox. A fork server that has died, or has fallen far behind, is replaced.
pub(super) fn start_helper() -> io::Result<UnixStream> {
    static UNCONFINED: Mutex<Option<ForkServer>> = Mutex::new(None);
    let mut fork_server = UNCONFINED.lock().unwrap_or_else(PoisonError::into_inner);
    match fork_server.as_ref().map(ForkServer::start_helper) {
        Some(Ok(socket)) => Ok(socket),
        _ => fork_server.insert(ForkServer::start()?).start_helper(),
    }
}

/// Serves the socket on standard input. Returns when the server closes it, and in each helper when its work is done.
pub(super) fn serve() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    close_inherited_descriptors();
    signals::reset();
    // The first fork server works for all runs, so what one leaves in a helper's memory must not reach the next.
    let mut reuses_helpers = false;
    let mut latest: Option<Line> = None;
    loop {
        let socket = next_socket()?;
        if latest.as_ref().is_some_and(|line| line.hand_over(&socket)) {
            continue;
        }
        let (ours, theirs) = reuses_helpers.then(Line::pair).and_then(Result::ok).unzip();
        latest = ours;
        // When the fork fails, the server finds the helper's socket closed.
        if let Ok(None) = fork() {
            latest = None;
            // If the helper kept the fork server's socket open, the server could not tell when the fork server dies.
            rustix::stdio::dup2_stdin(io::stdout())?;
            let Some(socket) = help(socket, theirs)? else { return Ok(()) };
            rustix::stdio::dup2_stdin(socket)?;
            reuses_helpers = true;
        }
    }
}

/// Reaps the helpers that have exited, while it waits.
fn next_socket() -> io::Result<UnixStream> {
    loop {
        let timeout = match wait(WaitOptions::NOHANG) {
            Ok(Some(_reaped)) => continue,
            Ok(None) => Some(&REAP_EVERY),
            Err(_no_helpers) => None,
        };
        if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], timeout).unwrap_or(0) > 0 {
            return wire::receive_exactly(io::stdin()).map(|[socket]| socket.into());
        }
    }
}

/// The life of a helper. In a child that is to be a workspace's fork server, it returns the socket to serve.
fn help(mut socket: UnixStream, line: Option<Line>) -> io::Result<Option<OwnedFd>> {
    // Without a terminal, a command cannot prompt, and the user's Ctrl-C does not reach it.
    rustix::process::setsid()?;
    loop {
        match (helper::serve(&socket)?, &line) {
            (Continuation::Idle, Some(line)) => socket = line.ask_for_more(socket)?,
            (Continuation::Idle | Continuation::Exit, _) => return Ok(None),
            (Continuation::ServeForks(confinement, [inner, ready, notes]), _) => {
                drop(socket);
                return Ok(Some(match confinement {
                    Some(confinement) => confinement.supervise(ready, Notes::new(notes)?, inner),
                    None => inner,
                }));
            }
        }
    }
}

/// Joins a fork server and its latest helper, which takes one command after another: a fork costs as much as a shell.
struct Line(UnixStream);

impl Line {
    fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(ours, theirs)| (Self(ours), Self(theirs)))
    }

    /// Gives the helper `socket`, if it has asked for more.
    fn hand_over(&self, socket: &UnixStream) -> bool {
        recv(&self.0, &mut [0], RecvFlags::DONTWAIT).is_ok_and(|(length, _)| length > 0)
            && wire::send_descriptors(&self.0, &[socket.as_fd()]).is_ok()
    }

    /// It asks before it closes the socket that it is `done` with, so a command that follows at once finds it idle. It
    /// fails once the fork server has a newer helper.
    fn ask_for_more(&self, done: UnixStream) -> io::Result<UnixStream> {
        let _idle = IdleMark::set();
        (&self.0).write_all(&[0])?;
        drop(done);
        wire::receive_exactly(&self.0).map(|[socket]| socket.into())
    }
}

/// A file that the server's own parent left open would be a way past the sandbox.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no safe wrapper has close_range")]
fn close_inherited_descriptors() {
    // SAFETY: the call takes no pointer, and the process has only just started, so nothing in it owns a descriptor.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}
