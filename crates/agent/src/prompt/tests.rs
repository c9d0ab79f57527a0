//! What goes into a system prompt, and what stays out.

use std::sync::Arc;

use api::SandboxMode;
use workspace::fixture::Folders;
use workspace::sandbox::{Sandbox, Settings};

use super::*;
use crate::definition::parse_inline;

/// The prompt and the sandbox of an agent that works in `repo/sub`.
fn spawn(disk: &Folders, header: &str, parent_prompt: Option<ParentPrompt>) -> (SystemPrompt, Policy) {
    let definition = parse_inline(&format!("---\n{header}\n---\nThe body.")).unwrap();
    let (cwd, server_home, user_home) = (&disk.path("repo/sub"), &disk.path("server"), disk.path("user"));
    let variables = [("HOME".to_owned(), user_home.display().to_string())].into();
    let (user_home, owner) = (Some(user_home.as_path()), "ops");
    let definition = Arc::new(definition).in_folders(cwd.clone(), user_home);
    let policy = Sandbox::with_variables(Settings::default(), server_home, variables).policy(
        definition.sandbox.unwrap_or(SandboxMode::Workspace),
        cwd,
        grants(&definition, cwd, server_home, owner),
    );
    let (wording, git_status) = (Wording::Full, &|_: &Policy| Some(" M draft.txt\n".repeat(45)));
    let surroundings = Surroundings {
        worktree: None,
        cwd: &Location::of(cwd),
        parent_prompt,
        policy: &policy,
        server_home,
        user_home,
        owner,
        wording,
        git_status,
    };
    (system_prompt(&definition, &surroundings), policy)
}

fn text(disk: &Folders, header: &str) -> String {
    spawn(disk, header, None).0.text
}

fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part} in {text}")).1);
}

#[test]
fn the_body_is_followed_by_the_projects_instructions_unless_the_file_says_no() {
    let disk = Folders::new();
    disk.write("repo/AGENTS.md", "House rules.");
    let own = spawn(&disk, "", Some(ParentPrompt::OfRun("Parent rules."))).0.text;
    assert_in_order(&own, &["The body.", "House rules.", "repo/sub", std::env::consts::OS, "trunk"]);
    assert!(!own.contains("Parent rules."));
    for header in ["inheritProjectContext: false", "omitClaudeMd: true", "prompt_mode: replace"] {
        assert!(!text(&disk, header).contains("House rules."), "{header}");
    }
    assert!(text(&disk, "systemPromptMode: replace\ninheritProjectContext: true").contains("House rules."));
}

#[test]
fn append_follows_the_parent_or_else_the_projects_instructions() {
    let disk = Folders::new();
    disk.write("repo/AGENTS.md", "Root rules.");
    disk.write("repo/CLAUDE.md", "Unused.");
    disk.write("repo/sub/CLAUDE.md", "\u{feff}Near rules.\r\n");
    let own = text(&disk, "prompt_mode: append");
    assert_in_order(&own, &["You are a coding agent.", "Root rules.", "Near rules.", "trunk", "The body."]);
    assert!(!own.contains("Unused."));
    let child = spawn(&disk, "prompt_mode: append", Some(ParentPrompt::OfClient("Parent rules."))).0.text;
    assert!(child.starts_with("Parent rules.") && child.contains("The body.") && !child.contains("Root rules."));
    for parent in ["Parent rules.", &own] {
        let child = spawn(&disk, "prompt_mode: append", Some(ParentPrompt::OfRun(parent))).0.text;
        assert_eq!(child.matches("Root rules.").count(), 1);
    }
}

#[test]
fn the_date_and_the_status_come_last_and_only_a_run_that_can_do_harm_gets_the_status() {
    let disk = Folders::new();
    let own = text(&disk, "prompt_mode: append");
    assert_in_order(
        &own,
        &["Sandbox: ", "Network: ", "The body.", "This run began on 2", " M draft.txt", "[and 5 more]"],
    );
    for header in ["tools: read, grep", "sandbox: read-only"] {
        assert!(!text(&disk, header).contains("draft.txt"), "{header}");
    }
    let child = spawn(&disk, "prompt_mode: append", Some(ParentPrompt::OfRun(&own))).0.text;
    assert!(child.starts_with(&own) && child.matches("<git_status>").count() == 1);
}

