//! What agent files mean, however untidily they are written.

use api::{AgentSource, Code, Isolation, SandboxMode, Seconds, ServiceTier, Thinking};
use journal::definition::{Dialect, Memory, PromptMode, Skills};
use journal::tool::Tool;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use workspace::encoding::decode;

use super::*;

pub(super) fn agent(header: &str) -> Definition {
    parse_inline(&format!("---\n{header}\n---\nBody.\n")).unwrap_or_else(|error| panic!("{header}: {error}"))
}

/// As if its file were in that program's folder.
pub(super) fn agent_of(dialect: Dialect, header: &str) -> Definition {
    let text = format!("---\n{header}\n---\nBody.\n");
    let read = parse::parse(&Document::split(&text).unwrap(), "agent", (AgentSource::User, Some(dialect)), None);
    read.unwrap_or_else(|broken| panic!("{header}: {}", broken.problem))
}

pub(super) fn problem(header: &str) -> String {
    let error = parse_inline(&format!("---\n{header}\n---\nBody.\n")).expect_err(header);
    assert_eq!(error.code, Code::InvalidAgent);
    error.detail
}

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

const EVERY_KEY: &str = "name: checker\ndisplay_name: The Checker\ndescription: Checks\ncolor: red\n\
    tools: read, bash, grep\ndisallowed_tools: grep\nask_tools: bash\nextensions: docs, db\nexclude_extensions: db\n\
    isolated: yes\nskills: [a, b]\nmodel: 4.10\nthinking: HIGH\nservice_tier: flex\nmax_turns: '12'\nwrap_up_turns: 2\n\
    max_duration_seconds: 1.5\nmax_tokens: 20,000\nmax_cost_usd: \"0.25\"\nprompt_mode: append\nmemory: local\n\
    isolation: off\nsetup: npm ci\nsandbox: read_only\nallowed_subagents: Plan\ninherit_context: true\n\
    run_in_background: no\npersist_session: false\noutput_transcript: No\nsession_dir: logs\n\
    tool_guideline: ' Use last '\nenabled: off";

#[test]
fn every_key_is_read() {
    let read = agent(EVERY_KEY);
    let expected = Definition {
        display_name: Some("The Checker".into()),
        description: Some("Checks".into()),
        color: Some("red".into()),
        tools: vec![Tool::Read, Tool::Bash],
        ask_tools: vec!["bash".into()],
        isolated: true,
        rules: read.rules.clone(),
        delegates: true,
        skills: Skills::Preloaded(vec!["a".into(), "b".into()]),
        model: Some("4.10".into()),
        thinking: Some(Thinking::High),
        service_tier: Some(ServiceTier::Flex),
        max_turns: Some(12),
        wrap_up_turns: Some(2),
        max_duration: Seconds::try_from(1.5).ok(),
        max_tokens: Some(20_000),
        max_cost_usd: Some(0.25),
        prompt_mode: PromptMode::Append,
        memory: Some(Memory::Local),
        isolation: Some(Isolation::Off),
        setup: Some("npm ci".into()),
        sandbox: Some(SandboxMode::ReadOnly),
        inherit_context: Some(true),
        run_in_background: Some(false),
        persist_session: false,
        output_transcript: false,
        session_dir: Some("logs".into()),
        tool_guideline: Some("Use last".into()),
        enabled: false,
        ..Definition::new("checker", AgentSource::User, "Body.")
    };
    assert_eq!(read, expected);
}

#[test]
fn the_stored_form_leaves_out_defaults_and_loses_only_the_body() {
    let plain = agent("tools: read\nmax_turns: 0\nmax_cost_usd: 0\nmodel:\nmemory: none");
    let stored = r#"{"name":"agent","source":"user","tools":["read"]}"#;
    assert_eq!(serde_json::to_string(&plain).unwrap(), stored);
    for definition in [plain, agent(EVERY_KEY)] {
        assert_eq!(
            serde_json::from_str::<Definition>(&serde_json::to_string(&definition).unwrap()).unwrap(),
            Definition { body: String::new(), ..definition }
        );
    }
}

