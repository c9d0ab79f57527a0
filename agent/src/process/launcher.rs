//! One sandbox for several commands, so that a later one can signal what an earlier one left running.
//!
//! Landlock lets a process signal only within its own sandbox, and a sandbox is entered only by inheritance. So a
//! launcher sits inside one, under a helper like any command, and starts further helpers there.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::wire::{self, Role};
use super::{Child, Command, Lease, Stdio};
use crate::sandbox::Policy;

/// Dropping it ends every command that was started through it.
pub struct Launcher {
    socket: UnixStream,
    child: Child,
}

impl Launcher {
    pub async fn start(policy: &Policy, lease: &Lease) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let command = Command::new(wire::this_program()?).arg(Role::Launcher.argument());
        let child =
            command.stdin(Stdio::File(OwnedFd::from(theirs).into())).sandbox(policy).lease(lease).spawn().await?;
        Ok(Self { socket, child })
    }

    pub fn is_running(&self) -> bool {
        self.child.is_running()
    }

    /// Ends every command that was started through it, and waits for that.
    pub async fn end(mut self) {
        self.child.end().await;
    }

    pub(super) fn start_helper(&self, socket: OwnedFd) -> io::Result<()> {
        wire::send_descriptors(&self.socket, &[socket.as_fd()])
    }
}

pub(super) fn serve() -> io::Result<()> {
    let mut helpers: Vec<std::process::Child> = Vec::new();
    loop {
        let [socket] = wire::receive_descriptors(io::stdin())?;
        helpers.retain_mut(|helper| matches!(helper.try_wait(), Ok(None)));
        helpers.push(wire::helper_command(socket)?.spawn()?);
    }
}
