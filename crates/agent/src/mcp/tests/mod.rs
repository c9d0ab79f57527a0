//! The client against a real process. The end-to-end tests cover HTTP.

mod shapes;

use std::path::Path;
use std::time::Duration;

use api::Object;
use journal::message::ToolOutput;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use workspace::fixture::Folders;
use workspace::process::Lease;

use super::*;

const KEY: &str = "key-0123456789";

struct World {
    folders: Folders,
    servers: Servers,
    session: Session,
}

impl World {
    /// One server, `test`, whose table is changed by `change`.
    fn with(change: impl FnOnce(&mut Value)) -> Self {
        let folders = Folders::new();
        folders.write("log", "");
        let env = json!({ "LOG": folders.path("log"), "KEY": KEY, "VERSION": "2025-06-18" });
        let mut table = json!({ "command": "sh", "args": ["-c", include_str!("server.sh")], "env": env });
        change(&mut table);
        let servers = Servers::new(serde_json::from_value(json!({ "test": table })).unwrap(), Duration::from_secs(10));
        let session = servers.session(SessionOptions { cwd: "/workspace".into(), lease: Lease::forever() });
        Self { folders, servers, session }
    }

    fn new() -> Self {
        Self::with(|_| {})
    }

    async fn tools(&self) -> (Vec<McpTool>, Vec<String>) {
        self.servers.tools(&["test".into()]).await
    }

    async fn call(&self, tool: &str) -> ToolOutput {
        self.session.call("test", tool, &Object::new(), &CancellationToken::new()).await
    }

    fn received(&self, part: &str) -> usize {
        self.folders.read("log").matches(part).count()
    }
}

fn is_alive(pid: &ToolOutput) -> bool {
    Path::new(&format!("/proc/{}", pid.text.parse::<u32>().unwrap())).exists()
}

#[track_caller]
fn assert_fails(output: &ToolOutput, part: &str) {
    assert!(output.is_error && output.text.contains(part), "{output:?}");
}

#[tokio::test]
async fn spawns_share_one_listing_of_every_page() {
    let world = World::new();
    tokio::join!(world.tools(), world.tools());
    let (tools, warnings) = world.tools().await;
    let names: Vec<_> = tools.iter().map(|tool| (&*tool.tool, &*tool.spec.name)).collect();
    assert_eq!((names, warnings), (vec![("a.b", "mcp__test__a_b"), ("a_b", "mcp__test__a_b_2")], vec![]));
    assert_eq!(world.received("\"initialize\""), 1);
}

#[tokio::test]
async fn every_version_of_the_protocol_works() {
    for version in ["2024-11-05", "2025-03-26", "2025-11-25", "2026-07-28"] {
        let world = World::with(|table| table["env"]["VERSION"] = version.into());
        assert_eq!(world.tools().await.1, [""; 0], "{version}");
        assert!(is_alive(&world.call("pid").await), "{version}");
    }
}

#[tokio::test]
async fn a_failed_start_is_explained_without_keys() {
    let noisy = "yes noise | head -c 900000 >&2; echo bad token $KEY >&2; exit 7";
    let (tools, warnings) = World::with(|table| table["args"][1] = noisy.into()).tools().await;
    assert!(tools.is_empty() && warnings[0].len() < 2000);
    assert!(warnings[0].contains("exit status: 7") && warnings[0].ends_with("bad token ***"), "{warnings:?}");

    let missing = World::with(|table| table["command"] = "no-such-program".into());
    assert!(missing.tools().await.1[0].contains("`test` is unavailable: cannot run `no-such-program`"));
    assert_fails(&missing.call("pid").await, "was not sent");
}

#[tokio::test]
async fn a_session_keeps_one_process_of_its_own_until_it_closes() {
    let world = World::new();
    let pid = world.call("pid").await;
    let other = world.servers.session(SessionOptions { cwd: "/".into(), lease: Lease::forever() });
    assert_ne!(other.call("test", "pid", &Object::new(), &CancellationToken::new()).await, pid);
    assert_fails(&world.call("unknown").await, "no such thing");
    assert_fails(&world.call("odd").await, "[hologram content, which cannot be shown]\nhi");
    assert_fails(&world.call("flood").await, "over 16 MiB");
    assert_eq!(world.call("pid").await, pid);

    world.session.close().await;
    assert!(!is_alive(&pid) && is_alive(&world.call("pid").await));
}

#[tokio::test]
async fn a_server_gets_its_own_variables_and_not_ours() {
    assert_eq!(World::new().call("env").await.text, format!("{KEY} /workspace unset"));
}

#[tokio::test]
async fn a_server_that_dies_in_a_call_is_restarted_for_the_next_one_only() {
    let world = World::new();
    assert_fails(&world.call("die").await, "(exit status: 3); its last output: cannot use ***. The call may have");
    assert!(is_alive(&world.call("pid").await));
    assert_eq!(world.received("\"die\""), 1);
}

#[tokio::test]
async fn a_cancelled_call_is_withdrawn_and_its_server_ended() {
    let (world, cancel, args) = (World::new(), CancellationToken::new(), Object::new());
    let pid = world.call("pid").await;
    let (output, ()) = tokio::join!(world.session.call("test", "hang", &args, &cancel), async {
        while world.received("\"hang\"") == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        cancel.cancel();
    });
    assert_fails(&output, "cancelled");
    assert_eq!((world.received("notifications/cancelled"), is_alive(&pid)), (1, false));
}

#[tokio::test]
async fn a_call_has_a_time_limit() {
    assert_fails(&World::with(|table| table["timeout_s"] = 0.05.into()).call("hang").await, "timed out after 0.05 s");
}

#[tokio::test]
async fn nothing_starts_without_the_lease() {
    let world = World::new();
    let session = world.servers.session(SessionOptions { cwd: "/".into(), lease: Lease::new() });
    assert_fails(&session.call("test", "pid", &Object::new(), &CancellationToken::new()).await, "lease expired");
    assert_eq!(world.received("jsonrpc"), 0);
}
