//! The output of a job, which is recorded while nobody asks for it.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use super::recording::Recording;

pub const READ_BYTES: usize = 64 * 1024;
/// It slows a job that prints without end.
const PAUSE: Duration = Duration::from_millis(20);

pub struct JobOutput {
    shared: Arc<Shared>,
    _follower: AbortOnDropHandle<()>,
}

struct Shared {
    pipe: pipe::Receiver,
    /// The pipe is read under this lock, so that two readers keep its order.
    recording: Mutex<Recording>,
}

impl JobOutput {
    pub fn follow(pipe: pipe::Receiver, recording: Recording) -> Self {
        let shared = Arc::new(Shared { pipe, recording: Mutex::new(recording) });
        let follower = shared.clone();
        let follow = async move {
            while follower.pipe.readable().await.is_ok() && follower.read() {
                tokio::time::sleep(PAUSE).await;
            }
        };
        Self { shared, _follower: AbortOnDropHandle::new(tokio::spawn(follow)) }
    }

    /// With all that the job has written until now.
    pub fn current(&self) -> MutexGuard<'_, Recording> {
        let mut recording = self.shared.recording();
        let (bytes, is_open) = what_is_there(&self.shared.pipe);
        recording.push_of_job(&bytes);
        if !is_open {
            recording.flush();
        }
        recording
    }
}

impl Shared {
    /// False at the end of the pipe.
    fn read(&self) -> bool {
        let (mut recording, mut buffer) = (self.recording(), Vec::with_capacity(READ_BYTES));
        match self.pipe.try_read_buf(&mut buffer) {
            Ok(1..) => recording.push_of_job(&buffer),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => {
                recording.flush();
                return false;
            }
        }
        true
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads no more than is waiting, so that no writer can keep it going. Also tells whether one still holds the pipe.
pub fn what_is_there(pipe: &pipe::Receiver) -> (Vec<u8>, bool) {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(pipe).map_or(READ_BYTES, |waiting| waiting as usize)];
    let length = rustix::io::read(pipe, &mut bytes).unwrap_or(0);
    bytes.truncate(length);
    let mut next = [0];
    let probe = rustix::io::read(pipe, &mut next);
    bytes.extend(&next[..probe.unwrap_or(0)]);
    (bytes, probe != Ok(0))
}