#[test]
fn the_keys_of_other_programs_keep_their_meaning() {
    let claude = agent("maxTurns: 3\neffort: low\nbackground: true\npermissionMode: plan\nsandbox: workspace");
    assert_eq!(
        (claude.max_turns, claude.thinking, claude.run_in_background),
        (Some(3), Some(Thinking::Low), Some(true))
    );
    assert_eq!((claude.sandbox, claude.tools.contains(&Tool::Write)), (Some(SandboxMode::ReadOnly), false));
    let opencode = agent("mode: subagent\nsteps: 7\ndisable: true\nenabled: true");
    assert_eq!((opencode.max_turns, opencode.enabled, opencode.warnings.len()), (Some(7), false, 0));
    let pi = agent("systemPromptMode: append\ninheritSkills: false\nthinking: false");
    assert_eq!((pi.prompt_mode, pi.skills, pi.thinking), (PromptMode::Append, Skills::Off, Some(Thinking::Off)));
}

#[test]
fn of_two_keys_for_one_limit_the_smaller_counts() {
    for header in ["timeoutMs: 1500\nmax_duration_seconds: 9", "max_duration_seconds: 1.5\nmaxExecutionTimeMs: 9000"] {
        assert_eq!(agent(header).max_duration, Seconds::try_from(1.5).ok(), "{header}");
    }
    assert_eq!(agent("turnBudget: {\"maxTurns\": 4}\nmax_turns: 0").max_turns, Some(4));
}

#[test]
fn an_agent_that_is_to_run_in_something_else_is_a_problem() {
    for header in ["runner:\n  type: external-cli\n  command: x", "launcher: jail", "machine: lab"] {
        assert!(problem(header).contains("a command or a machine"), "{header}");
    }
    assert_eq!(agent("runner: codex").runner.as_deref(), Some("codex"));
    assert_eq!(agent("runner: {type: pi}"), agent("runner:"));
}

#[test]
fn a_file_outside_any_programs_folder_shows_its_dialect_by_its_header() {
    for (header, dialect) in [
        ("tools: read, Bash(ls:*)", Dialect::Pi),
        ("tools: None\npermission: {bash: ask}", Dialect::Pi),
        ("tools: Read, WebFetch", Dialect::ClaudeCode),
        ("mode: subagent", Dialect::Opencode),
        ("tools: read\ninheritProjectContext: true", Dialect::PiSubagents),
    ] {
        assert_eq!(agent(header).dialect, dialect, "{header}");
    }
    assert_eq!(agent_of(Dialect::Pi, "tools: Read\nmode: all").dialect, Dialect::Pi);
}

#[test]
fn a_file_is_in_the_dialect_of_its_folder_or_of_the_one_that_it_links_to() {
    let disk = workspace::fixture::Folders::new();
    disk.write(".claude/agents/a.md", "");
    disk.link(".pi/agents/linked.md", ".claude/agents/a.md");
    for (path, dialect) in [
        (".claude/agents/team/a.md", Some(Dialect::ClaudeCode)),
        (".opencode/agent/a.md", Some(Dialect::Opencode)),
        (".claude/worktrees/x/.pi/agents/a.md", Some(Dialect::Pi)),
        (".pi/agents/linked.md", Some(Dialect::ClaudeCode)),
        (".agents/agents/a.md", None),
    ] {
        assert_eq!(dialect::of_file(&disk.path(path)), dialect, "{path}");
    }
}

