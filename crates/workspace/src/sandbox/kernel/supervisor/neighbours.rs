//! Keeping commands from the user's other processes and from their shared memory, where no namespace does.

use std::collections::HashSet;

use libc::{c_int, c_long, pid_t};
use rustix::io::Errno;

use super::caller::{self, Caller};
use super::syscalls::{self, Answer, Reply};
use crate::procfs;

/// The id is an argument by value, so the command cannot change it after this decision.
pub fn act_on_process(id: pid_t) -> Answer {
    let is_allowed = match id {
        0 => true,
        // To `kill`, this means every process.
        -1 => false,
        1.. => caller::is_inside(id.unsigned_abs()) || procfs::group_of(id).is_none(),
        // A group lies within one session, and the sandbox has sessions of its own.
        _ => members(id.wrapping_neg()).next().is_none_or(caller::is_inside),
    };
    if is_allowed { Ok(Reply::Continue) } else { Err(Errno::PERM) }
}

fn members(group: pid_t) -> impl Iterator<Item = u32> {
    procfs::processes().filter(move |&id| procfs::group_of(id) == Some(group)).map(pid_t::unsigned_abs)
}

/// The System V segments, semaphores and queues that this sandbox has made, each with the call that makes its kind.
#[derive(Default)]
pub struct IpcObjects(HashSet<(c_long, i64)>);

impl IpcObjects {
    pub fn get(&mut self, caller: Caller, call: c_long, arguments: [u64; 3], flags: usize) -> Answer {
        let is_private = arguments[0] as c_int == libc::IPC_PRIVATE;
        if !is_private && arguments[flags] as c_int & libc::IPC_CREAT == 0 {
            return Ok(Reply::Continue);
        }
        let mut only_if_new = arguments;
        only_if_new[flags] |= libc::IPC_EXCL as u64;
        match caller.credentials()?.act(|| syscalls::get_ipc_object(call, only_if_new)) {
            // The command may learn the id of another's object, but cannot use it.
            Err(Errno::EXIST) => Ok(Reply::Continue),
            made => {
                self.0.insert((call, made?));
                made.map(Reply::Return)
            }
        }
    }

    pub fn allow_use(&self, made_by: c_long, id: c_int) -> Answer {
        if self.0.contains(&(made_by, id.into())) { Ok(Reply::Continue) } else { Err(Errno::ACCESS) }
    }
}
