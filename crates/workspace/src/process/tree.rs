//! Reaping, finding and ending all the descendants of a helper.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::signals::ChildExits;
use crate::procfs::{self, Numbering, Stat};

/// Whether orphans become the helper's children. Elsewhere, the tree is only the command's process group.
const ADOPTS: bool = cfg!(target_os = "linux");
const PAUSE: Duration = Duration::from_millis(10);

/// Returns the child's id, or `None` in the child. Only a fork server or a helper may call it.
#[allow(unsafe_code, reason = "no safe wrapper forks")]
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: those processes have one thread, so the child may do whatever the parent could.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

/// Makes this process the parent of its descendants' orphans.
pub struct Reaper(ChildExits);

impl Reaper {
    pub fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid()))?;
        ChildExits::new().map(Self)
    }

    /// `on_exit` gets the wait status of `root`, and whether any other process of the tree was left then.
    pub fn tree<'a>(&'a self, root: Pid, on_exit: &'a dyn Fn(i32, bool)) -> Tree<'a> {
        self.0.watch();
        Tree { exits: &self.0, root, on_exit, root_runs: true, has_children: true, has_exited_cleanly: false }
    }
}

pub struct Tree<'a> {
    exits: &'a ChildExits,
    /// The command, which leads a process group.
    root: Pid,
    on_exit: &'a dyn Fn(i32, bool),
    /// Once the command has been reaped, its id may be given to an unrelated process.
    root_runs: bool,
    has_children: bool,
    has_exited_cleanly: bool,
}

impl Tree<'_> {
    /// Waits up to `timeout` for a process to exit or for `other` to have input, and reaps what has exited.
    pub fn wait(&mut self, other: Option<BorrowedFd>, timeout: Duration) -> &Self {
        // No signal tells of the end of a process that is not a child.
        self.exits.wait(other, if self.has_children { timeout } else { timeout.min(10 * PAUSE) });
        let mut root_status = None;
        self.has_children = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if self.root_runs && pid == self.root => {
                    (self.root_runs, root_status) = (false, Some(status));
                }
                Ok(Some(_orphan)) => {}
                rest => break rest.is_ok(),
            }
        };
        if let Some(status) = root_status {
            self.has_exited_cleanly = status.exited() && self.is_gone();
            (self.on_exit)(status.as_raw(), !self.is_gone());
        }
        self
    }

    /// Whether the command has exited without a signal, and left nothing running.
    pub fn has_exited_cleanly(&self) -> bool {
        self.has_exited_cleanly
    }

    pub fn is_gone(&self) -> bool {
        !self.has_children && (ADOPTS || process::test_kill_process_group(self.root).is_err())
    }

    /// Sends the command each of `stop_signals`, then kills until nothing is left.
    pub fn end(mut self, stop_signals: &[(i32, Duration)]) {
        for &(signal, grace) in stop_signals {
            if let Some(signal) = Signal::from_named_raw(signal).filter(|_| self.root_runs) {
                process::kill_process(self.root, signal).ok();
            }
            self.wait_while(grace, |tree| tree.root_runs);
        }
        let mut pause = PAUSE;
        while !self.is_gone() {
            self.kill();
            self.wait_while(pause, |tree| !tree.is_gone());
            // A process in uninterruptible sleep can take any time to die.
            pause = (pause + PAUSE).min(Duration::from_secs(1));
        }
    }

    fn wait_while(&mut self, timeout: Duration, condition: fn(&Self) -> bool) {
        let started = Instant::now();
        while let Some(left) = timeout.checked_sub(started.elapsed()).filter(|_| condition(self)) {
            self.wait(None, left);
        }
    }

    fn kill(&self) {
        // In a sandbox without namespaces, the supervisor opens `/proc` for the helper, and has to read its calls for that.
        #[cfg(target_os = "linux")]
        process::set_dumpable_behavior(process::DumpableBehavior::Dumpable).ok();
        if self.root_runs || !ADOPTS {
            kill_group(self.root.as_raw_pid());
        }
        let Some(numbering) = Numbering::find() else { return };
        let everyone = procfs::processes().filter_map(Stat::of).collect();
        for (descendant, owns_group) in descendants(numbering.own_id, everyone) {
            let Some((id, group)) = numbering.local(&descendant) else { continue };
            // Killing the group also catches a child that was forked since the scan.
            if owns_group {
                kill_group(group);
            }
            if let Some(pid) = target(id) {
                process::kill_process(pid, Signal::KILL).ok();
            }
        }
    }
}

/// The caller must know that the group is wholly its descendants.
pub fn kill_group(group: i32) {
    if let Some(group) = target(group) {
        process::kill_process_group(group, Signal::KILL).ok();
    }
}

/// Likewise.
pub fn demote_group(group: i32) {
    const LOWEST_PRIORITY: i32 = 19;
    if let Some(group) = target(group) {
        process::setpriority_pgrp(Some(group), LOWEST_PRIORITY).ok();
    }
}

/// No descendant has the id 0 or 1. To `kill`, group 0 is the caller's own, and group 1 is every process.
fn target(id: i32) -> Option<Pid> {
    Pid::from_raw(id.max(0)).filter(|pid| !pid.is_init())
}

/// Each comes with whether its whole group is among them. It takes every process, since not every kernel lists a
/// process's children.
fn descendants(ancestor: i32, everyone: Vec<Stat>) -> Vec<(Stat, bool)> {
    let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
    for process in everyone {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut visited = 0;
    while let Some(next) = found.get(visited) {
        found.extend(children.remove(&next.id).unwrap_or_default());
        visited += 1;
    }
    let foreign: HashSet<_> = children.values().flatten().map(|other| other.group).collect();
    let with_ownership = |process: Stat| {
        let owns_group = !foreign.contains(&process.group);
        (process, owns_group)
    };
    found.into_iter().map(with_ownership).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_that_mean_many_processes_are_never_signalled() {
        assert_eq!([-7, -1, 0, 1, 2].map(target), [None, None, None, None, Pid::from_raw(2)]);
    }

    #[test]
    fn a_group_is_the_trees_own_only_if_no_other_process_is_in_it() {
        let (init, helper, stranger) = ((1, 0, 0), (10, 1, 10), (20, 1, 20));
        let tree = [(11, 10, 11), (12, 11, 10), (13, 11, 20), (14, 11, 0), (15, 14, 15)];
        let everyone = [init, helper, stranger].into_iter().chain(tree);
        let found = descendants(
            10,
            everyone.map(|(id, parent, group)| Stat { id, parent, group, ..Stat::default() }).collect(),
        );
        let found: Vec<_> = found.iter().map(|(process, owns_group)| (process.id, *owns_group)).collect();
        assert_eq!(found, [(11, true), (12, false), (13, false), (14, false), (15, true)]);
    }
}