#[test]
fn a_description_is_read_as_its_author_meant_it() {
    let example = "Reviews. <example>\nContext: A change\nuser: \"Check it\"\nName: x\n</example>";
    for (written, meant) in [
        ("Use when: tests fail", "Use when: tests fail"),
        ("Use when: issue #12 is open", "Use when: issue #12 is open"),
        ("Fixes bug #12: crashes", "Fixes bug #12: crashes"),
        ("Reviews # for now", "Reviews"),
        ("Examples:", "Examples:"),
        (r"One: a\n\nTwo: b", r"One: a\n\nTwo: b"),
        (r#""One\nTwo""#, "One\nTwo"),
        (r#""Say "hi" to C:\users""#, r#"Say "hi" to C:\users"#),
        ("'It's fine'", "It's fine"),
        ("\"Quoted\" at first", "\"Quoted\" at first"),
        ("[beta]", "[beta]"),
        ("[beta] Reviews", "[beta] Reviews"),
        ("*Bold* and `code`", "*Bold* and `code`"),
        ("#1 reviewer", "#1 reviewer"),
        ("Spills\n  over: two\n  lines", "Spills over: two lines"),
        ("Spills\nto the margin\n\nNote: twice", "Spills to the margin\nNote: twice"),
        ("\n  Use when: tests fail", "Use when: tests fail"),
        (">-\n  Folded\n  text", "Folded text"),
        ("|\n\tWith\n\ttabs", "With\ntabs"),
        ("|\n  Keeps\n    tools: bash", "Keeps\n  tools: bash"),
        (example, &example.replace('\n', " ")),
    ] {
        for other in ["", "\nsetup: echo a: b"] {
            let read = agent(&format!("name: a\ndescription: {written}\ntools: read{other}"));
            assert_eq!(read.description.as_deref(), Some(meant));
            assert_eq!((&*read.name, read.tools, read.warnings), ("a", vec![Tool::Read], vec![]), "{written}");
        }
    }
}

#[test]
fn a_colour_is_not_a_comment() {
    assert_eq!(agent("color: #ff8800").color.as_deref(), Some("#ff8800"));
    assert_eq!(agent("color: # none yet").color, None);
    assert_eq!(agent("color: red # or blue").color.as_deref(), Some("red"));
}

#[test]
fn a_restriction_is_never_taken_for_part_of_a_description() {
    for line in [
        "  tools: read",
        "\tTools: read",
        "tools:read",
        "\u{200b}tools:read",
        "tools = read",
        "tools：read",
        "<example>\ntools: read",
    ] {
        assert_eq!(agent(&format!("description: Reviews\n{line}")).tools, [Tool::Read], "{line}");
    }
    assert!(problem("description: Reviews\ntools read, grep").contains("line 3"));
}

#[test]
fn what_an_editor_or_a_web_page_does_to_a_header_changes_nothing() {
    let tidy = "name: \"a\"\n\"model\": 'b/c'\ndescription: \"Reads\"\nmax-turns: \"5\"\nsandbox: read-only\n\
        tools:\n  - \"read\"\n  - bash\n  - ls\ndisallowed_tools: ls, grep\npermission:\n  \"bash\": \"ask\"\n  edit: deny";
    let requoted = |quotes: [char; 2]| {
        let mut marks = quotes.into_iter().cycle();
        tidy.chars().map(|c| if matches!(c, '"' | '\'') { marks.next().unwrap() } else { c }).collect()
    };
    let quoted = [['“', '”'], ['‘', '’'], ['„', '“'], ['«', '»']].map(requoted);
    let replaced = [
        (" ", "\u{a0}"),
        (" ", "\u{202f}"),
        ("\n", "\n\u{200b}"),
        (": ", ": \u{feff}"),
        ("ls", "ls\u{200b}"),
        ("-t", "\u{2011}t"),
        ("-o", "–o"),
        (", ", "，"),
    ];
    for header in quoted.into_iter().chain(replaced.map(|(from, to)| tidy.replace(from, to))) {
        for other in ["", "\nsetup: echo a: b"] {
            assert_eq!(agent(&format!("{header}{other}")), agent(&format!("{tidy}{other}")), "{header}");
        }
    }
    assert_eq!(agent("description: “A” or “B”").description.as_deref(), Some("“A” or “B”"));
}

#[test]
fn punctuation_does_not_undo_a_restriction() {
    for list in ["bash|write", "bash/write", "Bash, Write.", "\n  -bash\n  -write", "\n  •bash\n  •write"] {
        assert_eq!(agent(&format!("disallowed_tools: {list}")), agent("disallowed_tools: bash, write"), "{list}");
        assert_eq!(agent(&format!("ask_tools: {list}")).ask_tools, ["bash", "write"], "{list}");
    }
    assert_eq!(agent("disallowed_tools: docs-read, ext:db/read, db.read").tools, Vec::from_iter(Tool::defaults()));
}

#[test]
fn words_beside_a_restriction_do_not_undo_it() {
    for list in ["bash write (too risky)", "Bash (rm:*), why: write", "bash write\n\t- !too:"] {
        let read = agent(&format!("tools: bash, write, ls\ndisallowed_tools: {list}"));
        assert_eq!(read.tools, [Tool::Ls], "{list}");
    }
}

#[test]
fn a_problem_names_its_line_and_its_cause() {
    for (header, cause) in [
        ("max_turns: many", "`max_turns`: expected a whole number, or 0 for no limit, found `many`"),
        ("max_turns: -1", "whole number"),
        ("max_turns: 99999999999", "smaller"),
        ("max_tokens: 100.000", "whole number"),
        ("max_cost_usd: 0,5", "2.5"),
        ("max_cost_usd: nan", "2.5"),
        ("max_duration_seconds: 1e300", "seconds"),
        ("sandbox: strict", "read-only, workspace"),
        ("thinking: lots", "minimal"),
        ("isolated: maybe", "true or false"),
        ("permissionMode: careful", "plan"),
        ("tools: [read, grep", "never closed"),
        ("tools: Bash(git diff", "parentheses"),
        ("disallowed_tools: {bash: true}", "a list of names"),
        ("permission: {bash: never}", "allow, ask, deny"),
        ("name: \"a\\nb\"", "one line"),
        ("description: \"open", "never closed"),
        ("description: 'open\ntools: read\nfor: users'", "never closed"),
        ("{{{ ][", "`key: value`"),
        ("just words", "`key: value`"),
    ] {
        let detail = problem(&format!("color: red\n{header}"));
        assert!(detail.contains("line 3: ") && detail.contains(cause), "{header}: {detail}");
    }
    let unclosed = parse_inline("\n\n---\nname: a\n\nBody.").unwrap_err().detail;
    assert!(unclosed.contains("line 3: the header never closes"), "{unclosed}");
    assert!(parse_inline("Body.").unwrap_err().detail.contains("no header"));
}

#[test]
fn a_repeated_key_is_a_problem_only_where_choosing_could_widen() {
    assert!(problem("tools: read\nTools: read, bash").contains("line 3: `Tools`: line 2"));
    assert_eq!(agent("tools: read\ntools: read").tools, [Tool::Read]);
    let read = agent("model: a\nmodel: b");
    assert_eq!((read.model.as_deref(), read.warnings.len()), (Some("b"), 1));
}

#[test]
fn what_is_unknown_is_a_warning() {
    let read = agent("flavour: mint\ntools: read, Imaginary\nextensions: ./mine.ts\nmcpServers: {db: {command: x}}");
    let warnings = read.warnings.join("\n");
    for part in ["line 2: unknown key `flavour`", "`Imaginary`", "`./mine.ts` is a pi extension", "cannot define"] {
        assert!(warnings.contains(part), "{warnings}");
    }
}

#[test]
fn a_list_that_only_takes_tools_away_leaves_none_and_says_so() {
    for list in ["'!bash'", "\n  -read\n  -grep"] {
        let read = agent(&format!("tools: {list}"));
        assert!(read.tools.is_empty() && read.warnings.concat().contains("only takes tools away"), "{list}");
    }
}

#[test]
fn aliases_work_but_cannot_blow_up() {
    assert_eq!(agent("ask_tools: &some [read]\ntools: *some").tools, [Tool::Read]);
    let bomb: String = (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    assert_eq!(agent(&format!("k0: &k0 x\n{bomb}tools: read")).tools, [Tool::Read]);
}

fn encode(text: &str, encoding: usize) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

fn one_of(choices: &[&'static str]) -> impl Strategy<Value = &'static str> + use<> {
    prop::sample::select(choices.to_vec())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn how_a_file_is_saved_and_spelled_changes_nothing(
        encoding in 0..4_usize,
        ending in one_of(&["\n", "\r\n", "\r", " \n", "\t\r\n"]),
        lead in one_of(&["", "\n", " \n\n"]),
        margin in one_of(&["", "  ", "\t"]),
        gap in one_of(&[" ", "\t", "   ", "\u{a0}"]),
        key in one_of(&["max_turns", "maxTurns", "MAX-TURNS", "Max Turns", "\"max_turns\""]),
        turns in one_of(&["5", "'5'", "\" 5\"", "5 # few", "5.0"]),
        tools in one_of(&["read, ls", "[read, LS]", "'read,ls,'", "\n- read\n- ls", "\n\t- read\n\t- ls", "read List"]),
    ) {
        let header = format!("description:{gap}Café — “ok”\n{key}:{gap}{turns}\ntools:{gap}{tools}");
        let header = format!("\n{header}").replace('\n', &format!("\n{margin}"));
        let text = format!("{lead}---{header}\n---\nBody.\n").replace('\n', ending);
        fuzz::check(text.as_bytes());
        let read = parse_inline(&decode(&encode(&text, encoding)).unwrap());
        prop_assert_eq!(read, Ok(agent("description: Café — “ok”\nmax_turns: 5\ntools: read, ls")));
    }

    #[test]
    fn after_an_unquoted_colon_the_whole_line_is_the_description(text in "[A-Z][a-z ]{0,8}[a-z]: [ -~]{0,30}[!-~]") {
        let read = agent(&format!("description: {text}\ntools: read"));
        prop_assert_eq!((read.description, read.tools), (Some(text), vec![Tool::Read]));
    }

    #[test]
    fn no_noise_in_a_header_makes_a_restriction_vanish(
        noise in prop::collection::vec("(description: |color: |x: |  |- )?[-a:#*&!|>'\"{}\\[\\],?%@é \t]{0,8}", 0..4),
        at in 0..4_usize,
    ) {
        // Indented lines go on with the list, where a `*` rightly adds every tool.
        let mut continuation = noise.iter().skip(at).take_while(|line| !line.starts_with(char::is_alphabetic));
        prop_assume!(!continuation.any(|line| line.starts_with([' ', '\t']) && line.contains('*')));
        let mut lines = noise.clone();
        lines.insert(at.min(noise.len()), "tools: read".to_owned());
        if let Ok(read) = parse_inline(&format!("---\n{}\n---\n", lines.join("\n"))) {
            prop_assert!(!read.tools.contains(&Tool::Bash) || read.body.contains("tools: read"), "{lines:?}");
        }
    }

    #[test]
    fn any_text_gives_an_agent_or_a_problem_with_a_line(text in "(?s)([\x01-\x7f]|[^\x00]){0,200}") {
        fuzz::check(format!("---\n{text}\n---\n").as_bytes());
    }

    #[test]
    fn a_segment_is_safe_and_tells_names_apart(a in "[a./\\\\ é\0]{0,6}", b in "[a./\\\\ é\0]{0,6}") {
        let segment = places::segment(&a);
        prop_assert!(!segment.is_empty() && !segment.starts_with('.') && !segment.contains(['/', '\\', '\0']));
        prop_assert_eq!(segment == places::segment(&b), a == b);
    }
}
