//! The table of operations. A row yields a REST route, a JSON-RPC method and an OpenAPI entry.

use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::*;

/// One row of the table.
pub trait Operation: 'static {
    const SPEC: Spec;
    const CLEARANCE: Clearance;
    /// Its own parameters. Every operation also takes those of [`Reach`].
    type Input: Serialize + DeserializeOwned + ToSchema + Send + 'static;
    type Output: Serialize + DeserializeOwned + ToSchema + Send + 'static;
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// The JSON-RPC method, and the OpenAPI operation id.
    pub method: &'static str,
    pub verb: Verb,
    /// The REST path under `/v1`. A `{segment}` carries the parameter of that name.
    pub path: &'static str,
    /// The HTTP status of a success.
    pub status: u16,
    /// The least role that may call it.
    pub role: Role,
    pub doc: &'static str,
}

/// What a caller needs, besides its role, for the run, team, workflow or schedule that an operation names. Each level
/// includes those before it. A row that states none needs the first if it is a `GET`, and otherwise the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clearance {
    /// The object is its owner's.
    Owner,
    /// The object's folder is under its token's roots.
    Folder,
    /// The secrets and MCP servers that it would reach through the object are shared with it.
    Credentials,
}

impl Clearance {
    const fn unless_stated(verb: Verb) -> Self {
        if matches!(verb, Verb::Get) { Self::Owner } else { Self::Credentials }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Verb {
    /// The HTTP method.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }

    /// Whether parameters go in the body, as against the query.
    pub const fn has_body(self) -> bool {
        matches!(self, Self::Post | Self::Put | Self::Patch)
    }
}

/// Something that is built from the table, such as a router. See [`register_all`].
pub trait Register<O: Operation> {
    fn register(&mut self);
}

macro_rules! operations {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident: $method:literal, $verb:ident $path:literal, $role:ident $(+ $clearance:ident)?,
            $input:ty => $status:literal $output:ty;
    )+) => {
        $(
            $(#[doc = $doc])+
            pub enum $name {}

            impl Operation for $name {
                const SPEC: Spec = Spec {
                    method: $method,
                    verb: Verb::$verb,
                    path: $path,
                    status: $status,
                    role: Role::$role,
                    doc: concat!($($doc),+),
                };
                const CLEARANCE: Clearance = [$(Clearance::$clearance,)? Clearance::unless_stated(Verb::$verb)][0];
                type Input = $input;
                type Output = $output;
            }
        )+

        /// Shows `registry` every operation, in the table's order.
        pub fn register_all<R: $(Register<$name> +)+>(registry: &mut R) {
            $(Register::<$name>::register(registry);)+
        }
    };
}

operations! {
    /// Starts a run. With `wait_s`, the answer comes at its end or when the wait is over.
    SpawnRun: "runs.spawn", Post "/runs", Member, Spawn => 201 RunResult;
    /// Starts several background runs, all or none.
    SpawnBatch: "runs.spawn_batch", Post "/runs/batch", Member, Batch => 201 Spawned;
    /// Lists runs, newest first.
    ListRuns: "runs.list", Get "/runs", Viewer, RunQuery => 200 LivePage<Run>;
    /// Returns a run.
    GetRun: "runs.get", Get "/runs/{run}", Viewer, RunRef => 200 Run;
    /// Returns a run with its answer, at its end or when the wait is over.
    GetResult: "runs.result", Get "/runs/{run}/result", Viewer, ResultQuery => 200 RunResult;
    /// Sends a message to a live run. The model gets it once, in order.
    SteerRun: "runs.steer", Post "/runs/{run}/steer", Member, Steer => 200 Steered;
    /// Stops a run, and answers once it has ended. A run that has already ended is returned unchanged.
    StopRun: "runs.stop", Post "/runs/{run}/stop", Member + Owner, RunRef => 200 Run;
    /// Continues the conversation of an ended run, as a new invocation.
    ResumeRun: "runs.resume", Post "/runs/{run}/resume", Member, Resume => 200 RunResult;
    /// Starts a new run from a copy of a run's history.
    ForkRun: "runs.fork", Post "/runs/{run}/fork", Member, Fork => 201 RunResult;
    /// Has the model summarise a run's older turns: at once if it has ended, else before its next model call.
    CompactRun: "runs.compact", Post "/runs/{run}/compact", Member, RunRef => 200 Run;
    /// Allows or denies a call that waits for approval.
    ApproveCall: "runs.approve", Post "/runs/{run}/approve", Member, Approve => 200 Run;
    /// Answers a call to one of the client's tools.
    AnswerCall: "runs.tool_result", Post "/runs/{run}/tool_result", Member, ClientResult => 200 Run;
    /// Withdraws a run from the notifications, before or after its end.
    ConsumeRun: "runs.consume", Post "/runs/{run}/consume", Member + Owner, RunRef => 200 Run;
    /// Takes an ended run out of lists and leaves a tombstone, or purges it.
    EvictRun: "runs.evict", Delete "/runs/{run}", Member + Owner, Evict => 200 Run;
    /// Lists a run's messages, oldest first.
    GetTranscript: "runs.transcript", Get "/runs/{run}/transcript", Viewer, RunPaging => 200 LivePage<TranscriptItem>;
    /// Returns what a run's model has written of its next reply, for a client that has missed those deltas.
    GetDraft: "runs.draft", Get "/runs/{run}/draft", Viewer, RunRef => 200 Draft;
    /// Returns a page of a run's answer, status, log or journal, as text for a model within a budget of bytes.
    GetOutput: "runs.output", Get "/runs/{run}/output", Viewer, OutputQuery => 200 Output;
    /// Lists what went wrong in a run, newest first, whatever its answer claims.
    ListIncidents: "runs.incidents", Get "/runs/{run}/incidents", Viewer, RunPaging => 200 Page<Incident>;
    /// Returns what a run has changed, in all or between two turns, also while it runs.
    GetDiff: "runs.diff", Get "/runs/{run}/diff", Viewer, DiffQuery => 200 Diff;
    /// Takes an ended run's files and conversation to the end of another turn. On a conflict it changes nothing.
    RewindRun: "runs.rewind", Post "/runs/{run}/rewind", Member, Rewind => 200 Rewound;
    /// Merges an ended run's branch into the one that it started from, and deletes it. On a conflict it changes nothing.
    MergeRun: "runs.merge", Post "/runs/{run}/merge", Member, Merge => 200 Commit;
    /// Brings an ended run's branch up to date with its target, and has its agent resolve the conflicts, as a new invocation.
    SyncRun: "runs.sync", Post "/runs/{run}/sync", Member, SyncBranch => 200 RunResult;
    /// Pushes an ended run's branch to its remote, and opens or updates its pull request. A repeat takes no effect.
    PublishRun: "runs.publish", Post "/runs/{run}/publish", Member, Publish => 200 Publication;
    /// Deletes an ended run's branch, and its folder.
    DiscardRun: "runs.discard", Post "/runs/{run}/discard", Member + Folder, RunRef => 200 Commit;
    /// Returns an ended run's changes as git objects, for the client to merge into the checkout that it sent.
    GetPack: "runs.pack", Get "/runs/{run}/pack", Member + Credentials, RunRef => 200 Pack;

    /// Says whether the server has a client's folder, and by which URL it would fetch that folder's remote.
    LocateCheckout: "checkouts.locate", Get "/checkouts/locate", Member, CheckoutQuery => 200 Located;
    /// Stores a part of a git pack, for `repo.sent`. It lasts an hour, or as long as the runs that start from it.
    CreateUpload: "uploads.create", Post "/uploads", Member, NewUpload => 201 Upload;

    /// Lists evicted runs, newest first.
    ListTombstones: "tombstones.list", Get "/tombstones", Viewer, Paging => 200 Page<Tombstone>;
    /// Lists what `@` can reach: live runs, ended runs, tombstones, then the agents whose handle is free.
    ListMentions: "mentions.list", Get "/mentions", Viewer, MentionQuery => 200 Page<Mention>;
    /// Steers, resumes or starts whatever the `@handle` at the start of a text stands for.
    PostMention: "mentions.send", Post "/mentions", Member, SendMention => 200 Mentioned;
    /// Lists the notifications that have not been acknowledged, oldest first.
    ListNotifications: "notifications.list", Get "/notifications", Viewer, NotificationQuery => 200 Page<Notification>;
    /// Removes notifications.
    AckNotifications: "notifications.ack", Post "/notifications/ack", Member, Acknowledge => 200 Acknowledged;

    /// Lists the tools with which a client's own model runs agents and leads a team. They are those of `/mcp`.
    ListTools: "tools.list", Get "/tools", Viewer, ToolQuery => 200 Page<OfferedTool>;
    /// Carries out a model's call of one of those tools. A refusal is a result, and a viewer may use those that read.
    CallTool: "tools.call", Post "/tools/{name}", Viewer, ToolUse => 200 ToolAnswer;

    /// Starts a script that orchestrates agents. With `wait_s`, the answer comes at its end or when the wait is over.
    CreateWorkflow: "workflows.start", Post "/workflows", Member, StartWorkflow => 201 Workflow;
    /// Lists workflows, newest first.
    ListWorkflows: "workflows.list", Get "/workflows", Viewer, Paging => 200 LivePage<Workflow>;
    /// Returns a workflow, at its end or when the wait is over.
    GetWorkflow: "workflows.get", Get "/workflows/{workflow}", Viewer, WorkflowQuery => 200 Workflow;
    /// Runs an ended workflow's script again. Steps that completed keep their results, and the others run anew.
    RetryWorkflow: "workflows.retry", Post "/workflows/{workflow}/retry", Member, WorkflowRetry => 200 Workflow;

    /// Starts a team, and its leader if it is to have a hosted one.
    CreateTeam: "teams.create", Post "/teams", Member, NewTeam => 201 Team;
    /// Lists teams, newest first.
    ListTeams: "teams.list", Get "/teams", Viewer, Paging => 200 Page<Team>;
    /// Returns a team, also after its end.
    GetTeam: "teams.get", Get "/teams/{team}", Viewer, TeamRef => 200 Team;
    /// Ends a team, and answers once its runs have stopped. Only its messages and its log stay.
    EndTeam: "teams.end", Delete "/teams/{team}", Member + Folder, TeamRef => 200 Team;
    /// Adds a teammate, which starts on its task.
    SpawnMember: "teams.spawn", Post "/teams/{team}/members", Member + Folder, NewMember => 201 Member;
    /// Changes whom a teammate may message.
    ChangeRelation: "teams.relation", Patch "/teams/{team}/members/{member}", Member, RelationChange => 200 Member;
    /// Stops a teammate, and removes it with its pad and its unread mail.
    DismissMember: "teams.dismiss", Delete "/teams/{team}/members/{member}", Member + Folder, MemberRef => 200 Member;
    /// Sends a teammate a message, which becomes its next invocation.
    SendMessage: "teams.send", Post "/teams/{team}/messages", Member + Folder, NewMessage => 201 TeamMessage;
    /// Adds a task.
    AddTask: "teams.add_task", Post "/teams/{team}/tasks", Member, NewTask => 201 Task;
    /// Changes a task.
    UpdateTask: "teams.update_task", Patch "/teams/{team}/tasks/{task_id}", Member, TaskChange => 200 Task;
    /// Lists the notes of the board or of the leader's pad, latest written first.
    ListNotes: "teams.board", Get "/teams/{team}/notes", Viewer, BoardQuery => 200 Page<NoteSummary>;
    /// Returns a note with its text.
    GetNote: "teams.get_note", Get "/teams/{team}/notes/{key}", Viewer, NoteRef => 200 Note;
    /// Writes a note, or replaces it.
    PutNote: "teams.put_note", Put "/teams/{team}/notes/{key}", Member, NewNote => 200 Note;
    /// Deletes a note, and returns it.
    DeleteNote: "teams.delete_note", Delete "/teams/{team}/notes/{key}", Member, NoteRef => 200 Note;
    /// Lists a team's events, oldest first.
    GetTeamLog: "teams.log", Get "/teams/{team}/log", Viewer, TeamPaging => 200 Page<Event>;

    /// Lists the agents that a folder offers, and the files that cannot be understood.
    ListAgents: "agents.list", Get "/agents", Viewer, AgentQuery => 200 AgentList;
    /// Returns an agent with its system prompt.
    GetAgent: "agents.get", Get "/agents/{name}", Viewer, AgentRef => 200 AgentDetail;
    /// Writes an agent's file, in a project or among the server's own agents.
    PutAgent: "agents.put", Put "/agents/{name}", Member, AgentFile => 200 AgentDetail;
    /// Removes an agent's file, from a project or from the server's own agents.
    DeleteAgent: "agents.delete", Delete "/agents/{name}", Member, AgentRef => 200 DeletedAgent;
    /// Lists the known models of the configured providers, the default first.
    ListModels: "models.list", Get "/models", Viewer, Paging => 200 Page<Model>;
    /// Lists the programs that can drive a run, and how to install those that are missing.
    ListRunners: "runners.list", Get "/runners", Viewer, Paging => 200 Page<Runner>;
    /// Sums tokens and cost.
    GetUsage: "usage.get", Get "/usage", Viewer, UsageQuery => 200 Page<UsageRow>;

    /// Makes a schedule, which starts its work with the caller's token.
    CreateSchedule: "schedules.create", Post "/schedules", Member, NewSchedule => 201 Schedule;
    /// Lists schedules, newest first.
    ListSchedules: "schedules.list", Get "/schedules", Viewer, Paging => 200 Page<Schedule>;
    /// Returns the times at which a schedule would fire.
    PreviewSchedule: "schedules.preview", Get "/schedules/preview", Viewer, PreviewQuery => 200 SchedulePreview;
    /// Returns a schedule.
    GetSchedule: "schedules.get", Get "/schedules/{schedule_id}", Viewer, ScheduleRef => 200 Schedule;
    /// Lists a schedule's runs, newest first. Evicted ones are among them.
    GetScheduleHistory: "schedules.history", Get "/schedules/{schedule_id}/history", Viewer, SchedulePaging => 200 Page<Run>;
    /// Changes a schedule, which from then on acts with the caller's token, but keeps a member's if an admin calls.
    UpdateSchedule: "schedules.update", Patch "/schedules/{schedule_id}", Member, ScheduleChange => 200 Schedule;
    /// Deletes a schedule. Its runs stay, and live ones go on.
    DeleteSchedule: "schedules.delete", Delete "/schedules/{schedule_id}", Member + Owner, ScheduleRef => 200 Schedule;
    /// Starts a schedule's work now, even if it is disabled or its last run is live. Its times stay as they are.
    TriggerSchedule: "schedules.trigger", Post "/schedules/{schedule_id}/trigger", Member, Trigger => 201 Run;

    /// Makes a token. Its secret is shown only once.
    CreateToken: "tokens.create", Post "/tokens", Admin, NewToken => 201 CreatedToken;
    /// Lists tokens, newest first.
    ListTokens: "tokens.list", Get "/tokens", Admin, Paging => 200 Page<Token>;
    /// Revokes a token, ends its streams, stops its runs and disables its schedules.
    RevokeToken: "tokens.revoke", Delete "/tokens/{token_id}", Admin, TokenRef => 200 Token;
    /// Makes a code that signs a browser in to the dashboard as the caller, once and within five minutes.
    CreateSignIn: "sign_ins.create", Post "/sign_ins", Viewer, NewSignIn => 201 SignIn;
    /// Parses Markdown, such as an agent's answer, into nodes that are safe to show.
    ParseMarkdown: "markdown.parse", Post "/markdown", Viewer, MarkdownTexts => 200 ParsedMarkdown;
    /// Lists the nodes that hold a lease.
    ListNodes: "nodes.list", Get "/nodes", Viewer, Paging => 200 Page<Node>;
    /// Checks the database, the sandbox, the providers, the agent files and git, and says how to fix each.
    ListChecks: "checks.list", Get "/checks", Admin, CheckQuery => 200 Page<Check>;
    /// Has a model think and call a tool, in two real turns, and reports each step and its cost.
    TryModel: "checks.model", Post "/checks/model", Admin, ModelTrial => 200 Page<Check>;
}
