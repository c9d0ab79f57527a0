//! What the keys about tools allow, ask about and deny.

use std::sync::Arc;

use api::Object;
use journal::definition::access::rules::Verdict::{self, Allow, Ask, Deny};
use journal::definition::access::wildcards;
use journal::definition::{Definition, Dialect};
use journal::tool::Tool;
use proptest::prelude::*;
use serde_json::json;

use crate::definition::tests::{agent, agent_of, problem, seeded};

fn tools(header: &str) -> String {
    agent(header).to_api().tools.join(" ")
}

fn call(agent: &Definition, tool: &str, subject: &str) -> Verdict {
    let args = json!({ "command": subject, "path": subject });
    let args = args.as_object().unwrap();
    match (agent.denies(tool, args), agent.needs_approval(tool, args)) {
        (true, true) => Deny,
        (false, true) => Ask,
        (false, false) => Allow,
        (true, false) => panic!("a denied call must not pass as approved"),
    }
}

#[test]
fn a_call_that_would_take_too_long_to_judge_gets_the_strictest_verdict() {
    let rules: String = (0..1000).map(|n| format!("\n    \"*word{n}*\": deny")).collect();
    let agent = agent(&format!("permission:\n  bash:{rules}"));
    assert_eq!(call(&agent, "bash", "true"), Allow);
    assert_eq!(call(&agent, "bash", &"true;".repeat(10)), Ask);
    assert_eq!(call(&agent, "bash", &"true;".repeat(20_000)), Deny);
    assert_eq!(call(&agent, "bash", &"true ".repeat(20_000)), Deny);
}

#[test]
fn every_dialect_selects_tools() {
    let all = "read write edit bash grep find ls job web_fetch todo_write";
    for (header, expected) in [
        ("", all),
        ("tools: *", all),
        ("tools: [*]", all),
        ("tools:\n  - *", all),
        ("tools: All tools", all),
        ("tools: {read: true}", all),
        ("tools:", ""),
        ("tools: []", ""),
        ("tools: None", ""),
        ("tools: GLOB, MultiEdit, Task", "edit find Agent"),
        ("allowed-tools: Read Bash(git log:*)", "read bash"),
        ("tools: *, Agent\ndisallowedTools: Write Edit; task", "read bash grep find ls job web_fetch todo_write"),
        ("tools:\n\twrite: false\n\tbash: no", "read grep find ls web_fetch todo_write"),
        ("tools: {write: false, edit: true}", "read edit bash grep find ls job web_fetch todo_write"),
        ("tools:\n  read: true\n  *: false", "read"),
        ("permission:\n  edit: deny\n  list: deny", "read bash grep find job web_fetch todo_write"),
        ("permission:\n  edit: deny\n  write: allow", "read bash grep find ls job web_fetch todo_write"),
        ("permission: deny", ""),
        ("tools: Bash, BashOutput, WebFetch, TodoWrite, AskUserQuestion", "bash job web_fetch todo_write ask_user"),
        ("tools: Read, KillShell", "read"),
        ("tools: {'*': false, question: true, webfetch: true}", "web_fetch ask_user"),
        (
            "permissions:\n  - action: shell\n    resource: '*'\n    effect: deny",
            "read write edit grep find ls web_fetch todo_write",
        ),
        ("tools: read\npermission: {bash: allow}", "read"),
    ] {
        assert_eq!(tools(header), expected, "{header}");
    }
}

#[test]
fn a_restriction_that_is_not_understood_never_widens() {
    for header in [
        "tools: Imaginary",
        "tools: no bash",
        "tools: read all",
        "tools: read *",
        "tools: all except bash",
        "tools: [all, '!bash']",
        "tools:\n  - all\n  - !bash",
        "disallowed_tools: Bash(rm:*)",
        "disallowed_tools: Bash (rm *)",
        "disallowed_tools: read and bash",
        "disallowed_tools: *",
    ] {
        assert!(!tools(header).contains("bash"), "{header}");
    }
    assert_eq!(call(&agent("tools: Write(docs/*)"), "write", "docs/a"), Ask);
    assert!(agent("ask_tools: Bash(git push:*)").always_asks("bash"));
}

