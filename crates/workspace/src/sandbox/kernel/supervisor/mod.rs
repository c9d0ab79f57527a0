//! The supervisor, which decides a command's system calls where Landlock cannot, and carries out those that it allows.
//!
//! A command can change the memory that a call points to at any moment. So the supervisor reads it once, and acts on its
//! own copy. It passes a call on to the kernel only where no other arguments could gain the command anything.

mod call;
mod caller;
mod drafts;
mod entries;
mod listeners;
mod metadata;
mod neighbours;
mod open;
mod places;
mod sockets;
mod syscalls;
mod tcp_table;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use call::Call;
use caller::Caller;
use drafts::Draft;
pub use listeners::Listeners;
use neighbours::IpcObjects;
use rustix::fs::Mode;
use rustix::io::Errno;
pub use syscalls::Listener;
use syscalls::{Answer, Reply};

use super::plan::Plan;
use crate::sandbox::Notes;
use crate::sandbox::git::Guard;

const MAX_THREADS: usize = 4;
/// How many calls may wait for something, such as the other end of a pipe or a slow host.
const MAX_WAITING: usize = 512;

pub struct Supervisor {
    plan: Plan,
    listener: Listener,
    notes: Notes,
    /// It is held from a decision to its end, so that nothing moves in between.
    guard: Mutex<Guard>,
    drafts: Mutex<Vec<Draft>>,
    listeners: Mutex<Listeners>,
    proxy_port: Option<u16>,
    ipc_objects: Mutex<IpcObjects>,
    waiting: AtomicUsize,
}

impl Supervisor {
    /// It serves on threads of its own until the process exits.
    pub fn start(
        plan: Plan,
        listener: Listener,
        listeners: Listeners,
        proxy_port: Option<u16>,
        notes: Notes,
    ) -> io::Result<()> {
        // Each caller's own applies.
        rustix::process::umask(Mode::empty());
        let supervisor: &'static Self = Box::leak(Box::new(Self {
            guard: Mutex::new(Guard::new(&plan.confinement)),
            listeners: Mutex::new(listeners),
            drafts: Mutex::default(),
            ipc_objects: Mutex::default(),
            waiting: AtomicUsize::new(0),
            plan,
            listener,
            notes,
            proxy_port,
        }));
        let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        (0..threads).try_for_each(|_| thread::Builder::new().spawn(|| supervisor.serve()).map(drop))
    }

    fn serve(&'static self) {
        while let Some(notification) = self.listener.next_call() {
            self.finish_drafts();
            let caller = Caller { thread: notification.pid, call: notification.id };
            let call = call::decode(notification.data.nr.into(), notification.data.args);
            self.listener.answer(caller.call, call.ok_or(Errno::NOSYS).and_then(|call| self.decide(caller, call)));
        }
    }

    fn decide(&'static self, caller: Caller, call: Call) -> Answer {
        match call {
            Call::Open { path, flags, mode } => self.open(caller, path, flags, mode),
            Call::Truncate { path, length } => self.truncate(caller, path, length),
            Call::Make { path, new } => self.make(caller, path, new),
            Call::Remove { path, is_folder } => self.remove(caller, path, is_folder),
            Call::Rename { from, to, flags } => self.rename(caller, from, to, flags),
            Call::Link { from, to, follows } => self.link(caller, from, to, follows),
            Call::SetMetadata { of, change } => self.set_metadata(caller, of, change),
            Call::Socket { family, kind, protocol } => sockets::loopback_socket(family, kind, protocol),
            Call::Bind { socket, address, length } => self.bind(caller, socket, address, length),
            Call::Listen { socket } => self.listen(caller, socket),
            Call::Connect { socket, address, length } => self.connect(caller, socket, address, length),
            Call::OnProcess { id } => neighbours::act_on_process(id),
            Call::GetIpcObject { call, arguments, flags } => {
                lock(&self.ipc_objects).get(caller, call, arguments, flags)
            }
            Call::UseIpcObject { made_by, id } => lock(&self.ipc_objects).allow_use(made_by, id),
        }
    }

    /// Answers from a new thread, so that other calls go on while this one waits.
    fn in_background(&'static self, caller: Caller, work: impl FnOnce() -> Answer + Send + 'static) -> Answer {
        let serve = move || {
            self.listener.answer(caller.call, work());
            self.waiting.fetch_sub(1, Ordering::Relaxed);
        };
        if self.waiting.fetch_add(1, Ordering::Relaxed) < MAX_WAITING && thread::Builder::new().spawn(serve).is_ok() {
            return Ok(Reply::Later);
        }
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        Err(Errno::AGAIN)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
