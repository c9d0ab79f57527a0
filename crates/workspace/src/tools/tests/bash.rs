//! The `bash` tool.

use std::sync::Mutex;

use super::*;
use crate::process::tests::{Sleeper, until};
use crate::tools::output::MAX_BYTES;

#[tokio::test]
async fn a_failure_gives_both_streams_and_the_exit_code() {
    let machine = Machine::new();
    let output =
        machine.open().call(Tool::Bash, json!({ "command": r"printf 'a\0b\n'; echo $GREETING >&2; exit 37" })).await;
    assert_eq!(output, ToolOutput::error("a\0b\nhello\n\n[Exit code 37]"));
}

#[tokio::test]
async fn it_returns_when_the_shell_exits_and_background_children_live_until_close() {
    let mut machine = Machine::new();
    for mode in [SandboxMode::Workspace, SandboxMode::Off] {
        let (workspace, sleeper) = (machine.open_in(mode), Sleeper::unique());
        assert_eq!(workspace.sh(&format!("{} echo ok", sleeper.scattered())).await, "ok\n");
        sleeper.until(3).await;
        assert!(workspace.sh("yes & echo ok").await.contains("ok\n"));
        workspace.close().await;
        assert_eq!(sleeper.count(), 0);

        workspace.sh(&format!("{sleeper} &")).await;
        sleeper.until(1).await;
        drop(workspace);
        sleeper.until(0).await;
    }
}

#[tokio::test]
async fn a_background_child_can_go_on_printing() {
    let machine = Machine::new();
    let workspace = machine.open();
    workspace.sh("mkfifo go; (read <go; seq 100000 && touch done) &").await;
    workspace.sh("echo >go").await;
    until(|| machine.root.join("done").exists()).await;
}

#[tokio::test]
async fn leftovers_take_no_jobs_place_and_a_listing_takes_no_notice_away() {
    let machine = Machine::new();
    let workspace = machine.open();
    for _ in 0..16 {
        workspace.sh("sleep 60 &").await;
    }
    workspace.ok(Tool::Bash, json!({ "command": "exit 3", "run_in_background": true })).await;
    until(|| workspace.jobs().count_requested() == 0).await;
    assert!(workspace.ok(Tool::Job, json!({})).await.contains("exit code 3"));
    assert_eq!(workspace.jobs().take_notices().len(), 1);
}

#[tokio::test]
async fn a_later_command_can_end_what_an_earlier_one_started() {
    let (machine, sleeper) = (Machine::new(), Sleeper::unique());
    let workspace = machine.open();
    machine.put("serve", format!("{sleeper} & echo $!"));
    let pid = workspace.sh("sh serve").await;
    sleeper.until(1).await;
    assert_eq!(workspace.jobs().running(), ["sh serve"]);
    workspace.sh(&format!("kill {pid}")).await;
    sleeper.until(0).await;
    until(|| !workspace.jobs().any_running()).await;
    assert!(workspace.jobs().take_killed().is_empty());
}

#[tokio::test]
async fn a_command_that_kills_or_suspends_what_supervises_it_loses_its_sandbox_and_the_next_gets_a_new_one() {
    let machine = Machine::new();
    let workspace = machine.open();
    let fork_server = "$(ps -o ppid= -p $PPID)";
    for signal in [format!("kill -9 {fork_server} $PPID"), "kill -STOP $PPID".into()] {
        let (earlier, later) = (Sleeper::unique(), Sleeper::unique());
        workspace.sh(&format!("{earlier} &")).await;
        let args = json!({ "command": format!("{} sleep 0.1; {signal}; wait", later.scattered()), "timeout": 2 });
        assert!(workspace.call(Tool::Bash, args).await.is_error);
        assert_eq!((earlier.count(), later.count()), (0, 0));
        until(|| !workspace.jobs().any_running()).await;
        assert_eq!(workspace.jobs().take_killed(), [format!("{earlier} &")]);
        assert_eq!(workspace.sh("echo ok").await, "ok\n");
    }
}

#[tokio::test]
async fn a_helper_takes_the_next_command_unless_the_last_has_left_a_job() {
    let (machine, sleeper) = (Machine::new(), Sleeper::unique());
    let workspace = machine.open();
    let mut seen = Vec::new();
    while seen.last().is_none_or(|last| seen.iter().filter(|helper| *helper == last).count() < 2) {
        assert!(seen.len() < 100, "each command got a new helper");
        seen.push(workspace.sh("echo $PPID").await);
    }
    let with_job = workspace.sh(&format!("{sleeper} & echo $PPID")).await;
    assert_ne!(workspace.sh("echo $PPID").await.lines().next(), with_job.lines().next());
}

#[tokio::test]
async fn a_timeout_ends_that_commands_tree_and_no_other() {
    let (machine, earlier, later) = (Machine::new(), Sleeper::unique(), Sleeper::unique());
    let workspace = machine.open();
    workspace.sh(&format!("{earlier} &")).await;
    let args = json!({ "command": format!("{} wait", later.scattered()), "timeout": "0.3" });
    workspace.fails(Tool::Bash, args, "timed out after 0.3 s").await;
    assert_eq!(later.count(), 0);
    earlier.until(1).await;
}