#[test]
fn a_pattern_lets_one_simple_command_through() {
    let reviewer = agent("tools: Read, Bash(git diff:*), Bash(make test)");
    for command in ["git diff", " git diff --stat 'a;b' \"c d\" HEAD@{1}\n", "make test"] {
        assert_eq!(call(&reviewer, "bash", command), Allow, "{command}");
    }
    let more = [
        "tool",
        "; id",
        " && id",
        " | sh",
        " & id",
        " > a",
        " <(id)",
        " $(id)",
        " \"`id`\"",
        " $X",
        " 'a",
        " # '\nid #'",
    ];
    for command in
        more.map(|more| format!("git diff{more}")).iter().chain(&["X=1 git diff".into(), "make test x".into()])
    {
        assert_eq!(call(&reviewer, "bash", command), Ask, "{command}");
    }
    assert!(!reviewer.always_asks("bash") && reviewer.needs_approval("bash", &Object::new()));
    assert_eq!(call(&reviewer, "read", "a"), Allow);
    assert_eq!(call(&agent("tools: Bash(ls:*, id:*)"), "bash", "id -u"), Allow);
    assert_eq!(call(&agent("tools: Bash(echo a,*)"), "bash", "id"), Ask);
    assert_eq!(call(&agent("tools: Bash(ls:*), Bash"), "bash", "id"), Allow);
    assert_eq!(call(&agent("tools: Bash(ls:*)\nask_tools: BASH"), "bash", "ls"), Ask);
}

#[test]
fn a_permission_map_allows_asks_and_denies() {
    let careful =
        agent("permission:\n  edit: ask\n  bash:\n    'git *': allow\n    'git\u{a0} push*': deny\n    '*': ask");
    for (command, expected) in [
        ("git log", Allow),
        ("id", Ask),
        ("git push", Deny),
        ("git  'push'", Deny),
        ("git log; git push", Deny),
        ("git log | git log", Ask),
    ] {
        assert_eq!(call(&careful, "bash", command), expected, "{command}");
    }
    assert!(careful.always_asks("write") && careful.always_asks("edit") && !careful.always_asks("read"));
    assert_eq!(call(&agent("permission: deny"), "StructuredOutput", ""), Allow);
    let writer = agent("permission:\n  edit: {'*': deny, 'docs/*': allow}");
    assert_eq!([call(&writer, "write", "src/a"), call(&writer, "write", "docs/../src/a")], [Deny, Ask]);
}

#[test]
fn mcp_tools_are_selected_by_every_key() {
    for (header, expected) in [
        ("", "docs/get docs/put db/get"),
        ("tools: read", "docs/get docs/put db/get"),
        ("tools: none", ""),
        ("tools: none\nextensions: db", "db/get"),
        ("tools: '*, ext:docs'", "docs/get docs/put"),
        ("tools: ext:Docs/get, mcp__db", "docs/get db/get"),
        ("tools: mcp__docs__put", "docs/put"),
        ("tools: mcp__absent", ""),
        ("tools: ext:db\nextensions: [docs]", ""),
        ("extensions: false", ""),
        ("extensions: {docs: {command: x}}", ""),
        ("extensions: docs, db\nexclude_extensions: docs", "db/get"),
        ("tools: ext:db\nisolated: true", ""),
        ("disallowed_tools: put, mcp__db", "docs/get"),
        ("tools: {'docs_*': false}", "db/get"),
        ("tools: {'*': false, docs_get: true}", "docs/get"),
    ] {
        let read = agent(header);
        let all = [("docs", "get"), ("docs", "put"), ("db", "get")];
        let allowed = all.iter().filter(|(server, tool)| read.mcp_tool_allowed(server, tool));
        assert_eq!(allowed.map(|(server, tool)| format!("{server}/{tool}")).collect::<Vec<_>>().join(" "), expected);
        for server in ["docs", "db"] {
            assert_eq!(read.mcp_server_allowed(server), expected.contains(server), "{header}: {server}");
        }
    }
    let asking = agent("ask_tools: ext:docs");
    assert_eq!([call(&asking, "mcp__docs__put", ""), call(&asking, "mcp__db__get", "")], [Ask, Allow]);
}

