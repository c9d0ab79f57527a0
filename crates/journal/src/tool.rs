//! The names of the built-in tools.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Read,
    Write,
    Edit,
    Bash,
    Grep,
    Find,
    Ls,
    Job,
    WebFetch,
    TodoWrite,
    AskUser,
}

impl Tool {
    pub const ALL: [Self; 11] = {
        use Tool::*;
        [Read, Write, Edit, Bash, Grep, Find, Ls, Job, WebFetch, TodoWrite, AskUser]
    };

    /// Those of an agent that lists none. A question holds a run up until somebody comes, so that must be asked for.
    pub fn defaults() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|tool| *tool != Self::AskUser)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Edit => "edit",
            Self::Bash => "bash",
            Self::Grep => "grep",
            Self::Find => "find",
            Self::Ls => "ls",
            Self::Job => "job",
            Self::WebFetch => "web_fetch",
            Self::TodoWrite => "todo_write",
            Self::AskUser => "ask_user",
        }
    }

    /// The tool that is called `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name().eq_ignore_ascii_case(name))
    }

    /// Whether it changes nothing, so that it may run beside others, and again after a crash.
    pub const fn is_read_only(self) -> bool {
        matches!(self, Self::Read | Self::Grep | Self::Find | Self::Ls)
    }

    /// Whether it is one of pi's seven. The name of any other may also be that of a client's tool or an MCP tool.
    pub const fn is_basic(self) -> bool {
        !matches!(self, Self::Job | Self::WebFetch | Self::TodoWrite | Self::AskUser)
    }
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