/// The words in angle brackets that the prompt took from files, in order.
fn marks(text: &str) -> String {
    text.split("<<").skip(1).filter_map(|rest| Some(rest.split_once(">>")?.0)).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_agent_gets_the_files_that_its_own_program_reads() {
    let disk = Folders::new();
    for (path, mark) in [
        ("user/.claude/CLAUDE.md", "claude-user"),
        ("user/.config/opencode/AGENTS.md", "opencode-user"),
        ("user/.pi/agent/AGENTS.md", "pi-user"),
        ("AGENTS.md", "above"),
        ("repo/AGENTS.md", "overridden"),
        ("repo/AGENTS.override.md", "override"),
        ("repo/CLAUDE.md", "claude"),
        ("repo/.claude/CLAUDE.md", "hidden"),
        ("repo/.claude/rules/deep/style.md", "rule"),
        ("repo/CLAUDE.local.md", "local"),
        ("repo/sub/AGENTS.md", "near"),
    ] {
        disk.write(path, format!("<<{mark}>>"));
    }
    disk.link("repo/.claude/rules/loop", "repo/.claude/rules");
    for (header, expected) in [
        ("", "override near"),
        ("inheritGlobalContext: true", "pi-user override near"),
        ("mode: subagent", "opencode-user override near"),
        ("tools: Read", "claude-user claude hidden rule local near"),
    ] {
        assert_eq!(marks(&text(&disk, header)), expected, "{header}");
    }
}

#[test]
fn imports_are_followed_once_each_and_not_in_code() {
    let disk = Folders::new();
    let root = "See @docs/a.md, (@docs/two\\ words.md#top) and ask @nobody or me@code.md.\n`see @code.md`\n\
        ````\n```\n@code.md\n````\n@docs/a.md @docs @1.md";
    disk.write("repo/CLAUDE.md", root);
    disk.write("repo/docs/a.md", "<<a>> @b.md @../CLAUDE.md");
    disk.write("repo/docs/b.md", "<<b>> @a.md");
    disk.write("repo/docs/two words.md", "<<two>>");
    disk.write("repo/code.md", "<<code>>");
    (1..8).for_each(|n| disk.write(&format!("repo/{n}.md"), format!("<<{n}>> @{}.md", n + 1)));
    let (prompt, _) = spawn(&disk, "", None);
    assert_eq!(marks(&prompt.text), "a b two 1 2 3 4 5");
    assert!(matches!(&prompt.warnings[..], [only] if only.contains("5 imports deep")), "{:?}", prompt.warnings);
}

#[test]
fn no_import_brings_in_what_the_agent_may_not_read_or_what_lies_outside_the_project() {
    let disk = Folders::new();
    for path in ["user/.ssh/key", "user/notes.md", "outside.md", "repo/.env", "server/token"] {
        disk.write(path, "SECRET");
    }
    disk.link("repo/link.md", "outside.md");
    disk.link("repo/sub/CLAUDE.md", "repo/.env");
    disk.write("repo/CLAUDE.md", "@~/.ssh/key @~/notes.md @../outside.md @link.md @.env");
    disk.write("user/.claude/CLAUDE.md", "@~/.ssh/key @../../server/token @../mine.md");
    disk.write("user/mine.md", "<<mine>>");
    let (prompt, _) = spawn(&disk, "tools: Read\npermission: {read: {'*.env': deny}}", None);
    assert!(!prompt.text.contains("SECRET"), "{}", prompt.text);
    assert_eq!((marks(&prompt.text), prompt.warnings.len()), ("mine".into(), 8), "{:?}", prompt.warnings);
}

#[test]
fn many_imports_stay_within_the_bounds() {
    let disk = Folders::new();
    disk.write("repo/AGENTS.md", (0..2000).map(|n| format!("@{n} ")).collect::<String>());
    (0..200).for_each(|n| disk.write(&format!("repo/{n}"), "x".repeat(1000)));
    let (prompt, _) = spawn(&disk, "", None);
    assert_eq!(prompt.text.matches("# Instructions from").count(), 100);
    assert!(prompt.text.matches("xxxx").count() * 4 < instructions::MAX_BYTES && !prompt.warnings.is_empty());
}

#[test]
fn a_skill_is_listed_with_its_description_unless_it_is_kept_from_the_model() {
    let disk = Folders::new();
    for (name, header) in [
        ("open", "description: >\n  <<open>> Use when: asked\ndisable-model-invocation: false"),
        ("manual", "description: <<manual>> Use when: asked\ndisable-model-invocation: true"),
        ("unclear", "description: <<unclear>>\ndisable-model-invocation: sometimes"),
        ("other", "description: <<other>>"),
    ] {
        disk.write(&format!("repo/.pi/skills/{name}/SKILL.md"), format!("---\n{header}\n---\n<<{name}-body>>"));
    }
    for (header, expected) in [
        ("", "open other"),
        ("skills: open, manual, unclear", "open-body"),
        ("disallowedTools: Skill(other)", "open"),
        ("permission: {skill: {'o?en': deny}}", "other"),
        ("tools: {skill: false}", ""),
    ] {
        assert_eq!(marks(&text(&disk, header)), expected, "{header}");
    }
}

#[test]
fn a_file_in_another_encoding_is_left_out_with_advice() {
    let disk = Folders::new();
    for path in ["repo/AGENTS.md", "repo/.pi/skills/tea.md", "repo/sub/.pi/agent-memory/agent/MEMORY.md"] {
        disk.write(path, b"Caf\xe9 au lait");
    }
    let (prompt, _) = spawn(&disk, "memory: project", None);
    assert!(!prompt.text.contains("au lait"));
    assert_eq!(prompt.warnings.iter().filter(|it| it.ends_with("save it as UTF-8")).count(), 3);
}

#[test]
fn memory_shows_its_first_lines_from_the_folder_of_its_scope() {
    let disk = Folders::new();
    for (scope, folder) in [
        ("user", "server/agent-memory/ops/a"),
        ("project", "repo/sub/.pi/agent-memory/a"),
        ("local", "repo/sub/.pi/agent-memory-local/a"),
    ] {
        let index = format!("{folder}/MEMORY.md");
        disk.write(&index, (1..=201).map(|line| format!("{scope} {line}.\n")).collect::<String>());
        let (prompt, policy) = spawn(&disk, &format!("name: a\nmemory: {scope}"), None);
        assert_in_order(&prompt.text, &[folder, &format!("{scope} 1."), &format!("{scope} 200.")]);
        assert!(!prompt.text.contains(" 201.") && !prompt.text.contains("read-only"));
        policy.write(&disk.path(&index), b"New").unwrap();
    }
}

#[test]
fn memory_is_read_only_for_an_agent_that_cannot_write() {
    let disk = Folders::new();
    let index = "server/agent-memory/ops/agent/MEMORY.md";
    disk.write(index, "A note.");
    for restriction in ["tools: read, bash", "sandbox: read-only"] {
        let (prompt, policy) = spawn(&disk, &format!("memory: user\n{restriction}"), None);
        assert_in_order(&prompt.text, &["read-only", "A note."]);
        assert!(policy.write(&disk.path(index), b"New").is_err());
    }
}

#[test]
fn skills_are_listed_or_preloaded_or_left_out() {
    let disk = Folders::new();
    disk.write("repo/.claude/skills/food/baking/SKILL.md", "---\nname: baking\n---\nKnead twice.");
    disk.write("user/.claude/skills/baking/SKILL.md", "Shadowed.");
    disk.write("server/skills/tea.md", "Steep it.");
    let listed = text(&disk, "");
    assert_in_order(&listed, &["- baking: ", "food/baking/SKILL.md", "- tea: "]);
    assert!(!listed.contains("Knead") && !listed.contains("user/"));
    let (preloaded, _) = spawn(&disk, "skills: Tea, baking, ../absent", None);
    assert_in_order(&preloaded.text, &["Steep it.", "Knead twice."]);
    assert!(!preloaded.text.contains("name:") && preloaded.warnings.concat().contains("../absent"));
    assert!(!text(&disk, "skills: false").contains("baking"));
}

#[test]
fn skills_and_memory_are_found_however_they_were_named_and_saved() {
    let disk = Folders::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    disk.write("repo/sub/.pi/agent-memory/agent/Memory.MD", "Café notes.\rMore.");
    disk.write("repo/.pi/skills/baking/skill.md", utf16("\u{feff}---\r\nname: baking\r\n---\r\nKnead twice."));
    disk.write("server/skills/Tea.MD", "\u{feff}Steep it.");
    let (prompt, _) = spawn(&disk, "memory: project\nskills: baking, tea", None);
    assert_in_order(&prompt.text, &["Memory.MD", "Café notes.\nMore.", ")\n\nKnead twice.", ")\n\nSteep it."]);
}

#[test]
fn no_symlink_brings_a_secret_into_the_prompt() {
    let disk = Folders::new();
    disk.write("server/private/MEMORY.md", "SECRET");
    disk.write("user/.ssh/key", "SECRET");
    disk.link("repo/sub/.pi/agent-memory/agent", "server/private");
    disk.link("repo/.pi/skills/baking/SKILL.md", "user/.ssh/key");
    disk.link("repo/AGENTS.md", "user/.ssh/key");
    disk.pipe("repo/sub/AGENTS.md");
    let (prompt, _) = spawn(&disk, "prompt_mode: append\nmemory: project\nskills: baking", None);
    assert!(!prompt.text.contains("SECRET"));
    assert_eq!(prompt.warnings.len(), 4, "{:?}", prompt.warnings);
}

#[test]
fn a_long_file_is_cut_between_characters_with_a_warning() {
    let disk = Folders::new();
    disk.write("repo/AGENTS.md", format!("a{}", "🙂".repeat(instructions::MAX_BYTES)));
    let (prompt, _) = spawn(&disk, "prompt_mode: append", None);
    assert!(prompt.text.contains("🙂\n[Cut here") && prompt.text.len() < instructions::MAX_BYTES + 4000);
    assert_eq!(prompt.warnings.len(), 1);
}
