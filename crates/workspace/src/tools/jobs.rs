//! What commands have left running in the background.

use std::os::unix::process::ExitStatusExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use api::text::{one_line, tail};
use futures_util::future::join_all;
use journal::hosts::HostPattern;

use super::job_output::JobOutput;
use super::output::with_note;
use crate::process::Child;

const COMMAND_CHARS: usize = 200;
/// How many jobs can still be asked about once they have finished.
const MAX_FINISHED: usize = 20;
/// How much of a job's output comes with the notice of its end.
const NOTICE_BYTES: usize = 2000;

#[derive(Default)]
pub struct Jobs(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    running: Vec<Job>,
    finished: Vec<Job>,
    killed: Vec<String>,
    latest_id: usize,
}

pub(super) struct Job {
    pub id: usize,
    command: String,
    pub tree: Child,
    pub output: JobOutput,
    origin: Origin,
}

pub(super) enum Origin {
    /// Its shell has exited, and the model has had that result.
    LeftOver,
    /// It was started with `run_in_background`. The `hosts` that were approved for it stay open while its shell runs.
    Requested { hosts: Vec<HostPattern>, is_end_told: bool },
}

impl Job {
    /// Whether there is anything to wait for. A daemon that a requested job leaves behind does not count.
    pub fn is_at_work(&self) -> bool {
        match self.origin {
            Origin::LeftOver => !self.is_over(),
            Origin::Requested { .. } => self.tree.is_running(),
        }
    }

    fn is_over(&self) -> bool {
        self.tree.is_gone() || self.tree.has_finished()
    }

    /// Its [`Self::report`]. If that is of its end, no notice follows.
    pub fn take_report(&mut self) -> String {
        let has_ended = !self.is_at_work();
        if let Origin::Requested { is_end_told, .. } = &mut self.origin {
            *is_end_told = has_ended;
        }
        self.report()
    }

    /// How it stands, in a sentence.
    fn report(&self) -> String {
        let job = format!("Job {} (`{}`)", self.id, self.command);
        match (self.is_at_work(), &self.origin) {
            (true, _) => format!("{job} is running."),
            (false, Origin::LeftOver) => format!("{job} has ended."),
            (false, Origin::Requested { .. }) => {
                let how = match self.tree.status().map(|status| (status.signal(), status.code())) {
                    Ok((Some(signal), _)) => format!("was killed by signal {signal}"),
                    Ok((None, code)) => format!("has ended with exit code {}", code.unwrap_or_default()),
                    Err(error) => format!("was interrupted: {error}"),
                };
                format!("{job} {how}.{}", if self.is_over() { "" } else { " It has left something running." })
            }
        }
    }

    fn take_notice(&mut self) -> Option<String> {
        if !matches!(self.origin, Origin::Requested { is_end_told: false, .. }) || self.is_at_work() {
            return None;
        }
        let (report, mut recording) = (self.take_report(), self.output.current());
        let text = match tail(&recording.unseen.end, NOTICE_BYTES) {
            "" => report,
            end => format!("{report} Its output ends:\n\n{end}"),
        };
        Some(with_note(text, &recording.save().whereabouts()))
    }
}

impl Jobs {
    /// Keeps a command's tree for as long as anything in it runs. Returns the job's id.
    pub(super) fn add(&self, command: &str, tree: Child, output: JobOutput, origin: Origin) -> usize {
        let mut lists = self.current();
        lists.latest_id += 1;
        let id = lists.latest_id;
        lists.running.push(Job { id, command: one_line(command, COMMAND_CHARS), tree, output, origin });
        id
    }

    pub fn latest_id(&self) -> usize {
        self.current().latest_id
    }

    /// Keeps new jobs from getting the ids that the model knows from the run's earlier workspaces.
    pub fn number_after(&self, id: usize) {
        self.current().latest_id = id;
    }

    /// How many of the running ones were started with `run_in_background`.
    pub(super) fn count_requested(&self) -> usize {
        self.current().running.iter().filter(|job| matches!(job.origin, Origin::Requested { .. })).count()
    }

    pub fn any_running(&self) -> bool {
        !self.current().running.is_empty()
    }

    /// The commands whose jobs still run, oldest first.
    pub fn running(&self) -> Vec<String> {
        self.current().running.iter().map(|job| job.command.clone()).collect()
    }

    /// The hosts that were approved for jobs which still run.
    pub fn hosts(&self) -> Vec<HostPattern> {
        let of_job = |job: &Job| match &job.origin {
            Origin::Requested { hosts, .. } if job.is_at_work() => hosts.clone(),
            _ => Vec::new(),
        };
        self.current().running.iter().flat_map(of_job).collect()
    }

    /// The commands whose jobs the server has killed since the last call.
    pub fn take_killed(&self) -> Vec<String> {
        std::mem::take(&mut self.current().killed)
    }

    /// What to tell the model of the jobs that it asked for, and whose ends it has not seen.
    pub fn take_notices(&self) -> Vec<String> {
        self.current().all().filter_map(Job::take_notice).collect()
    }

    pub(super) fn reports(&self) -> Vec<String> {
        self.current().all().map(|job| job.report()).collect()
    }

    pub(super) fn with<T>(&self, id: usize, look: impl FnOnce(&mut Job) -> T) -> Option<T> {
        self.current().all().find(|job| job.id == id).map(look)
    }

    /// Hands over a job that still runs, to be stopped.
    pub(super) fn take_running(&self, id: usize) -> Option<Job> {
        self.current().running.extract_if(.., |job| job.id == id).next()
    }

    /// Kills them all, and waits for that.
    pub(super) async fn kill(&self) {
        let mut jobs = std::mem::take(&mut self.current().running);
        join_all(jobs.iter_mut().map(|job| job.tree.end())).await;
        self.current().killed.extend(jobs.into_iter().map(|job| job.command));
    }

    fn current(&self) -> MutexGuard<'_, Lists> {
        let mut lists = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Lists { running, finished, killed, .. } = &mut *lists;
        for job in running.extract_if(.., |job| job.is_over()) {
            if job.tree.has_finished() { finished.push(job) } else { killed.push(job.command) }
        }
        finished.drain(..finished.len().saturating_sub(MAX_FINISHED));
        lists
    }
}

impl Lists {
    fn all(&mut self) -> impl Iterator<Item = &mut Job> {
        self.finished.iter_mut().chain(&mut self.running)
    }
}
