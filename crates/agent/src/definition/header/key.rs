//! The keys of a header, in the spellings of every dialect.

use journal::definition::squash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Name,
    DisplayName,
    Description,
    Color,
    Tools,
    DisallowedTools,
    AskTools,
    Permission,
    PermissionMode,
    ReadOnly,
    Hooks,
    Extensions,
    ExcludeExtensions,
    McpServers,
    Isolated,
    Skills,
    InheritSkills,
    Model,
    FallbackModels,
    Thinking,
    Effort,
    ServiceTier,
    MaxTurns,
    WrapUpTurns,
    MaxDuration,
    MaxTokens,
    MaxCost,
    PromptMode,
    Memory,
    Isolation,
    Setup,
    Gate,
    GateRepairs,
    Sandbox,
    Network,
    OnlyHosts,
    AllowedSubagents,
    InheritContext,
    RunInBackground,
    PersistSession,
    OutputTranscript,
    SessionDir,
    ToolGuideline,
    AllowedAgents,
    AllowNestedSubagents,
    MaxSubagentDepth,
    DisableModelInvocation,
    TimeoutMs,
    TurnBudget,
    ToolTimeoutMs,
    ToolBudget,
    Runner,
    /// It names a wrapper or a machine that the agent is to run in.
    Launcher,
    InheritProjectContext,
    InheritGlobalContext,
    OmitClaudeMd,
    Enabled,
    Disabled,
    /// It arranges another program's menus.
    Menu,
}

impl Key {
    pub fn parse(written: &str) -> Option<Self> {
        Some(match squash(written).as_str() {
            "name" => Self::Name,
            "displayname" => Self::DisplayName,
            "description" => Self::Description,
            "color" | "colour" => Self::Color,
            "tools" | "allowedtools" => Self::Tools,
            "disallowedtools" | "deniedtools" | "excludetools" => Self::DisallowedTools,
            "asktools" => Self::AskTools,
            "permission" | "permissions" => Self::Permission,
            "permissionmode" => Self::PermissionMode,
            "readonly" => Self::ReadOnly,
            "hooks" => Self::Hooks,
            "extensions" | "inheritextensions" => Self::Extensions,
            "excludeextensions" => Self::ExcludeExtensions,
            "mcpservers" => Self::McpServers,
            "isolated" => Self::Isolated,
            "skills" | "skill" => Self::Skills,
            "inheritskills" => Self::InheritSkills,
            "model" => Self::Model,
            "fallbackmodels" | "fallbackmodel" => Self::FallbackModels,
            "thinking" => Self::Thinking,
            "effort" | "reasoningeffort" => Self::Effort,
            "servicetier" => Self::ServiceTier,
            "maxturns" | "steps" | "maxsteps" => Self::MaxTurns,
            "wrapupturns" => Self::WrapUpTurns,
            "maxdurationseconds" | "maxdurations" => Self::MaxDuration,
            "maxtokens" => Self::MaxTokens,
            "maxcostusd" => Self::MaxCost,
            "promptmode" | "systempromptmode" => Self::PromptMode,
            "memory" => Self::Memory,
            "isolation" => Self::Isolation,
            "setup" => Self::Setup,
            "gate" => Self::Gate,
            "gaterepairs" => Self::GateRepairs,
            "sandbox" => Self::Sandbox,
            "network" => Self::Network,
            "onlyhosts" | "allowhosts" | "allowedhosts" => Self::OnlyHosts,
            "allowedsubagents" => Self::AllowedSubagents,
            "inheritcontext" => Self::InheritContext,
            "runinbackground" | "background" => Self::RunInBackground,
            "persistsession" => Self::PersistSession,
            "outputtranscript" => Self::OutputTranscript,
            "sessiondir" => Self::SessionDir,
            "toolguideline" => Self::ToolGuideline,
            "allowedagents" => Self::AllowedAgents,
            "allownestedsubagents" => Self::AllowNestedSubagents,
            "maxsubagentdepth" => Self::MaxSubagentDepth,
            "disablemodelinvocation" => Self::DisableModelInvocation,
            "timeoutms" | "maxexecutiontimems" => Self::TimeoutMs,
            "turnbudget" => Self::TurnBudget,
            "tooltimeoutms" => Self::ToolTimeoutMs,
            "toolbudget" => Self::ToolBudget,
            "runner" => Self::Runner,
            "launcher" | "machine" => Self::Launcher,
            "inheritprojectcontext" => Self::InheritProjectContext,
            "inheritglobalcontext" => Self::InheritGlobalContext,
            "omitclaudemd" => Self::OmitClaudeMd,
            "enabled" => Self::Enabled,
            "disable" | "disabled" => Self::Disabled,
            "mode" | "hidden" => Self::Menu,
            _ => return None,
        })
    }

    /// Whether its value is sentences, which may hold anything and run over several lines.
    pub fn is_prose(self) -> bool {
        matches!(self, Self::Description | Self::ToolGuideline)
    }

    /// Whether choosing between two values of it cannot widen what the agent may do.
    pub fn is_harmless(self) -> bool {
        self.is_prose()
            || matches!(
                self,
                Self::DisplayName | Self::Color | Self::Model | Self::Thinking | Self::Effort | Self::Menu
            )
    }
}
