//! Gives each key of a header its meaning.

use std::collections::{HashMap, HashSet};

use api::text::one_line;
use api::{AgentSource, Code, Isolation, MAX_FALLBACK_MODELS, SandboxMode, Seconds, ServiceTier, Thinking};
use journal::definition::{Definition, Dialect, Instructions, Memory, PromptMode, Skills, squash};
use workspace::encoding;

use super::access::Restrictions;
use super::dialect;
use super::header::{Document, Entry, Key, Problem, Value};
use crate::hooks;

pub const INLINE_NAME: &str = "agent";
pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_NAME_CHARS: usize = 128;
const MAX_WARNINGS: usize = 50;
/// But for `plan` and `dontAsk`, they say when Claude Code prompts, which the sandbox and `ask_tools` decide here.
const PERMISSION_MODES: [&str; 9] =
    ["plan", "default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions", "delegate", "ignore"];
const RUNS_ELSEWHERE: &str = "a file cannot choose a command or a machine to run in; remove the key, or name one of \
    the server's runners, as in `runner: claude`";

/// A file that has a header but cannot be understood.
pub struct Broken {
    /// The name that it claims all the same.
    pub name: String,
    pub problem: Problem,
}

/// Reads an agent file that came in a request.
pub fn sent(text: &str, default_name: &str, servers: Option<&[String]>) -> api::Result<Definition> {
    let invalid = |reason: &str| Code::InvalidAgent.because(format!("the definition cannot be understood: {reason}"));
    if text.len() > MAX_FILE_BYTES {
        return Err(invalid("it is larger than 1 MiB"));
    }
    let text = encoding::tidy(text);
    let document = Document::split(&text);
    let document = document.ok_or_else(|| invalid("it has no header; start it with one between two lines of `---`"))?;
    parse(&document, default_name, (AgentSource::User, None), servers)
        .map_err(|broken| invalid(&broken.problem.to_string()))
}

/// `servers` are the configured MCP servers, where those are known.
pub fn parse(
    document: &Document,
    default_name: &str,
    (source, dialect_of_folder): (AgentSource, Option<Dialect>),
    servers: Option<&[String]>,
) -> Result<Definition, Broken> {
    let (entries, mut problem) = document.entries();
    let dialect = dialect::of_header(&entries, dialect_of_folder);
    let mut reader = Reader {
        definition: Definition { dialect, ..Definition::new(default_name, source, document.body.unwrap_or_default()) },
        restrictions: Restrictions::new(dialect),
        wants_projects_instructions: None,
        wants_users_instructions: matches!(dialect, Dialect::ClaudeCode | Dialect::Opencode),
        seen: HashMap::new(),
    };
    // Reading goes on after a problem, to learn the name.
    for entry in &entries {
        if let Err(reason) = reader.read(entry) {
            problem.get_or_insert(Problem { line: entry.line, reason: format!("`{}`: {reason}", entry.key) });
        }
    }
    match problem {
        Some(problem) => Err(Broken { name: reader.definition.name, problem }),
        None => Ok(reader.finish(servers)),
    }
}

