//! Refuses values that have the right type and make no sense.

use std::time::Duration;

use api::Seconds;

use super::{Config, Intervals};

pub const NOT_A_VARIABLE: &str = "it must be the name of a variable, not its value";
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// What is wrong with the setting at `key`.
pub struct Fault {
    pub key: Vec<String>,
    pub problem: String,
}

impl Config {
    pub(super) fn check(&self) -> Result<(), Fault> {
        self.check_numbers()?;
        self.check_intervals()?;
        let places = [("sandbox.readable", &self.sandbox.readable), ("sandbox.writable", &self.sandbox.writable)];
        let places = places.into_iter().flat_map(|(key, folders)| folders.iter().map(move |it| (key, it)));
        for (key, folder) in self.roots.iter().map(|it| ("roots", it)).chain(places.filter(|it| !it.1.starts_with("~")))
        {
            require(folder.is_absolute(), key, format!("{folder:?} is not an absolute path"))?;
        }
        let most = api::MAX_FALLBACK_MODELS;
        require(self.fallback_models.len() <= most, "fallback_models", format!("it may list at most {most}"))?;
        for origin in &self.cors_origins {
            let problem = format!("{origin:?} is not an origin such as \"https://example.com\", with no path");
            require(is_origin(origin), "cors_origins", problem)?;
        }
        for name in self.secrets.keys() {
            require(is_variable_name(name), "secrets", format!("{name:?} cannot be the name of a variable"))?;
        }
        for (name, provider) in &self.providers {
            // A key in its place would be shown to every caller, as the variable that is missing.
            if provider.api_key_env.as_ref().is_some_and(|variable| !is_variable_name(variable)) {
                let key = ["providers", name, "api_key_env"].map(Into::into).into();
                return Err(Fault { key, problem: NOT_A_VARIABLE.into() });
            }
        }
        for (name, runner) in &self.runners {
            let is_plain =
                (1..=64).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c));
            require(is_plain, "runners", format!("{name:?} is not 1 to 64 of A-Z, a-z, 0-9, _ and -"))?;
            runner.check().or_else(|(key, problem)| require(false, &format!("runners.{name}.{key}"), problem))?;
        }
        // One parcel may hold all of it, and a backup writes that out at twice the size, within Postgres's 1 GiB.
        let is_storable = (1..=500).contains(&self.checkpoints.max_stored_mib);
        require(is_storable, "checkpoints.max_stored_mib", "it must be from 1 to 500")?;
        require(self.cluster.site.as_ref().is_none_or(|site| !site.is_empty()), "cluster.site", "it is blank")
    }

    fn check_numbers(&self) -> Result<(), Fault> {
        let Self { limits, retry, join, retention, cluster, .. } = self;
        let seconds = |duration: Seconds| duration.0.as_secs_f64();
        let positive = [
            ("limits.max_turns", Some(limits.max_turns.into())),
            ("limits.max_duration_s", Some(seconds(limits.max_duration_s))),
            ("limits.queue_timeout_s", Some(seconds(limits.queue_timeout_s))),
            ("limits.max_running", Some(limits.max_running.into())),
            ("limits.max_runner_memory_mib", Some(limits.max_runner_memory_mib.into())),
            ("limits.max_depth", Some(limits.max_depth.into())),
            ("limits.max_children", Some(limits.max_children.into())),
            ("limits.model_idle_s", Some(seconds(limits.model_idle_s))),
            ("limits.max_descendants", Some(limits.max_descendants.into())),
            ("limits.max_tokens", Some(limits.max_tokens as f64)),
            ("limits.max_cost_usd", limits.max_cost_usd),
            ("limits.max_cost_usd_per_day", limits.max_cost_usd_per_day),
            ("limits.approval_timeout_s", Some(seconds(limits.approval_timeout_s))),
            ("retry.attempts", retry.attempts.map(f64::from)),
            ("retry.patience_s", Some(seconds(retry.patience_s))),
            ("join.partial_s", Some(seconds(join.partial_s))),
            ("join.straggler_s", Some(seconds(join.straggler_s))),
            ("teams.max_teammates", Some(self.teams.max_teammates as f64)),
            ("teams.pause_after", Some(self.teams.pause_after.into())),
            ("teams.max_note_chars", Some(self.teams.max_note_chars as f64)),
            ("teams.max_key_chars", Some(self.teams.max_key_chars as f64)),
            ("retention.evict_after_s", Some(seconds(retention.evict_after_s))),
            ("retention.purge_after_s", retention.purge_after_s.map(seconds)),
            ("checkpoints.max_mib", Some(self.checkpoints.max_mib.into())),
            ("cluster.lease_s", Some(seconds(cluster.lease_s))),
        ];
        positive.into_iter().try_for_each(|(key, value)| {
            require(value.is_none_or(|value| value > 0.0 && value.is_finite()), key, "it must be a number above 0")
        })
    }

    fn check_intervals(&self) -> Result<(), Fault> {
        let Intervals { heartbeat_s, quiet_s, webhook_s, mcp_listing_s } = self.intervals;
        let intervals = [
            ("intervals.heartbeat_s", heartbeat_s),
            ("intervals.quiet_s", quiet_s),
            ("intervals.webhook_s", webhook_s),
            ("intervals.mcp_listing_s", mcp_listing_s),
        ];
        let problem = format!("it must be at least {}", SHORTEST_INTERVAL.as_secs_f64());
        intervals.into_iter().try_for_each(|(key, value)| require(value.0 >= SHORTEST_INTERVAL, key, problem.as_str()))
    }
}

fn require(holds: bool, key: &str, problem: impl Into<String>) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault { key: key.split('.').map(Into::into).collect(), problem: problem.into() }) }
}

/// Browsers send exactly `scheme://host[:port]`, so anything longer would never match.
fn is_origin(text: &str) -> bool {
    let is_bare = |host: &str| !host.is_empty() && host.bytes().all(|c| c.is_ascii_graphic() && !b"/?#*".contains(&c));
    text == "*" || text.split_once("://").is_some_and(|(scheme, host)| is_bare(scheme) && is_bare(host))
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