#[tokio::test]
async fn cancelling_ends_the_tree_and_keeps_the_output_so_far() {
    let (machine, sleeper, cancel) = (Machine::new(), Sleeper::unique(), CancellationToken::new());
    let (workspace, args) = (machine.open(), json!({ "command": format!("echo begun; {} wait", sleeper.scattered()) }));
    let stop = async {
        sleeper.until(3).await;
        cancel.cancel();
    };
    let terms = Default::default();
    let (output, ()) =
        tokio::join!(workspace.run(Tool::Bash, args.as_object().unwrap(), &terms, &cancel, &|_| {}), stop);
    assert_eq!((output.is_error, output.text.as_str()), (true, "begun\n\n[The command was interrupted and killed.]"));
    assert_eq!(sleeper.count(), 0);
}

#[tokio::test]
async fn a_job_that_kills_its_parent_is_still_ended() {
    let (machine, sleeper) = (Machine::new(), Sleeper::unique());
    machine.open().sh_fails(&format!("setsid {sleeper} & sleep 0.1; kill -9 $PPID; wait"), "interrupted").await;
    assert_eq!(sleeper.count(), 0);
}

#[tokio::test]
async fn nothing_waits_for_input() {
    let machine = Machine::new();
    let workspace = machine.open();
    assert_eq!(workspace.sh("cat").await, "(no output)");
    workspace.sh_fails("read x </dev/tty", "No such device").await;
    workspace.sh("git init -q; git config user.name T; git config user.email t@example.com; touch a; git add a").await;
    workspace.sh_fails("git commit", "empty commit message").await;
    workspace
        .sh_fails(r"printf 'protocol=https\nhost=example.invalid\n' | git credential fill", "prompts disabled")
        .await;
}

#[tokio::test]
async fn long_output_keeps_its_end_in_whole_characters() {
    let machine = Machine::new();
    let workspace = machine.open();
    let numbers = workspace.sh("seq 300000").await;
    assert!(numbers.starts_with("298001\n") && numbers.contains("\n300000\n\n[Output truncated"));
    for shift in ["", "a", "aa", "aaa"] {
        machine.put("emoji", format!("{shift}{}{shift}", "🙂".repeat(30_000)));
        for text in [workspace.sh("cat emoji").await, workspace.ok(Tool::Read, json!({ "path": "emoji" })).await] {
            assert!(text.contains("runcated") && !text.contains('\u{fffd}'));
            assert!(text.len().abs_diff(MAX_BYTES) < 200);
        }
    }
}

#[tokio::test]
async fn a_secret_is_masked_live_and_where_output_is_cut() {
    let (machine, live) = (Machine::new(), Mutex::new(String::new()));
    let workspace = machine.open();
    let args = json!({ "command": "printf %s ${TOKEN:0:7}; sleep 0.05; echo ${TOKEN:7}" });
    let on_output = |text: &str| live.lock().unwrap().push_str(text);
    let output = workspace
        .run(Tool::Bash, args.as_object().unwrap(), &Default::default(), &CancellationToken::new(), &on_output)
        .await;
    assert_eq!((output.text, live.into_inner().unwrap()), ("***\n".into(), "***\n".into()));

    machine.put("long", format!("{}{SECRET}{}", "x".repeat(MAX_BYTES - 9), "x".repeat(MAX_BYTES - 9)));
    machine.put("line", format!("{}{SECRET}", "x".repeat(490)));
    let shown = [
        workspace.sh("cat long").await,
        workspace.ok(Tool::Read, json!({ "path": "long" })).await,
        workspace.ok(Tool::Grep, json!({ "pattern": "x" })).await,
        workspace.patch(Tool::Write, json!({ "path": "line", "content": "" }).as_object().unwrap()).await.unwrap(),
    ];
    assert!(shown.iter().all(|text| !text.contains("s3cr") && !text.contains("value")));
}

#[tokio::test]
async fn nothing_acts_once_the_lease_has_expired() {
    let machine = Machine { lease: Lease::new(), ..Machine::new() };
    let workspace = machine.open();
    workspace.sh_fails("touch a", "Interrupted before").await;
    workspace.fails(Tool::Write, json!({ "path": "a", "content": "" }), "Interrupted before").await;
    assert!(!machine.root.join("a").exists());
}

#[tokio::test]
async fn a_command_that_cannot_start_says_why() {
    let machine = Machine::new();
    let workspace = machine.open();
    workspace.sh_fails("echo \0", "NUL").await;
    workspace.sh_fails(&"#".repeat(3 << 20), "too long").await;
    assert_eq!(workspace.ok(Tool::Bash, json!({ "cmd": "echo ok", "timeout": 1e300 })).await, "ok\n");
    fs::remove_dir(&machine.root).unwrap();
    workspace.sh_fails("true", "no longer exists").await;
    machine.put("again", "text");
    assert_eq!(workspace.sh("cat again").await, "text");
}
