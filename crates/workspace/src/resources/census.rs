//! Which tasks belong to which of a sandbox's commands.
//!
//! A node may have thousands of sandboxes, so none can afford to read all of `/proc`. The kernel gives out ids in order,
//! so a census asks only about the new ones, and asks only for their session, which costs a hundredth of a read.
//!
//! Sessions suffice because none can be joined from outside. The processes that supervise the sandbox are in that of
//! the outside helper. Each command's helper starts its own, and a further one counts with its leader's parent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::CStr;

use crate::procfs::{self, Numbering, Stat};

const IDLE: &CStr = c"idle helper";

/// While it lives, the calling helper's name says that it has no command, so that the census can rest.
pub struct IdleMark(());

impl IdleMark {
    pub fn set() -> Self {
        rename(IDLE);
        Self(())
    }
}

impl Drop for IdleMark {
    fn drop(&mut self) {
        rename(c"helper");
    }
}

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn rename(name: &CStr) {
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(name).ok();
}

/// A process or a thread.
#[derive(Clone, Copy)]
pub struct Task {
    pub id: i32,
    session: i32,
}

impl Task {
    fn find(id: i32) -> Option<Self> {
        Some(Self { id, session: procfs::session_of(id)? })
    }

    /// `None` if it has gone since the census, even if another task has its id now.
    pub fn group(self) -> Option<i32> {
        procfs::group_of(self.id).filter(|_| procfs::session_of(self.id) == Some(self.session))
    }
}

/// The tasks of each command, without its helper, by the topmost of its sessions.
pub type Commands = BTreeMap<i32, Vec<Task>>;

pub struct Census {
    /// The outside helper, which leads its session.
    own: Stat,
    highest_id: i32,
    /// The tasks that were the sandbox's at the last census, or might have been.
    known: Vec<i32>,
    /// The helpers that had no command at a census, and may have the next one.
    idle: BTreeSet<i32>,
    /// The next census asks about the ids after each of these.
    marks: Vec<i32>,
    /// The mark of the latest command. The newest id has moved on since, unless a container makes it up.
    latest_start: i32,
    newest_at_last_census: Option<i32>,
}

impl Census {
    /// `None` where `/proc` is missing, or its ids are another namespace's.
    pub fn new() -> Option<Self> {
        let own = Stat::of(Numbering::find().filter(Numbering::is_local)?.own_id)?;
        let highest_id = procfs::number_in("/proc/sys/kernel/pid_max").unwrap_or(1 << 22);
        Some(Self {
            own,
            highest_id,
            known: vec![],
            idle: BTreeSet::new(),
            marks: vec![],
            latest_start: 0,
            newest_at_last_census: None,
        })
    }

    /// A command has started, whose tasks have ids that were given out after `mark`.
    pub fn expect(&mut self, mark: i32) {
        self.marks.push(mark);
        self.known.extend(std::mem::take(&mut self.idle));
        self.latest_start = mark;
    }

    /// Whether nothing can run before the next command starts.
    pub fn is_idle(&self) -> bool {
        self.marks.is_empty()
    }

    pub fn take(&mut self) -> Commands {
        let (newest, was_empty) = (procfs::newest_id(), self.known.is_empty());
        let mut candidates: BTreeSet<_> = self.known.drain(..).collect();
        if newest == self.latest_start {
            candidates.extend(procfs::processes());
        }
        let new_ids = ids_since(&self.marks, newest, self.highest_id).filter(|id| !candidates.contains(id));

        let (mut commands, mut owners) = (Commands::new(), HashMap::new());
        for task in candidates.iter().copied().chain(new_ids).filter_map(Task::find) {
            match self.owner(task, &mut owners) {
                Some(Owner::Other) => continue,
                Some(Owner::Command(command)) if command == task.id => match Stat::of(task.id) {
                    None | Some(Stat { is_zombie: true, threads: 1, .. }) => continue,
                    Some(leader) if self.is_helper(&leader) && leader.name.as_bytes() == IDLE.to_bytes() => {
                        self.idle.insert(task.id);
                        continue;
                    }
                    Some(leader) if self.is_helper(&leader) => {}
                    Some(_) => commands.entry(command).or_default().push(task),
                },
                Some(Owner::Command(command)) => commands.entry(command).or_default().push(task),
                None => {}
            }
            self.known.push(task.id);
        }

        // A task gets its id a moment before it can be found, so each id is asked about twice.
        let earlier = self.newest_at_last_census.take().or(self.marks.first().copied());
        self.marks.clear();
        if !(was_empty && self.known.is_empty()) {
            self.marks.extend(earlier);
            self.newest_at_last_census = Some(newest);
        }
        commands
    }

    /// `None` if a process on the way up has just exited. `owners` has the sessions that are settled.
    fn owner(&self, task: Task, owners: &mut HashMap<i32, Owner>) -> Option<Owner> {
        let (mut member, mut sessions) = (task, Vec::new());
        let owner = loop {
            if member.session == self.own.id {
                break sessions.last().map_or(Owner::Other, |&topmost| Owner::Command(topmost));
            }
            if let Some(&owner) = owners.get(&member.session) {
                break owner;
            }
            if sessions.last() != Some(&member.session) {
                sessions.push(member.session);
            }
            // The leader, while it lives, is the shortest way out of a session.
            let process = Stat::of(member.session).or_else(|| Stat::of(member.id))?;
            if process.parent <= 1 || process.started < self.own.started {
                break Owner::Other;
            }
            member = Task::find(process.parent)?;
        };
        owners.extend(sessions.into_iter().map(|session| (session, owner)));
        Some(owner)
    }

    /// A helper is a fork of this process. When a command has killed its helper, an orphan can be in its place, but that
    /// descends from an `exec`, which moved the stack. An ordinary user cannot see where a helper's stack is.
    fn is_helper(&self, leader: &Stat) -> bool {
        !leader.has_execed && leader.stack.is_none_or(|stack| Some(stack) == self.own.stack)
    }
}

#[derive(Clone, Copy)]
enum Owner {
    Command(i32),
    /// The sandbox's supervisors, or the rest of the machine.
    Other,
}

/// The ids from the earliest of `marks` up to `newest`. After `highest` they start again.
fn ids_since(marks: &[i32], newest: i32, highest: i32) -> impl Iterator<Item = i32> + use<> {
    let count = marks.iter().map(|mark| (newest - mark).rem_euclid(highest)).max().unwrap_or(0);
    (newest - count + 1..=newest).map(move |id| id.rem_euclid(highest)).filter(|&id| id > 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_ids_start_at_the_earliest_mark_and_wrap_around() {
        let since = |marks: &[i32], newest| ids_since(marks, newest, 100).collect::<Vec<_>>();
        assert_eq!(since(&[52, 50], 53), [51, 52, 53]);
        assert_eq!(since(&[2, 97], 3), [98, 99, 2, 3]);
        assert!(since(&[53], 53).is_empty() && since(&[], 53).is_empty());
    }
}