#[test]
fn nesting_is_off_until_the_file_asks_for_it() {
    for (header, expected) in [
        ("", [false, false]),
        ("tools: '*'", [false, false]),
        ("allowed_subagents: all", [true, true]),
        ("allowed_subagents: PLAN\ntools: read", [true, false]),
        ("allowed_subagents: none\ntools: Task", [false, false]),
        ("tools: Agent(plan, other)", [true, false]),
        ("allowedAgents: plan", [false, false]),
        ("allowedAgents: plan\nallowNestedSubagents: true", [true, false]),
        ("allowedAgents:\ntools: subagent", [false, false]),
        ("tools: Task\ndisallowedTools: Task(Plan)", [false, true]),
        ("permission:\n  task: {'*': deny, 'ex*': allow}", [false, true]),
    ] {
        let read = agent(header);
        assert_eq!(["Plan", "Explore"].map(|name| read.may_spawn(name)), expected, "{header}");
        assert_eq!(read.nests(), expected.contains(&true), "{header}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// The shell is the judge: whatever passes must start the one program, once, and do nothing else.
    #[test]
    fn what_passes_a_pattern_is_one_command_to_the_shell(rest in " ([ a;&|()<>'\"\\\\#$`\n]| other |'a;'){0,8}") {
        let command = format!("allowed{rest}");
        if call(&agent("tools: Bash(allowed:*)"), "bash", &command) == Allow {
            let folder = tempfile::tempdir().unwrap();
            let script = format!("allowed() {{ echo once; }}; other() {{ echo other >&2; }}\n{command}");
            let ran = std::process::Command::new("bash").args(["-c", &script]).current_dir(&folder).output().unwrap();
            prop_assert_eq!((&ran.stdout[..], &ran.stderr[..]), (&b"once\n"[..], &b""[..]));
            prop_assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }

    #[test]
    fn a_wildcard_matches_as_a_glob_does(pattern in "([ab?]\\*?){0,4}", text in "[ab]{0,6}") {
        let glob = globset::Glob::new(&format!("x{pattern}")).unwrap().compile_matcher();
        prop_assert_eq!(wildcards::Wildcards::StarAndQuestionMark.matches(&pattern, &text), glob.is_match(format!("x{text}")));
    }
}

#[test]
fn a_child_is_asked_and_denied_wherever_its_parent_is() {
    let commands = ["git status", "git push", "rm x", "git status; rm x"];
    for (above, expected) in [
        ("tools: read", [Allow, Allow, Allow, Allow]),
        ("ask_tools: bash", [Ask, Ask, Ask, Ask]),
        ("tools: Bash(git status:*)", [Allow, Ask, Ask, Ask]),
        (r#"permission: {bash: {"git push": ask}}"#, [Allow, Ask, Allow, Ask]),
        (r#"permission: {bash: {"*": ask, "git *": allow, "git push": deny}}"#, [Allow, Deny, Ask, Ask]),
        (r#"permission: {bash: {"rm *": deny}}"#, [Allow, Allow, Deny, Deny]),
        ("tools: read\ndisallowed_tools: bash", [Deny, Deny, Deny, Deny]),
        ("tools: Bash(git status:*)\npermissionMode: dontAsk", [Allow, Deny, Deny, Deny]),
    ] {
        let (mut child, mut grandchild) = (agent(""), agent(""));
        child.take_restrictions_of(&agent(above));
        grandchild.take_restrictions_of(&child);
        for below in [child, grandchild] {
            assert_eq!(commands.map(|command| call(&below, "bash", command)), expected, "{above}");
            assert_eq!(call(&below, "write", "x"), if above.ends_with("dontAsk") { Deny } else { Allow }, "{above}");
        }
    }
}

#[test]
fn children_may_have_what_a_list_leaves_out_but_not_what_is_refused() {
    for (above, has_mcp, may_start_plan) in [
        ("tools: Read, Agent(middle)", true, true),
        ("tools: none\nallowed_subagents: middle", true, true),
        ("extensions: other", true, true),
        ("extensions: false", false, true),
        ("exclude_extensions: db", false, true),
        ("disallowedTools: mcp__db__get, Agent(Plan)", false, false),
        ("permission: {db_*: deny, task: {plan: deny}}", false, false),
        ("allowedAgents: middle", true, false),
    ] {
        let mut child = agent("allowed_subagents: all");
        child.take_restrictions_of(&agent(above));
        assert_eq!(
            (child.mcp_tool_allowed("db", "get"), child.may_spawn("Plan")),
            (has_mcp, may_start_plan),
            "{above}"
        );
        assert_eq!(child.tools, Vec::from_iter(Tool::defaults()), "{above}");
    }
}

#[test]
fn a_limit_on_depth_only_tightens_on_the_way_down() {
    let (mut child, mut teammate) = (agent("maxSubagentDepth: 9"), agent(""));
    child.take_restrictions_of(&agent("maxSubagentDepth: 3"));
    teammate.take_restrictions_of_leader(&child);
    assert_eq!([2, 3].map(|depth| child.may_nest_at(depth)), [true, false]);
    assert_eq!([1, 2].map(|depth| teammate.may_nest_at(depth)), [true, false]);
    for depth in [0, 1] {
        let leaf = agent(&format!("allowed_subagents: all\nmaxSubagentDepth: {depth}"));
        assert!(!leaf.nests() && !leaf.may_add_teammate("Plan"));
    }
}

#[test]
fn a_list_is_the_whole_list_wherever_its_program_says_so() {
    for (dialect, header, has_mcp) in [
        (Dialect::Pi, "tools: read", true),
        (Dialect::Pi, "tools: read\nsystemPromptMode: replace", false),
        (Dialect::ClaudeCode, "tools: read", false),
        (Dialect::ClaudeCode, "tools: Read\nmcpServers: [db]", false),
        (Dialect::ClaudeCode, "tools: Read, mcp__db__*", true),
        (Dialect::ClaudeCode, "tools: '*'", true),
        (Dialect::ClaudeCode, "disallowedTools: Bash", true),
    ] {
        assert_eq!(agent_of(dialect, header).mcp_tool_allowed("db", "get"), has_mcp, "{dialect:?}: {header}");
    }
}

#[test]
fn to_opencode_every_way_to_change_a_file_is_one() {
    for (header, may_change) in [
        ("tools: {edit: false}", false),
        ("tools: {write: false, edit: true}", false),
        ("tools: {edit: false, write: true}", false),
        ("tools: {patch: false}", false),
        ("permission: {write: deny}", false),
        ("tools: {'*': false, edit: true}", true),
        ("tools: {write: true, edit: true, patch: false}", true),
    ] {
        let tools = agent_of(Dialect::Opencode, header).tools;
        assert_eq!([Tool::Write, Tool::Edit].map(|tool| tools.contains(&tool)), [may_change; 2], "{header}");
    }
}

#[test]
fn rules_that_were_stored_without_a_syntax_keep_their_meaning() {
    let rules = json!([[
        { "tool": "bash", "pattern": "ls ?", "verdict": "allow" },
        { "tool": "bash", "verdict": "deny" },
        { "tool": "external_directory", "verdict": "deny" },
    ]]);
    let stored = json!({ "name": "a", "source": "project", "tools": ["read", "bash"], "rules": rules });
    let read: Definition = serde_json::from_value(stored).unwrap();
    assert_eq!(
        [call(&read, "bash", "ls ?"), call(&read, "bash", "ls a"), call(&read, "read", "/a")],
        [Allow, Deny, Allow]
    );
}

#[test]
fn another_name_for_an_argument_gets_past_no_pattern() {
    let header = "permission: {bash: {'rm *': deny}, read: {'*.env': deny}, task: {general-purpose: deny}}";
    for (tool, args) in [
        ("bash", json!({ "cmd": "rm a" })),
        ("bash", json!({ "Command": "rm a" })),
        ("read", json!({ "filePath": ".env" })),
        ("Agent", json!({ "agent": "general-purpose" })),
        ("Agent", json!({ "subagent_type": "" })),
    ] {
        assert!(agent(header).denies(tool, args.as_object().unwrap()), "{args}");
    }
}

#[test]
fn rules_that_would_slow_every_call_are_a_problem() {
    for (header, limit) in [
        (format!("tools: {}", "read ".repeat(1001)), "1000 entries"),
        (format!("permission: {{bash: {{{}}}}}", "a: deny, ".repeat(1001)), "1000 entries"),
        (format!("permission: {{bash: {{{}}}}}", "'*a?b*': deny, ".repeat(205)), "1024 bytes"),
    ] {
        assert!(problem(&header).contains(limit));
    }
}

fn at_work(header: &str) -> Arc<Definition> {
    Arc::new(agent_of(Dialect::Opencode, header)).in_folders("/home/me/secret".into(), Some("/home/me".as_ref()))
}

#[test]
fn a_denied_path_is_denied_however_it_is_spelled() {
    let careful = at_work("permission: {read: {'keys/*': deny, '*secret*': deny, '~/notes/*': deny}}");
    for path in ["keys/a", "b/../keys/a", "/home/me/secret/keys/a", "~/secret/keys/a", "../notes/a", "b/secret"] {
        assert_eq!(call(&careful, "read", path), Deny, "{path}");
    }
    assert_eq!(call(&careful, "read", "/home/me/secret/a"), Ask);
}

#[test]
fn external_directory_rules_every_path_outside_the_workspace() {
    let homely = at_work("permission: {external_directory: {'*': deny, '$HOME/lib/**': allow, '/tmp/*': ask}}");
    for (path, expected) in [
        (".", Allow),
        ("/home/me/secret/a", Allow),
        ("../secret2/a", Deny),
        ("~/a", Deny),
        ("../lib", Allow),
        ("~/lib/../a", Deny),
        ("/tmp/a", Ask),
    ] {
        assert_eq!(["read", "write", "ls"].map(|tool| call(&homely, tool, path)), [expected; 3], "{path}");
    }
    assert!(homely.always_asks("bash"));
    assert_eq!(call(&at_work("permission: {external_directory: {'/a/b/*': deny}}"), "grep", "/a"), Ask);
    let listing = at_work("permission: {'*': deny, read: allow, bash: allow}");
    assert_eq!(
        [call(&listing, "read", "a"), call(&listing, "read", "/a"), call(&listing, "bash", "ls")],
        [Allow, Deny, Allow]
    );
    assert!(!at_work("permission: {external_directory: allow}").always_asks("bash"));
}

#[test]
fn a_limit_that_cannot_be_enforced_makes_its_tools_ask() {
    for (header, expected) in [
        ("toolTimeoutMs: 500", [false, true, true]),
        ("toolBudget: {hard: 3}", [true, false, false]),
        ("toolBudget: {hard: 3, block: '*'}", [true, true, true]),
    ] {
        assert_eq!(["read", "bash", "mcp__db__get"].map(|tool| agent(header).always_asks(tool)), expected, "{header}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn in_opencode_the_last_rule_that_matches_decides(
        rules in prop::collection::vec(("\\*|bash|b\\?sh|read", "\\*|[ab?]\\*?[ab?]?", 0..3_usize), 1..6),
        command in "[ab]{1,3}",
    ) {
        let row = |(tool, pattern, verdict): &(_, _, usize)| {
            json!({ "action": tool, "resource": pattern, "effect": (["allow", "ask", "deny"][*verdict]) })
        };
        let read = agent_of(Dialect::Opencode, &format!("permission: {}", json!(rules.iter().map(row).collect::<Vec<_>>())));
        let fits = |pattern: &str, text: &str| globset::Glob::new(pattern).unwrap().compile_matcher().is_match(text);
        let last = rules.iter().rfind(|(tool, pattern, _)| fits(tool, "bash") && fits(pattern, &command));
        let expected = last.map_or(Allow, |(.., verdict)| [Allow, Ask, Deny][*verdict]);
        prop_assert_eq!(call(&read, "bash", &command), expected);
        prop_assert!(expected == Deny || read.tools.contains(&Tool::Bash));
    }
}
