//! Deciding when a sandbox is over a limit, and which command is to blame.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::census::{Census, Commands, Task};
use super::memory::{Holding, Processes};
use super::{Cgroup, Limits, MIB};
use crate::procfs::Stat;

/// The pause between looks grows from the first to the second while nothing changes.
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_millis(500));
/// A pause is this many times the CPU time of the look before it, up to the longest.
const THRIFT: (u32, Duration) = (20, Duration::from_secs(2));
/// Fewer tasks than this cannot keep the watcher from the CPU.
const FEW_TASKS: usize = 16;

/// It looks only while commands run, and first when one has run for a moment.
pub struct Watcher {
    limits: Limits,
    cgroup: Option<Cgroup>,
    census: Census,
    threads: HashSet<i32>,
    /// Commands that have been killed, and are not gone yet.
    condemned: BTreeSet<i32>,
    /// At the last look.
    usage: Usage,
    pause: Duration,
    next_look: Option<Instant>,
}

/// What is to be done after a look.
#[derive(Default)]
pub struct Verdict {
    /// For the model.
    pub note: Option<String>,
    /// Process groups, each of which is wholly a command's.
    pub kill: BTreeSet<i32>,
    /// Those that are to get the lowest priority.
    pub demote: BTreeSet<i32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Usage {
    tasks: usize,
    memory_mib: u64,
}

struct Breach {
    command: i32,
    program: String,
    what: String,
}

impl Watcher {
    /// The caller must lead the session of the sandbox's supervisors.
    pub fn new(limits: Limits, cgroup: Option<Cgroup>) -> Option<Self> {
        let (census, threads, condemned) = (Census::new()?, HashSet::new(), BTreeSet::new());
        Some(Self {
            limits,
            cgroup,
            census,
            threads,
            condemned,
            usage: Usage::default(),
            pause: PAUSES.0,
            next_look: None,
        })
    }

    /// A command has started since `newest_id` was the newest.
    pub fn expect(&mut self, newest_id: i32) {
        self.census.expect(newest_id);
        let soon = Instant::now() + PAUSES.0;
        self.next_look = Some(self.next_look.map_or(soon, |planned| planned.min(soon)));
    }

    pub fn time_to_next_look(&self) -> Duration {
        self.next_look.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }

    pub fn look_if_due(&mut self) -> Verdict {
        if !self.time_to_next_look().is_zero() {
            return Verdict::default();
        }
        let (cpu_before, usage_before) = (cpu_time(), self.usage);
        let mut commands = self.census.take();
        self.condemned.retain(|command| commands.contains_key(command));
        let mut dying: Vec<_> = self.condemned.iter().filter_map(|it| commands.remove(it)).flatten().collect();
        self.usage.tasks = commands.values().map(Vec::len).sum();

        // A fork bomb leaves little CPU for anything else. So while tasks multiply, the watcher only counts them, which
        // is quick, and makes them give way.
        let is_surging = self.usage.tasks > FEW_TASKS.max(usage_before.tasks * 5 / 4);
        let mut breach = self.too_many_tasks(&commands);
        let mut verdict = Verdict::default();
        match breach {
            Some(_) => {}
            None if is_surging => verdict.demote = groups(commands.values().filter(|it| floods_cpu(it)).flatten()),
            None => breach = self.too_much_memory(&commands, &dying),
        }
        // A command that has exited by itself meanwhile leaves its helper, and so its session, to the next one.
        if let Some(Breach { command, program, what }) = breach.filter(|it| !groups(&commands[&it.command]).is_empty())
        {
            self.condemned.insert(command);
            dying.extend(&commands[&command]);
            verdict.note =
                Some(format!("The sandbox killed the command that was running `{program}`, because {what}."));
        }
        verdict.kill = groups(&dying);

        let is_calm = self.usage == usage_before && dying.is_empty();
        self.pause = if is_calm { (2 * self.pause).min(PAUSES.1) } else { PAUSES.0 };
        let thrifty = if is_surging { Duration::ZERO } else { ((cpu_time() - cpu_before) * THRIFT.0).min(THRIFT.1) };
        self.next_look = (!self.census.is_idle()).then(|| Instant::now() + self.pause.max(thrifty));
        verdict
    }

    fn too_many_tasks(&self, commands: &Commands) -> Option<Breach> {
        let (count, limit) = (self.usage.tasks, self.limits.tasks);
        let (&command, tasks) = commands.iter().max_by_key(|(_, tasks)| tasks.len()).filter(|_| count > limit)?;
        let program = tasks.iter().rev().find_map(|task| Stat::of(task.id))?.name;
        let what = format!(
            "this run's commands had {count} processes and threads, and the limit is {limit} (`sandbox.max_processes`)"
        );
        Some(Breach { command, program, what })
    }

    fn too_much_memory(&mut self, commands: &Commands, dying: &[Task]) -> Option<Breach> {
        let (processes, limit) = (Processes::of(commands, &mut self.threads), self.limits.memory_bytes);
        let upper_bound = processes.upper_bound();
        self.usage.memory_mib = upper_bound / MIB;
        // What a killed command has yet to give back must not be blamed on another.
        let is_settled = || dying.iter().all(|task| Stat::of(task.id).is_none_or(|task| task.is_zombie));
        let charged = self.cgroup.as_ref().filter(|_| is_settled()).map_or(0, Cgroup::held_memory);
        if charged.max(upper_bound) <= limit {
            return None;
        }
        let measure = |processes: Processes| {
            let holdings = processes.holdings();
            let held = charged.max(holdings.iter().map(|holding| holding.bytes).sum());
            holdings.into_iter().max_by_key(|holding| holding.bytes).filter(|_| held > limit).zip(Some(held))
        };
        // Shares shift when a process forks or exits during a measurement, so a second one must agree.
        measure(processes)?;
        let (Holding { command, program, .. }, held) = measure(Processes::of(commands, &mut self.threads))?;
        let (held, limit) = (held.div_ceil(MIB), limit / MIB);
        let what = format!(
            "this run's commands held {held} MiB of memory, and the limit is {limit} MiB (`sandbox.max_memory_mib`)"
        );
        Some(Breach { command, program, what })
    }
}

fn groups<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> BTreeSet<i32> {
    tasks.into_iter().filter_map(|task| task.group()).collect()
}

/// Whether far more of `tasks` want to run than any build would start. It goes by a sample.
fn floods_cpu(tasks: &[Task]) -> bool {
    const SAMPLE: usize = 8;
    static FLOOD: LazyLock<usize> = LazyLock::new(|| 48 + 8 * available_parallelism().map_or(1, usize::from));
    let step = tasks.len().div_ceil(SAMPLE);
    let runnable = tasks.iter().rev().step_by(step).filter(|task| Stat::of(task.id).is_some_and(|it| it.is_runnable));
    tasks.len() > *FLOOD && runnable.count() * step > *FLOOD
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
