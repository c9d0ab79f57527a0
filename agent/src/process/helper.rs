//! The helper process: it starts one command, reaps its tree, and ends it when the server lets go.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};

use super::limits;
use super::tree::Tree;
use super::wire::{self, Deadline, Order, Report};
use crate::sandbox::Confinement;

pub fn serve(socket: UnixStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    withhold_inherited_descriptors();
    // Without a terminal, a command cannot prompt, and the user's Ctrl-C does not reach it.
    rustix::process::setsid()?;
    Tree::adopt_orphans()?;
    let streams = wire::receive_descriptors(&socket)?;
    let mut reader = BufReader::new(&socket);
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let order: Order = serde_json::from_slice(&line)?;
    let mut leash = Leash { reader, deadline: order.deadline };

    let started = prepare(&order, streams).and_then(|mut command| leash.holds().then(|| command.spawn()).transpose());
    let command = match started {
        Ok(Some(command)) => command,
        Ok(None) => return report(&socket, &Report::Expired),
        Err(error) => {
            return report(&socket, &Report::Failed { errno: error.raw_os_error(), message: error.to_string() });
        }
    };
    // From here on a failure to report is no reason to leave: the tree would run on unwatched.
    report(&socket, &Report::Started { pid: command.id() }).ok();
    let tree = Tree::new(Pid::from_child(&command));
    std::thread::scope(|scope| {
        let watcher = std::thread::Builder::new().spawn_scoped(scope, || {
            while leash.holds() && leash.renew(leash.deadline.remaining()) {}
            if leash.deadline.remaining().is_zero() {
                report(&socket, &Report::Expired).ok();
            }
            tree.end(&order.warnings)
        });
        if watcher.is_err() {
            tree.kill();
        }
        reap(&tree, &socket);
        std::process::exit(0)
    })
}

/// A file that the server's own parent left open would be a way past the sandbox.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no safe wrapper has close_range")]
fn withhold_inherited_descriptors() {
    // SAFETY: the call takes no pointer, and only marks descriptors to be closed on exec.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
}

fn prepare(order: &Order, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Command> {
    let mut command = Command::new(&order.program);
    command.args(&order.args).env_clear().envs(order.env.iter().map(|(name, value)| (name, value)));
    command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    if let Some(cwd) = &order.cwd {
        command.current_dir(cwd);
    }
    if let Some((uid, gid)) = order.user {
        command.uid(uid).gid(gid);
    }
    if let Some(confinement) = &order.confinement {
        confine(&mut command, confinement)?;
    }
    if order.open_files.is_some() {
        limits::set(order.open_files);
    }
    Ok(command)
}

/// Only the command enters the sandbox. The helper stays outside, where the command cannot signal or trace it.
#[allow(unsafe_code, reason = "nothing else runs code between fork and exec")]
fn confine(command: &mut Command, confinement: &Confinement) -> io::Result<()> {
    let enter = confinement.prepare()?;
    // SAFETY: the helper has one thread when it forks, so the child may do whatever the parent could.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// Returns when no process of the tree is left.
fn reap(tree: &Tree, socket: &UnixStream) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if tree.note_reaped(pid) => {
                report(socket, &Report::Exited { status: status.as_raw() }).ok();
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return tree.wait_for_strays(),
        }
    }
}

fn report(mut socket: &UnixStream, report: &Report) -> io::Result<()> {
    let mut line = serde_json::to_vec(report)?;
    line.push(b'\n');
    socket.write_all(&line)
}

/// The server's hold on the command.
struct Leash<'a> {
    reader: BufReader<&'a UnixStream>,
    deadline: Deadline,
}

impl Leash<'_> {
    /// Whether the lease is valid, counting renewals that have been sent and not yet read.
    fn holds(&mut self) -> bool {
        while self.deadline.remaining().is_zero() {
            let before = self.deadline.0;
            if !self.renew(Duration::ZERO) || (self.deadline.0 == before && self.reader.buffer().is_empty()) {
                return false;
            }
        }
        true
    }

    /// Waits up to `patience` for a new deadline. False when the server has let go.
    fn renew(&mut self, patience: Duration) -> bool {
        // The kernel rounds a long socket timeout up by as much as an eighth, so the last stretch is waited for anew.
        let timeout = (patience / 2).clamp(Duration::from_millis(1), Duration::from_secs(3600));
        let mut bytes = [0; size_of::<u64>()];
        let read =
            self.reader.get_ref().set_read_timeout(Some(timeout)).and_then(|()| self.reader.read_exact(&mut bytes));
        match read {
            Ok(()) => self.deadline = Deadline(u64::from_ne_bytes(bytes)),
            Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
        }
        true
    }
}
