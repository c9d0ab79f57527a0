//! The server's side of a running command.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::sync::{oneshot, watch};

use super::Lease;
use super::wire::{self, Event, Request, Update};
use crate::sandbox::Policy;

/// How long [`Child::end`] waits after SIGKILL. Only a process that is stuck in the kernel takes longer.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// A command and all that it has started. Dropping it ends them, without waiting.
#[derive(Debug)]
pub struct Child {
    pub stdin: Option<pipe::Sender>,
    pub stdout: Option<pipe::Receiver>,
    pub stderr: Option<pipe::Receiver>,
    /// Closes when the tree is gone.
    progress: watch::Receiver<Progress>,
    helper: Weak<OwnedWriteHalf>,
    /// Dropping this ends the tree.
    keep_alive: Option<oneshot::Sender<()>>,
    grace: Duration,
}

#[derive(Debug, Default)]
struct Progress {
    started: bool,
    /// The first event that tells of an end. A command that is killed for its lease also exits, which says less.
    end: Option<Event>,
    all_exited: bool,
}

impl Child {
    pub(super) async fn start(
        socket: std::os::unix::net::UnixStream,
        mut request: Request,
        streams: [OwnedFd; 3],
        lease: Lease,
        policy: Option<Policy>,
    ) -> io::Result<Self> {
        wire::send_descriptors(&socket, &streams.each_ref().map(AsFd::as_fd))?;
        drop(streams);
        socket.set_nonblocking(true)?;
        let (reader, mut writer) = UnixStream::from_std(socket)?.into_split();
        request.deadline = lease.deadline();
        writer.write_all(&wire::line(&request)?).await?;
        let writer = Arc::new(writer);
        lease.send_deadlines_to(&writer);

        let (keep_alive, dropped) = oneshot::channel();
        let (sender, mut progress) = watch::channel(Progress::default());
        let helper = Arc::downgrade(&writer);
        tokio::spawn(async move {
            follow_helper(reader, writer, dropped, &sender).await;
            // The policy owns the sandbox's temporary folder.
            drop((sender, policy));
        });
        progress.wait_for(|progress| progress.started || progress.end.is_some()).await.ok();
        let (grace, keep_alive) = (request.stop_signals.iter().map(|&(_, grace)| grace).sum(), Some(keep_alive));
        let child = Self { stdin: None, stdout: None, stderr: None, progress, helper, keep_alive, grace };
        if !child.progress.borrow().started {
            child.status()?;
        }
        Ok(child)
    }

    pub(super) fn tell(&self, update: Update) {
        if let Some(helper) = self.helper.upgrade() {
            update.send(OwnedWriteHalf::as_ref(&helper));
        }
    }

    /// Whether the command's own process still runs.
    pub fn is_running(&self) -> bool {
        self.progress.borrow().end.is_none() && !self.is_gone()
    }

    /// Whether the whole tree has ended.
    pub fn is_gone(&self) -> bool {
        self.progress.has_changed().is_err()
    }

    /// Whether the whole tree has exited by itself, as opposed to being ended or losing its helper.
    pub fn has_finished(&self) -> bool {
        let progress = self.progress.borrow();
        progress.all_exited || matches!(progress.end, Some(Event::Exited { left_running: false, .. }))
    }

    /// Waits for the command's own process; what it started may live on. Cancel-safe.
    /// The error is [`io::ErrorKind::Interrupted`] if it was killed because its lease expired.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.progress.wait_for(|progress| progress.end.is_some()).await.ok();
        self.status()
    }

    /// Ends the whole tree, and waits for that.
    pub async fn end(&mut self) {
        self.keep_alive = None;
        tokio::time::timeout(self.grace + KILL_TIMEOUT, self.progress.wait_for(|_| false)).await.ok();
    }

    /// Writes `input` to the command, collects its outputs until it exits, and ends what it leaves running.
    /// More than `max_bytes` on either output is [`io::ErrorKind::FileTooLarge`].
    pub async fn output(&mut self, input: &[u8], max_bytes: usize) -> io::Result<Output> {
        let stdin = self.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command may exit without reading its input; its status tells whether that is a failure.
                stdin.write_all(input).await.ok();
            }
            Ok(())
        };
        let (stdout, stderr) = (collect(self.stdout.take(), max_bytes), collect(self.stderr.take(), max_bytes));
        let finish = async {
            let status = self.wait().await;
            self.end().await;
            status
        };
        let (status, stdout, stderr, ()) = tokio::try_join!(finish, stdout, stderr, feed)?;
        Ok(Output { status, stdout, stderr })
    }

    /// What [`Self::wait`] gives, once the command is no longer running.
    pub fn status(&self) -> io::Result<ExitStatus> {
        match &self.progress.borrow().end {
            Some(Event::Exited { status, .. }) => Ok(ExitStatus::from_raw(*status)),
            Some(Event::LeaseExpired) => Err(io::Error::new(io::ErrorKind::Interrupted, "the server's lease expired")),
            Some(Event::Failed { errno: Some(errno), .. }) => Err(io::Error::from_raw_os_error(*errno)),
            Some(Event::Failed { message, .. }) => Err(io::Error::other(message.clone())),
            Some(Event::Started | Event::AllExited) | None => {
                Err(io::Error::other("the command's helper process died"))
            }
        }
    }
}

/// Passes the helper's events on, until it closes the socket.
async fn follow_helper(
    reader: OwnedReadHalf,
    writer: Arc<OwnedWriteHalf>,
    dropped: oneshot::Receiver<()>,
    progress: &watch::Sender<Progress>,
) {
    let listen = async {
        let mut lines = BufReader::with_capacity(256, reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            progress.send_modify(|progress| match serde_json::from_str(&line) {
                Ok(Event::Started) => progress.started = true,
                Ok(Event::AllExited) => progress.all_exited = true,
                event => progress.end = progress.end.take().or(event.ok()),
            });
        }
    };
    let end_when_dropped = async {
        dropped.await.ok();
        // This shuts the socket down for writing, which tells the helper to end the tree.
        drop(writer);
        std::future::pending().await
    };
    tokio::select! { () = listen => {}, () = end_when_dropped => {} }
}

async fn collect(pipe: Option<pipe::Receiver>, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > max_bytes {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("the output is over {max_bytes} bytes")));
    }
    Ok(bytes)
}
