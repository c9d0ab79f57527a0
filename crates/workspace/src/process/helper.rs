//! The helper process: it starts one task, reaps its tree, and ends the tree when the server no longer wants it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::Pid;

use super::limits;
use super::tree::{Reaper, Tree, demote_group, fork, kill_group};
use super::wire::{self, Deadline, Event, Program, Request, Task, Update};
use crate::resources::{Cgroup, Watcher};
use crate::sandbox::{Confinement, Notes};

/// What the calling process does once [`serve`] has returned.
pub enum Continuation {
    Exit,
    /// Its command has exited by itself and left nothing behind, so it may take another.
    Idle,
    /// It is not the helper but the helper's child, which is to carry out [`Task::ServeForks`].
    ServeForks(Option<Box<Confinement>>, [OwnedFd; 3]),
}

/// Carries out the request that comes on `socket`, and returns when its whole tree is gone.
pub fn serve(socket: &UnixStream) -> io::Result<Continuation> {
    let reaper = Reaper::new()?;
    let streams: [OwnedFd; 3] = wire::receive_exactly(socket)?;
    let (request, mut server) = Connection::accept(socket)?;
    if !server.wants_tree() {
        send(socket, &Event::LeaseExpired);
        return Ok(Continuation::Exit);
    }
    let (mut cgroup, mut limits) = (None, None);
    let started = match request.task {
        Task::Run(program) => spawn(&program, streams),
        Task::ServeForks(confinement) => {
            cgroup = confinement.as_ref().and_then(|confinement| Cgroup::create(&confinement.limits));
            let Some(started) = fork_for(confinement.as_deref(), cgroup.as_ref()).transpose() else {
                return Ok(Continuation::ServeForks(confinement, streams));
            };
            let [socket, ready, notes] = streams;
            drop((socket, ready));
            limits = confinement.map(|confinement| confinement.limits).zip(Notes::new(notes).ok());
            started
        }
    };
    let continuation = match started {
        Ok(root) => {
            send(socket, &Event::Started);
            let on_exit = |status, left_running| send(socket, &Event::Exited { status, left_running });
            let watcher = limits.and_then(|(limits, notes)| Some((Watcher::new(limits, cgroup.clone())?, notes)));
            supervise(reaper.tree(root, &on_exit), server, watcher, &request.stop_signals)
        }
        Err(error) => {
            send(socket, &Event::Failed { errno: error.raw_os_error(), message: error.to_string() });
            Continuation::Exit
        }
    };
    if let Some(cgroup) = cgroup {
        cgroup.remove();
    }
    Ok(continuation)
}

fn spawn(program: &Program, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    // Given a bare name and a new `PATH`, the standard library forks. With a path, it has no memory to copy.
    let mut command = Command::new(find(program).as_deref().map_or(&*program.path, Path::as_os_str));
    command
        .arg0(&program.path)
        .args(&program.args)
        .env_clear()
        .envs(program.env.iter().map(|(name, value)| (name, value)));
    command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    if let Some(cwd) = &program.cwd {
        command.current_dir(cwd);
    }
    if let Some((uid, gid)) = program.user {
        command.uid(uid).gid(gid);
    }
    if program.open_files.is_some() {
        limits::set(program.open_files);
    }
    command.spawn().map(|child| Pid::from_child(&child))
}

/// A relative path, in its name or in `PATH`, has a meaning only once the command is in its folder.
fn find(program: &Program) -> Option<PathBuf> {
    let (_, folders) = program.env.iter().rfind(|(name, _)| name == "PATH")?;
    let is_bare = !program.path.as_encoded_bytes().contains(&b'/');
    let is_settled = is_bare && std::env::split_paths(folders).all(|folder| folder.is_absolute());
    is_settled.then(|| which::which_in(&program.path, Some(folders), "/").ok())?
}

/// Like [`fork`], for a child that is to make the sandbox. The helper stays outside, where no command can signal it.
fn fork_for(confinement: Option<&Confinement>, cgroup: Option<&Cgroup>) -> io::Result<Option<Pid>> {
    confinement.map_or(Ok(()), Confinement::before_fork)?;
    let child = fork()?;
    if child.is_none()
        && (cgroup.map_or(Ok(()), Cgroup::enter).is_err() || rustix::process::setpgid(None, None).is_err())
    {
        std::process::exit(1);
    }
    Ok(child)
}

/// Waits for the whole tree to exit, or ends it once the server no longer wants it.
fn supervise(
    mut tree: Tree,
    mut server: Connection,
    mut watcher: Option<(Watcher, Notes)>,
    stop_signals: &[(i32, Duration)],
) -> Continuation {
    let socket = *server.reader.get_ref();
    while server.wants_tree() {
        // The kernel lets a long timeout run a little over, so this waits for half of what is left at a time.
        let timeout = (server.deadline.remaining() / 2).clamp(Duration::from_millis(1), Duration::from_secs(3600));
        let next_look =
            watcher.as_mut().map_or(Duration::MAX, |(watcher, notes)| enforce_limits(watcher, notes, &mut server));
        if tree.wait(Some(socket.as_fd()), timeout.min(next_look)).is_gone() {
            if tree.has_exited_cleanly() {
                return Continuation::Idle;
            }
            send(socket, &Event::AllExited);
            return Continuation::Exit;
        }
    }
    if server.deadline.remaining().is_zero() {
        send(socket, &Event::LeaseExpired);
    }
    tree.end(stop_signals);
    Continuation::Exit
}

/// Returns the time until it is to be called again.
fn enforce_limits(watcher: &mut Watcher, notes: &Notes, server: &mut Connection) -> Duration {
    server.commands.drain(..).for_each(|after| watcher.expect(after));
    let verdict = watcher.look_if_due();
    if let Some(note) = verdict.note {
        notes.report(note);
    }
    verdict.kill.into_iter().for_each(kill_group);
    verdict.demote.into_iter().for_each(demote_group);
    watcher.time_to_next_look()
}

/// A failure is ignored: if the helper exited on it, the tree would run on unsupervised.
fn send(mut socket: &UnixStream, event: &Event) {
    if let Ok(line) = wire::line(event) {
        socket.write_all(&line).ok();
    }
}

/// What the server sends to this helper.
struct Connection<'a> {
    reader: BufReader<&'a UnixStream>,
    deadline: Deadline,
    /// Each [`Update::Command`] that the watcher has yet to hear of.
    commands: Vec<i32>,
}

impl<'a> Connection<'a> {
    fn accept(socket: &'a UnixStream) -> io::Result<(Request, Self)> {
        let (mut reader, mut line) = (BufReader::new(socket), Vec::new());
        reader.read_until(b'\n', &mut line)?;
        let request: Request = serde_json::from_slice(&line)?;
        socket.set_nonblocking(true)?;
        let connection = Self { reader, deadline: request.deadline, commands: Vec::new() };
        Ok((request, connection))
    }

    /// Whether the socket is still open, and the lease is valid after all the renewals that have come.
    fn wants_tree(&mut self) -> bool {
        let mut bytes = [0; Update::BYTES];
        loop {
            match self.reader.read_exact(&mut bytes).map(|()| Update::decode(bytes)) {
                Ok(Update::Deadline(deadline)) => self.deadline = deadline,
                Ok(Update::Command { after }) => self.commands.push(after),
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock && !self.deadline.remaining().is_zero(),
            }
        }
    }
}
