//! The `bash` tool.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use journal::args::Args;
use journal::hosts::HostPattern;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::job_output::{JobOutput, READ_BYTES, what_is_there};
use super::jobs::{Jobs, Origin};
use super::output::with_note;
use super::recording::Recording;
use super::{Result, notes};
use crate::process::{Child, Command, Stdio};

const DEFAULT_TIMEOUT_S: f64 = 600.0;
const MAX_LIVE_BYTES: usize = 1 << 20;
/// With so many of its jobs running, `run_in_background` starts no more.
const MAX_JOBS: usize = 16;
/// Prints the id by which other commands know its process group, and then becomes the shell for the script in `$0`.
const ANNOUNCE: &str = r#"echo $$; exec bash -c "$0""#;
const START_GRACE: Duration = Duration::from_secs(3);
const NO_ANSWER: &str = "The process that runs commands did not answer, so it is unknown whether this one started.";

enum End {
    Exited(ExitStatus),
    TimedOut(f64),
    Cancelled,
    Lost(io::Error),
}

/// What the command leaves running is added to `jobs`.
pub async fn run(
    context: &Arc<Context>,
    jobs: &Jobs,
    args: Args<'_>,
    hosts: &[HostPattern],
    cancel: &CancellationToken,
    on_output: &(dyn Fn(&str) + Sync),
) -> Result<String> {
    let (script, timeout) = (args.text("command")?, args.number("timeout")?.filter(|&seconds| seconds > 0.0));
    if script.contains('\0') {
        return Err(r"A command cannot hold a NUL character. Use printf '\0'.".to_owned());
    }
    if args.flag("run_in_background")? {
        let started = Box::pin(start_job(context, jobs, script, hosts, cancel)).await?;
        return Ok(if timeout.is_some() { with_note(started, "`timeout` does not apply to a job.") } else { started });
    }
    let seconds = timeout.unwrap_or(DEFAULT_TIMEOUT_S);
    let limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let mut child = start(context, Command::new("bash").args(["-c", script]), limit, cancel).await?;
    let mut pipe = child.stdout.take().expect("standard output is piped");
    let (mut recording, mut live) = (Recording::new(context), Live { on_output, bytes: 0 });
    let end = tokio::select! {
        biased;
        status = child.wait() => status.map_or_else(End::Lost, End::Exited),
        () = cancel.cancelled() => End::Cancelled,
        () = tokio::time::sleep(limit) => End::TimedOut(seconds),
        never = follow(&mut pipe, |bytes| live.show(&recording.push(bytes))) => match never {},
    };
    let has_exited = matches!(end, End::Exited(_));
    if !has_exited {
        context.sandbox.kill(&mut child).await;
    }
    let (rest, still_open) = what_is_there(&pipe);
    live.show(&(recording.push(&rest) + &recording.flush()));
    if has_exited && !child.has_finished() {
        jobs.add(script, child, JobOutput::follow(pipe, Recording::new(context)), Origin::LeftOver);
    }
    match describe(recording.take(still_open), end) {
        Ok(text) => Ok(notes::append(context, text, false).await),
        Err(text) => Err(notes::append(context, text, true).await),
    }
}

/// Its result has all that an agent without the `job` tool needs to follow the job and to stop it.
async fn start_job(
    context: &Arc<Context>,
    jobs: &Jobs,
    script: &str,
    hosts: &[HostPattern],
    cancel: &CancellationToken,
) -> Result<String> {
    if jobs.count_requested() >= MAX_JOBS {
        return Err(format!("{MAX_JOBS} jobs are running, which is the limit. Stop one first."));
    }
    let command = Command::new("sh").args(["-c", ANNOUNCE, script]);
    let mut child = start(context, command, Duration::from_secs_f64(DEFAULT_TIMEOUT_S), cancel).await?;
    let (mut pipe, mut line) = (child.stdout.take().expect("standard output is piped"), Vec::new());
    // One byte at a time, since all that follows the line is the job's.
    let announcement = async {
        while let Ok(digit @ b'0'..=b'9') = pipe.read_u8().await {
            line.push(digit);
        }
    };
    tokio::time::timeout(START_GRACE, announcement).await.ok();
    let mut recording = Recording::new(context);
    let log = recording.save().whereabouts();
    let origin = Origin::Requested { hosts: hosts.to_vec(), is_end_told: false };
    let id = jobs.add(script, child, JobOutput::follow(pipe, recording), origin);
    let stop = match String::from_utf8_lossy(&line) {
        group if group.is_empty() => String::new(),
        group => format!(" `kill -- -{group}` stops it."),
    };
    Ok(format!("Started job {id} in the background. {log} If it ends while you work, you will be told.{stop}"))
}

