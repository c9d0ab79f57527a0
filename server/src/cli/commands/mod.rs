//! One module for each command, or for a few that belong together: its arguments, and what it does.

pub mod agents;
pub mod answer;
pub mod approve;
pub mod completions;
pub mod control;
pub mod dashboard;
pub mod doctor;
pub mod logs;
pub mod mcp;
pub mod models;
pub mod ps;
pub mod publish;
pub mod result;
pub mod resume;
pub mod run;
pub mod schedule;
pub mod show;
pub mod start;
pub mod sync;
pub mod team;
pub mod token;
pub mod undo;
pub mod usage;
pub mod watch;
pub mod workflow;
pub mod worktree;