struct Reader<'a> {
    definition: Definition,
    restrictions: Restrictions,
    wants_projects_instructions: Option<bool>,
    wants_users_instructions: bool,
    seen: HashMap<Key, &'a Entry>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, entry: &'a Entry) -> Result<(), String> {
        let written = one_line(&entry.key, 60);
        let Some(key) = Key::parse(&entry.key) else {
            self.definition.warnings.push(format!("line {}: unknown key `{written}`", entry.line));
            return Ok(());
        };
        let value = entry.value.as_ref()?;
        match self.seen.insert(key, entry) {
            Some(earlier) if earlier.value == entry.value || key == Key::Menu => return Ok(()),
            Some(Entry { line, .. }) if key.is_harmless() => {
                self.definition.warnings.push(format!("line {}: `{written}` replaces line {line}", entry.line));
            }
            Some(Entry { line, .. }) => return Err(format!("line {line} gives it another value; keep one of them")),
            None => {}
        }
        let empty_means_none = matches!(
            key,
            Key::Tools
                | Key::Extensions
                | Key::Skills
                | Key::AllowedSubagents
                | Key::AllowedAgents
                | Key::OnlyHosts
                | Key::FallbackModels
        );
        if value.is_empty() && !empty_means_none { Ok(()) } else { self.set(key, value) }
    }

    fn set(&mut self, key: Key, value: &Value) -> Result<(), String> {
        let (agent, restrictions) = (&mut self.definition, &mut self.restrictions);
        let text = || value.text().map(|text| Some(text.to_owned()));
        let is_off = value.all_or_none() == Some(false);
        match key {
            Key::Name => agent.name = name(value.text()?)?.to_owned(),
            Key::DisplayName => agent.display_name = text()?,
            Key::Description => agent.description = text()?,
            Key::Color => agent.color = text()?,
            Key::Tools => restrictions.tools(value)?,
            Key::DisallowedTools => restrictions.disallowed(value)?,
            Key::AskTools => restrictions.ask(value)?,
            Key::Permission => restrictions.permission(value)?,
            Key::PermissionMode => match value.one_of(&PERMISSION_MODES)? {
                "dontAsk" => agent.never_asks = true,
                mode => self.make_read_only_if(mode == "plan"),
            },
            Key::ReadOnly => self.make_read_only_if(value.flag()?),
            Key::Hooks => {
                let hooks::Parsed { hooks, passed_over } = hooks::parse(&value.to_json())?;
                agent.hooks = hooks;
                agent.warnings.extend(passed_over.iter().map(|event| format!("`{event}` hooks do not run here")));
            }
            Key::Extensions => restrictions.extensions(value)?,
            Key::ExcludeExtensions => restrictions.exclude_extensions(value)?,
            Key::McpServers => drop(restrictions.servers(value)?),
            Key::Isolated => agent.isolated = value.flag()?,
            Key::AllowedSubagents => restrictions.subagents(value)?,
            Key::AllowedAgents => restrictions.narrow_subagents(value)?,
            Key::AllowNestedSubagents => restrictions.nesting(value.flag()?),
            Key::MaxSubagentDepth => agent.max_depth = Some(value.count()?.unwrap_or(0)),
            Key::DisableModelInvocation => agent.hidden_from_models = value.flag()?,
            Key::ToolTimeoutMs if value.amount()?.is_some() => restrictions.tool_timeout(),
            Key::ToolBudget if !is_off => restrictions.tool_budget(value)?,
            // To the `pi-subagents` package, this map names the loop that runs any other agent.
            Key::Runner if value.get("type").is_some_and(|kind| kind.text() == Ok("pi")) => {}
            Key::Runner if let Ok(runner) = value.text() => agent.runner = Some(name(runner)?.to_owned()),
            Key::Runner | Key::Launcher => return Err(RUNS_ELSEWHERE.to_owned()),
            Key::InheritProjectContext => self.want_instructions(value.flag()?),
            Key::OmitClaudeMd => self.want_instructions(!value.flag()?),
            Key::InheritGlobalContext => self.wants_users_instructions = value.flag()?,
            Key::Skills => agent.skills = skills(value)?,
            Key::InheritSkills if !self.seen.contains_key(&Key::Skills) => agent.skills = skills(value)?,
            Key::Model => {
                let mut models = models(value)?.into_iter();
                agent.model = models.next();
                if models.len() > 0 && !self.seen.contains_key(&Key::FallbackModels) {
                    agent.fallback_models = Some(models.take(MAX_FALLBACK_MODELS).collect());
                }
            }
            Key::FallbackModels if is_off || value.is_empty() => agent.fallback_models = Some(Vec::new()),
            Key::FallbackModels => match value.names()? {
                names if names.len() > MAX_FALLBACK_MODELS => {
                    return Err(format!("list at most {MAX_FALLBACK_MODELS}"));
                }
                names => agent.fallback_models = Some(names.into_iter().map(str::to_owned).collect()),
            },
            Key::Thinking if is_off => agent.thinking = Some(Thinking::Off),
            Key::Thinking => agent.thinking = Some(value.one_of(Thinking::ALL)?),
            Key::Effort => match value.one_of(Thinking::ALL) {
                Ok(effort) => agent.thinking = agent.thinking.or(Some(effort)),
                Err(reason) => agent.warnings.push(format!("the effort is ignored: {reason}")),
            },
            Key::ServiceTier => agent.service_tier = Some(value.one_of(ServiceTier::ALL)?),
            Key::MaxTurns | Key::TurnBudget => {
                tighten(&mut agent.max_turns, value.get("maxTurns").unwrap_or(value).count()?);
            }
            Key::WrapUpTurns => agent.wrap_up_turns = value.count()?,
            Key::MaxDuration => tighten(&mut agent.max_duration, duration(value, 1.0)?),
            Key::TimeoutMs => tighten(&mut agent.max_duration, duration(value, 1000.0)?),
            Key::MaxTokens => agent.max_tokens = value.count()?,
            Key::MaxCost => agent.max_cost_usd = value.amount()?,
            Key::PromptMode => agent.prompt_mode = prompt_mode(value)?,
            Key::Memory if !is_off => agent.memory = Some(memory(value)?),
            Key::Isolation if is_off => agent.isolation = Some(Isolation::Off),
            Key::Isolation => agent.isolation = Some(value.one_of(Isolation::ALL)?),
            Key::Setup => agent.setup = text()?,
            Key::Gate => agent.gate = text()?,
            Key::GateRepairs => agent.gate_repairs = Some(value.count()?.unwrap_or(0)),
            Key::Sandbox if is_off => agent.warnings.push("a file cannot turn the sandbox off".to_owned()),
            Key::Sandbox => {
                let mode = value.one_of(&[SandboxMode::ReadOnly, SandboxMode::Workspace])?;
                agent.sandbox = agent.sandbox.max(Some(mode));
            }
            Key::Network => agent.network.closed = is_off || !value.flag()?,
            Key::OnlyHosts => agent.network.keep_only(&if is_off { Vec::new() } else { value.names()? })?,
            Key::InheritContext => agent.inherit_context = Some(value.flag()?),
            Key::RunInBackground => agent.run_in_background = Some(value.flag()?),
            Key::PersistSession => agent.persist_session = value.flag()?,
            Key::OutputTranscript => agent.output_transcript = value.flag()?,
            Key::SessionDir => agent.session_dir = text()?,
            Key::ToolGuideline => agent.tool_guideline = text()?,
            Key::Enabled => agent.enabled &= value.flag()?,
            Key::Disabled => agent.enabled &= !value.flag()?,
            Key::InheritSkills | Key::Memory | Key::Menu | Key::ToolTimeoutMs | Key::ToolBudget => {}
        }
        Ok(())
    }

    fn make_read_only_if(&mut self, asked: bool) {
        if asked {
            self.definition.sandbox = Some(SandboxMode::ReadOnly);
            self.restrictions.forbid_changes();
        }
    }

    fn want_instructions(&mut self, wanted: bool) {
        *self.wants_projects_instructions.get_or_insert(true) &= wanted;
    }

    fn instructions(&self) -> Instructions {
        // To pi, a file that spells out `replace` asks for its body and nothing else.
        let replaces_all =
            self.seen.contains_key(&Key::PromptMode) && self.definition.prompt_mode == PromptMode::Replace;
        match self.wants_projects_instructions.unwrap_or(!replaces_all) {
            false => Instructions::Off,
            true if self.wants_users_instructions => Instructions::WithUsers,
            true => Instructions::Project,
        }
    }

    fn finish(mut self, servers: Option<&[String]>) -> Definition {
        self.definition.instructions = self.instructions();
        let Self { mut definition, restrictions, .. } = self;
        let named = restrictions.apply(&mut definition);
        definition.warnings.extend(named.iter().filter_map(|server| server_warning(server, servers)));
        let mut seen = HashSet::new();
        definition.warnings.retain(|warning| seen.len() < MAX_WARNINGS && seen.insert(warning.clone()));
        definition
    }
}