async fn start(context: &Context, command: Command, limit: Duration, cancel: &CancellationToken) -> Result<Child> {
    let command = command.stdout(Stdio::Piped).merge_stderr();
    tokio::select! {
        biased;
        started = context.spawn(command) => return started.map_err(|error| not_started(context, &error)),
        () = overdue(limit, cancel) => {}
    }
    context.sandbox.end().await;
    Err(NO_ANSWER.to_owned())
}

/// When to give up on a start, which a suspended fork server never reports. The grace lets a healthy one report it.
async fn overdue(limit: Duration, cancel: &CancellationToken) {
    let _ = tokio::time::timeout(limit, cancel.cancelled()).await;
    tokio::time::sleep(START_GRACE).await;
}

/// Whether `script` pauses, as one does that waits for something outside the run.
pub fn sleeps(script: &str) -> bool {
    let is_keyword = |word: &&str| matches!(*word, "do" | "then" | "else" | "{" | "while" | "until");
    let mut commands = script.split([';', '&', '|', '\n', '(', '\'', '"']);
    commands.any(|command| {
        let words: Vec<_> = command.split_whitespace().skip_while(is_keyword).take(2).collect();
        matches!(words[..], ["sleep" | "/bin/sleep", _])
    })
}

/// Reads for as long as it is polled: the end of the pipe is not the end of the command.
async fn follow(pipe: &mut pipe::Receiver, mut on_read: impl FnMut(&[u8])) -> std::convert::Infallible {
    let mut buffer = Vec::with_capacity(READ_BYTES);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        on_read(&buffer);
        if buffer.len() > 1024 {
            // Otherwise a flood would be read on and on before the shell's exit is noticed.
            tokio::task::yield_now().await;
        }
        buffer.clear();
    }
    std::future::pending().await
}

/// The start of a command's output, for clients to see as it comes.
struct Live<'a> {
    on_output: &'a (dyn Fn(&str) + Sync),
    bytes: usize,
}

impl Live<'_> {
    fn show(&mut self, text: &str) {
        if self.bytes < MAX_LIVE_BYTES && !text.is_empty() {
            (self.on_output)(text);
            self.bytes += text.len();
            if self.bytes >= MAX_LIVE_BYTES {
                (self.on_output)("\n[Live output stops here. The result will have the end.]\n");
            }
        }
    }
}

fn not_started(context: &Context, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::Interrupted => format!("Interrupted before the command started: {error}."),
        io::ErrorKind::ArgumentListTooLong => "The command is too long. Write it to a file and run that.".to_owned(),
        _ if !context.root.is_dir() => format!("The working folder {} no longer exists.", context.root.display()),
        _ => format!("Cannot start bash: {error}."),
    }
}

fn describe(output: String, end: End) -> Result<String> {
    let note = match end {
        End::Exited(status) if status.success() && output.is_empty() => return Ok("(no output)".to_owned()),
        End::Exited(status) if status.success() => return Ok(output),
        End::Exited(status) => match status.signal() {
            Some(signal) => format!("Killed by signal {signal}, exit code {}", 128 + signal),
            None => format!("Exit code {}", status.code().unwrap_or_default()),
        },
        End::TimedOut(seconds) => {
            format!("The command timed out after {seconds} s and was killed. Raise `timeout` if it needs longer.")
        }
        End::Cancelled => "The command was interrupted and killed.".to_owned(),
        End::Lost(error) => format!("The command was interrupted, outcome unknown: {error}."),
    };
    Err(with_note(output, &note))
}
