//! The kernel's interfaces for acting in another process's place, above all seccomp's user notification.

#![allow(unsafe_code, reason = "no safe wrapper has these")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::sandbox::kernel::bpf;

/// The kernel then wakes the supervisor on the caller's own core, which makes a round trip several times quicker.
const SYNC_WAKE_UP: usize = 1;

pub type Answer = Result<Reply, Errno>;

pub enum Reply {
    /// The kernel carries the call out, and reads its arguments anew.
    Continue,
    Return(i64),
    /// The call returns a new descriptor for this file.
    File {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// Another thread will answer.
    Later,
}

pub const DONE: Reply = Reply::Return(0);

pub struct Listener(OwnedFd);

impl Listener {
    /// Puts the calling process under `filter`. Once the supervisor has a call, only a fatal signal interrupts it, so none
    /// is carried out twice.
    pub fn install(filter: &[libc::sock_filter]) -> io::Result<OwnedFd> {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let listener = bpf::install(filter, flags).map_err(|error| {
            io::Error::other(format!(
                "the sandbox needs seccomp's user notification, which is filtered out here, or used by a sandbox around the \
                 server: {error}"
            ))
        })?;
        // SAFETY: the call has just made this descriptor.
        Ok(unsafe { OwnedFd::from_raw_fd(listener) })
    }

    pub fn new(listener: OwnedFd) -> Self {
        let listener = Self(listener);
        // SAFETY: the request takes a number. Before Linux 6.6 it fails, and calls are only slower.
        unsafe {
            listener.request::<()>(libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, std::ptr::without_provenance_mut(SYNC_WAKE_UP))
        }
        .ok();
        listener
    }

    /// Waits for a call, for as long as any process is under the filter.
    pub fn next_call(&self) -> Option<libc::seccomp_notif> {
        loop {
            if let Ok(call) = self.receive() {
                return Some(call);
            }
            let mut state = [PollFd::new(&self.0, PollFlags::empty())];
            if poll(&mut state, Some(&Timespec::default())).is_ok() && state[0].revents().contains(PollFlags::HUP) {
                return None;
            }
        }
    }

    /// It fails if the caller has been interrupted meanwhile, and at once if no process is left.
    fn receive(&self) -> Result<libc::seccomp_notif, Errno> {
        // SAFETY: the struct is plain data, which the kernel wants zeroed, and is the one that the request fills.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call).map(|_| call)
        }
    }

    /// A failure means that the caller is dead.
    pub fn answer(&self, id: u64, answer: Answer) {
        let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Reply::Later) => return,
            Ok(Reply::File { file, closes_on_exec }) => {
                let given = self.give(id, file.as_fd(), None, closes_on_exec);
                // A program cannot be started while anyone has it open for writing.
                drop(file);
                return self.answer(id, given.map(|number| Reply::Return(number.into())));
            }
            Ok(Reply::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Reply::Return(value)) => response.val = value,
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        // SAFETY: the struct is the one that the request reads.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) }.ok();
    }

    /// Whether the call `id` still waits for its answer.
    pub fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: the request reads an id.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw mut id) }.is_ok()
    }

    /// Gives the waiting caller a descriptor for `file`, which replaces the one at `number`, if that is named.
    pub fn give(&self, id: u64, file: BorrowedFd, number: Option<RawFd>, closes_on_exec: bool) -> Result<RawFd, Errno> {
        let mut addition = libc::seccomp_notif_addfd {
            id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: number.unwrap_or(0).cast_unsigned(),
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        // SAFETY: the struct is the one that the request reads.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw mut addition) }
    }

    /// # Safety
    /// `argument` must be what `request` takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: *mut T) -> Result<i32, Errno> {
        // SAFETY: the caller vouches for the argument.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) }.into()).map(|value| value as i32)
    }
}

/// Fills `buffer` from the memory of the thread `id`, as far as that is mapped. Returns how far that is.
pub fn read_memory(id: u32, address: u64, buffer: &mut [u8]) -> Result<usize, Errno> {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: only `buffer` is written, within its length.
    let read = unsafe { libc::process_vm_readv(id.cast_signed(), &raw const ours, 1, &raw const theirs, 1, 0) };
    checked(read as i64).map(|length| length as usize)
}

/// Makes the calling thread act on files as this user and group, and with the rights that the user has.
pub fn act_as(user: u32, group: u32) {
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::setfsgid(group);
        libc::setfsuid(user);
    }
}

/// Makes `shmget`, `semget` or `msgget`, and no other call.
pub fn get_ipc_object(call: libc::c_long, [first, second, third]: [u64; 3]) -> Result<i64, Errno> {
    assert!([libc::SYS_shmget, libc::SYS_semget, libc::SYS_msgget].contains(&call));
    // SAFETY: none of the three takes a pointer.
    checked(unsafe { libc::syscall(call, first, second, third) })
}

fn checked(result: i64) -> Result<i64, Errno> {
    if result == -1 { Err(errno(io::Error::last_os_error())) } else { Ok(result) }
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
