//! Waking a helper when one of its children exits.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The socket to which the signal handler writes a byte for each `SIGCHLD`.
static WRITER: AtomicI32 = AtomicI32::new(-1);

/// Whatever started the server may have left signals blocked, or `SIGCHLD` ignored, which would discard exit statuses.
#[allow(unsafe_code, reason = "no safe wrapper sets the signal mask")]
pub fn reset() {
    // SAFETY: no handler is set, and a set of signals is plain data.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
    }
}

pub struct ChildExits {
    reader: UnixStream,
    writer: UnixStream,
}

impl ChildExits {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self { reader, writer })
    }

    /// Call this once the child has been forked, so that it does not inherit the handler.
    #[allow(unsafe_code, reason = "no safe wrapper sets a signal handler")]
    pub fn watch(&self) {
        extern "C" fn notify(_signal: libc::c_int) {
            // SAFETY: `write` may be called in a handler, and the socket stays open for as long as there are children.
            unsafe { libc::write(WRITER.load(Ordering::Relaxed), [0_u8].as_ptr().cast(), 1) };
        }
        WRITER.store(self.writer.as_raw_fd(), Ordering::Relaxed);
        // SAFETY: the handler neither locks nor allocates.
        unsafe { libc::signal(libc::SIGCHLD, notify as *const () as libc::sighandler_t) };
        // The child may have exited already.
        notify(libc::SIGCHLD);
    }

    /// Returns if a child has exited since the last call, if `other` can be read, or after `timeout`.
    pub fn wait(&self, other: Option<BorrowedFd>, timeout: Duration) {
        let mut sources = [self.reader.as_fd(), other.unwrap_or(self.reader.as_fd())]
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        poll(&mut sources, Timespec::try_from(timeout).ok().as_ref()).ok();
        rustix::io::read(&self.reader, &mut [0; 256]).ok();
    }
}

impl Drop for ChildExits {
    /// The handler must not outlive its socket.
    fn drop(&mut self) {
        reset();
    }
}
