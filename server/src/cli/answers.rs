//! Where the answer to a request for approval comes from: the terminal, or a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use api::Approve;
use console::Style;
use rustix::fs::{FileType, fstat, tell};
use rustix::net::{RecvFlags, recv};
use rustix::stdio::stdin;
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::oneshot;

use super::terminal::{note, say};

const PIPE_POLL: Duration = Duration::from_millis(100);
/// More than any answer has.
const MAX_LINE_BYTES: usize = 16;

/// Somebody who sees stderr and can type, even when stdin is a pipe.
pub struct Person {
    keyboard: Arc<File>,
}

impl Person {
    pub fn present() -> Option<Self> {
        let keyboard = File::open("/dev/tty").ok().filter(|_| std::io::stderr().is_terminal())?;
        Some(Self { keyboard: keyboard.into() })
    }

    /// What was typed before a request could be seen does not answer it. False if the terminal is gone.
    pub fn start_afresh(&self) -> bool {
        tcflush(&self.keyboard, QueueSelector::IFlush).is_ok()
    }

    /// `None` at the end of input.
    pub async fn answer(&self, question: &str) -> Option<String> {
        say(Style::new().bold(), question);
        let (keyboard, (sender, line)) = (self.keyboard.clone(), oneshot::channel());
        // The runtime would wait for a blocking task of its own at exit, and a read cannot be cancelled.
        std::thread::spawn(move || sender.send(BufReader::new(&*keyboard).lines().map_while(Result::ok).next()));
        line.await.ok()?
    }
}

/// Answers on stdin, one a line, as from `yes`. A line that is no plain answer shows stdin to be meant for something
/// else, and all of it is left unread.
pub struct Pipe {
    has_answers: bool,
}

impl Pipe {
    pub fn new() -> Self {
        Self { has_answers: !std::io::stdin().is_terminal() }
    }

    /// The next answer, if it has come.
    pub fn answer(&mut self) -> Option<String> {
        let line = self.has_answers.then(line_at_hand)??;
        self.has_answers = plain_verdict(&line).is_some();
        if !self.has_answers {
            return None;
        }
        rustix::io::read(stdin(), &mut vec![0; line.len()]).ok()?;
        note(&format!("Answered on stdin: {}", line.trim()));
        Some(line)
    }

    pub async fn wait(&mut self) -> String {
        while self.has_answers {
            match self.answer() {
                Some(answer) => return answer,
                None => tokio::time::sleep(PIPE_POLL).await,
            }
        }
        std::future::pending().await
    }
}

/// Leaves the line where it is, since it may be the next program's, as in a `while read` loop.
fn line_at_hand() -> Option<String> {
    let mut bytes = [0; MAX_LINE_BYTES];
    let length = peek(&mut bytes).ok()?;
    let line = bytes[..length].split_inclusive(|byte| *byte == b'\n').next()?;
    Some(String::from_utf8_lossy(line).into())
}

fn peek(bytes: &mut [u8]) -> rustix::io::Result<usize> {
    match FileType::from_raw_mode(fstat(stdin())?.st_mode) {
        FileType::Socket => Ok(recv(stdin(), bytes, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0),
        #[cfg(target_os = "linux")]
        FileType::Fifo => {
            let (copy, into_copy) = rustix::pipe::pipe()?;
            let length = rustix::pipe::tee(stdin(), into_copy, bytes.len(), rustix::pipe::SpliceFlags::NONBLOCK)?;
            rustix::io::read(copy, &mut bytes[..length])
        }
        _ => rustix::io::pread(stdin(), bytes, tell(stdin())?),
    }
}

/// Anything but a plain answer refuses the call, and is the reason. `prefix` is the one that the call offers.
pub fn verdict(answer: &str, prefix: Option<String>) -> Approve {
    if prefix.is_some() && answer.trim().eq_ignore_ascii_case("p") {
        return Approve { allow: true, remember_prefix: prefix, ..Approve::default() };
    }
    let reason = Some(answer.trim().to_owned()).filter(|reason| !reason.is_empty());
    plain_verdict(answer).unwrap_or(Approve { reason, ..Approve::default() })
}

fn plain_verdict(answer: &str) -> Option<Approve> {
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(Approve { allow: true, ..Approve::default() }),
        "a" | "always" => Some(Approve { allow: true, remember: Some(true), ..Approve::default() }),
        "n" | "no" => Some(Approve::default()),
        _ => None,
    }
}
