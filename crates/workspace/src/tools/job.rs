//! The `job` tool.

use std::time::Duration;

use journal::args::Args;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::jobs::Jobs;
use super::output::with_note;
use super::{Result, notes};

const MAX_WAIT_S: f64 = 600.0;
const RECHECK: Duration = Duration::from_millis(50);

pub async fn run(context: &Context, jobs: &Jobs, args: Args<'_>, cancel: &CancellationToken) -> Result<String> {
    let (stops, wait_s) = (args.flag("stop")?, args.number("wait")?.unwrap_or_default().min(MAX_WAIT_S));
    let id = match args.count("id")? {
        Some(id) => id,
        None if stops || wait_s > 0.0 => return Err(format!("The argument `id` is missing. {}", list(jobs))),
        None => return Ok(list(jobs)),
    };
    let ending = async {
        while jobs.with(id, |job| job.is_at_work()) == Some(true) {
            tokio::time::sleep(RECHECK).await;
        }
    };
    let waiting = tokio::time::timeout(Duration::from_secs_f64(wait_s), ending);
    if cancel.run_until_cancelled(waiting).await.is_none() {
        return Err("The wait was interrupted. The job was left as it is.".to_owned());
    }
    let (report, output) = match stops.then(|| jobs.take_running(id)).flatten() {
        Some(mut job) => {
            context.sandbox.kill(&mut job.tree).await;
            (format!("Job {id} is stopped."), job.output.current().take(false))
        }
        // The report comes first, so that no output can follow one of the job's end.
        None => {
            let found = jobs.with(id, |job| (job.take_report(), job.output.current().take(false)));
            found.ok_or_else(|| format!("There is no job {id}, or no longer. {}", list(jobs)))?
        }
    };
    let output = if output.is_empty() { "(no new output)".to_owned() } else { output };
    Ok(notes::append(context, with_note(output, &report), false).await)
}

fn list(jobs: &Jobs) -> String {
    Some(jobs.reports().join("\n")).filter(|list| !list.is_empty()).unwrap_or_else(|| "There are no jobs.".to_owned())
}
