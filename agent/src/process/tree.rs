//! Finding and ending all the descendants of a helper.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal};

/// Whether orphans become the helper's children. Elsewhere, the tree is only the command's process group.
const ADOPTS: bool = cfg!(target_os = "linux");
const PAUSE: Duration = Duration::from_millis(10);

pub struct Tree {
    /// The command, which leads a process group.
    root: Pid,
    /// Once the command has been reaped, its id may be given to a stranger.
    reaped: AtomicBool,
}

impl Tree {
    pub fn adopt_orphans() -> io::Result<()> {
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid()))?;
        Ok(())
    }

    pub fn new(root: Pid) -> Self {
        Self { root, reaped: AtomicBool::new(false) }
    }

    /// Whether `pid` was the command itself.
    pub fn note_reaped(&self, pid: Pid) -> bool {
        pid == self.root && !self.reaped.swap(true, Ordering::SeqCst)
    }

    fn root_runs(&self) -> bool {
        !self.reaped.load(Ordering::SeqCst)
    }

    /// Warns the command, then kills until the helper exits, which it does when it has no child left.
    pub fn end(&self, warnings: &[(i32, Duration)]) -> ! {
        for &(signal, grace) in warnings {
            if let Some(signal) = Signal::from_named_raw(signal).filter(|_| self.root_runs()) {
                process::kill_process(self.root, signal).ok();
            }
            let warned = Instant::now();
            while self.root_runs() && warned.elapsed() < grace {
                sleep(PAUSE);
            }
        }
        let mut pause = PAUSE;
        loop {
            self.kill();
            sleep(pause);
            // A process in uninterruptible sleep can take any time to die.
            pause = (pause + PAUSE).min(Duration::from_secs(1));
        }
    }

    pub fn kill(&self) {
        if self.root_runs() || !ADOPTS {
            process::kill_process_group(self.root, Signal::KILL).ok();
        }
        let helper = process::getpid();
        for Process { pid, group } in descendants(helper) {
            // Killing the group also catches a child that was forked since the scan.
            if group != helper {
                process::kill_process_group(group, Signal::KILL).ok();
            }
            process::kill_process(pid, Signal::KILL).ok();
        }
    }

    /// Waits for the processes that `wait` cannot see.
    pub fn wait_for_strays(&self) {
        while !ADOPTS && process::test_kill_process_group(self.root).is_ok() {
            sleep(10 * PAUSE);
        }
    }
}

struct Process {
    pid: Pid,
    group: Pid,
}

/// Reads every process's parent, since not every kernel lists a process's children.
fn descendants(ancestor: Pid) -> Vec<Process> {
    let mut children: HashMap<Pid, Vec<Process>> = HashMap::new();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for (parent, child) in entries.filter_map(|entry| parent_of(entry.file_name().to_str()?)) {
        children.entry(parent).or_default().push(child);
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut visited = 0;
    while let Some(next) = found.get(visited) {
        found.extend(children.remove(&next.pid).unwrap_or_default());
        visited += 1;
    }
    found
}

fn parent_of(pid: &str) -> Option<(Pid, Process)> {
    let parse = |id: &str| Pid::from_raw(id.parse().ok().filter(|&id| id > 0)?);
    let pid = parse(pid)?;
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields are "pid (name) state parent group", and the name may hold any byte.
    let mut fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace().skip(1);
    Some((parse(fields.next()?)?, Process { pid, group: parse(fields.next()?)? }))
}