pub fn name(text: &str) -> Result<&str, String> {
    if text.is_empty() || text.chars().count() > MAX_NAME_CHARS || text.contains(char::is_control) {
        return Err(format!("a name is one line of 1 to {MAX_NAME_CHARS} characters"));
    }
    Ok(text)
}

/// One model, or a list of one and its fallbacks.
fn models(value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::List(items) => Ok(items.iter().map(models).collect::<Result<Vec<_>, _>>()?.concat()),
        _ => value.text().map(|text| vec![text.to_owned()]),
    }
}

/// Where two keys set one limit, the smaller counts.
fn tighten<T: Ord>(limit: &mut Option<T>, other: Option<T>) {
    *limit = limit.take().into_iter().chain(other).min();
}

fn duration(value: &Value, units_per_second: f64) -> Result<Option<Seconds>, String> {
    value.amount()?.map(|amount| Seconds::try_from(amount / units_per_second)).transpose()
}

fn prompt_mode(value: &Value) -> Result<PromptMode, String> {
    Ok(if value.one_of(&["replace", "append"])? == "append" { PromptMode::Append } else { PromptMode::Replace })
}

fn memory(value: &Value) -> Result<Memory, String> {
    let scope = value.get("scope").unwrap_or(value);
    match scope.text().map(squash).as_deref() {
        Ok("user") => Ok(Memory::User),
        Ok("project") => Ok(Memory::Project),
        Ok("local") => Ok(Memory::Local),
        _ => Err(scope.is_not("one of user, project, local")),
    }
}

fn skills(value: &Value) -> Result<Skills, String> {
    Ok(match value.all_or_none() {
        Some(true) => Skills::Listed,
        Some(false) => Skills::Off,
        None => Skills::Preloaded(value.names()?.into_iter().map(str::to_owned).collect()),
    })
}

fn server_warning(server: &str, configured: Option<&[String]>) -> Option<String> {
    if server.contains('*') || configured.is_some_and(|all| all.iter().any(|name| name.eq_ignore_ascii_case(server))) {
        return None;
    }
    let shown = one_line(server, 60);
    if server.contains(['/', ':']) || [".ts", ".js", ".mjs", ".cjs"].iter().any(|end| server.ends_with(end)) {
        return Some(format!("`{shown}` is a pi extension; only MCP servers can be used here"));
    }
    configured.map(|_| format!("unknown MCP server `{shown}`"))
}
