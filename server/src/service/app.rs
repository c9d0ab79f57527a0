//! Wires the parts of the service together, and hands each operation to its part.

use std::future::Future;
use std::path::Path;
use std::sync::Arc;

use agent::definition::Library;
use agent::mcp;
use anyhow::Context;
use api::Result;
use api::operations::{self, Operation};
use models::Catalog;
use tokio_util::sync::CancellationToken;
use workspace::sandbox::Sandbox;
use workspace::worktree::Git;

use super::access::Access;
use super::admin::Admin;
use super::agents::Agents;
use super::archive::Archives;
use super::checkouts::Checkouts;
use super::checks::Checks;
use super::equipment::Provisioner;
use super::events::Events;
use super::markdown::Markdown;
use super::mentions::Mentions;
use super::notifications::Notifications;
use super::output::Outputs;
use super::plan::Planner;
use super::publish::Publisher;
use super::run_list::RunList;
use super::runs::{Changes, Compactor, Control, Launcher, Results, Retention, Transcripts, Worktrees};
use super::schedules::Schedules;
use super::site::Site;
use super::teams::Teams;
use super::tokens::Tokens;
use super::tools::Tools;
use super::workflows::Workflows;
use super::{Caller, Handle, perform, refuse_new_work};
use crate::config::Config;
use crate::feed::Feed;
use crate::home::Home;
use crate::store::Store;

#[derive(Clone)]
pub struct App(Arc<Parts>);

/// Transports and the worker use the public ones directly, for what is not an operation.
pub struct Parts {
    pub config: Arc<Config>,
    pub site: Site,
    pub store: Store,
    pub feed: Feed,
    pub git: Git,
    /// Cancelled when the node stops taking work.
    pub draining: CancellationToken,
    pub access: Access,
    pub archives: Archives,
    pub changes: Changes,
    pub events: Events,
    pub launcher: Launcher,
    pub provisioner: Provisioner,
    pub publisher: Publisher,
    pub retention: Retention,
    pub schedules: Schedules,
    pub teams: Teams,
    pub tokens: Tokens,
    pub tools: Tools,
    pub transcripts: Transcripts,
    pub workflows: Workflows,
    pub worktrees: Worktrees,
    admin: Admin,
    agents: Agents,
    checkouts: Checkouts,
    checks: Checks,
    compactor: Compactor,
    control: Control,
    mentions: Mentions,
    notifications: Notifications,
    outputs: Outputs,
    results: Results,
    run_list: RunList,
    markdown: Markdown,
}

/// A part whose fields are clones of the variables with their names. Clones of a part share all its state.
macro_rules! part {
    ($part:ident: $($field:ident),+) => {
        $part { $($field: $field.clone()),+ }
    };
}

impl App {
    /// A part can hold only those that are made before it, so none depends on itself.
    pub fn new(
        config: Config,
        home: Home,
        site: String,
        catalog: Arc<Catalog>,
        store: Store,
        feed: Feed,
    ) -> anyhow::Result<Self> {
        let (config, draining) = (Arc::new(config), CancellationToken::new());
        let user_home = std::env::home_dir().map(Arc::<Path>::from);
        let site = Site { name: site.into(), roots: config.roots.as_slice().into() };
        let sandbox = Sandbox::new(config.sandbox_settings(), home.path());
        let mcp_names = config.mcp.keys().cloned().collect();
        let library = Arc::new(Library::new(home.path(), user_home.as_deref(), sandbox.clone(), mcp_names));
        let checkpoints = workspace::checkpoints::Store::new(home.path(), u64::from(config.checkpoints.max_mib) << 20);
        let git = Git::new(sandbox.clone(), home.path(), checkpoints.clone(), config.retention.max_worktree_folders);
        let archives = part!(Archives: config, store);
        let git = git.with_cache_of(u64::from(config.retention.max_repository_cache_mib) << 20);
        let git = git.with_archive(archives.for_reading());
        let mcp = mcp::Servers::new(config.mcp.clone(), config.intervals.mcp_listing_s.0);
        let first_token = home.first_token().context("cannot get the first token")?;

        let access = Access::new(store.clone(), config.clone(), &first_token);
        let agents = part!(Agents: site, library, catalog);
        let provisioner = part!(Provisioner: config, home, sandbox, catalog, mcp, checkpoints);
        let planner = part!(Planner: config, site, home, user_home, library, catalog, git, mcp, provisioner);
        let results = part!(Results: store, feed, access);
        let launcher = part!(Launcher: config, store, feed, access, planner, results, draining);
        let control = part!(Control: config, store, access, planner, results);
        let worktrees = part!(Worktrees: store, access, site, home, git, archives);
        let outputs = part!(Outputs: store, access);
        let schedules = part!(Schedules: config, store, access, site, planner, draining);
        let teams = part!(Teams: config, store, access, planner, launcher, results, control, draining);
        let changes = part!(Changes: config, store, access, site, checkpoints, worktrees);
        let publisher = part!(Publisher: config, store, access, git, worktrees);
        Ok(Self(Arc::new(Parts {
            admin: part!(Admin: store),
            checkouts: part!(Checkouts: config, store, site),
            checks: part!(Checks: config, store, catalog, agents),
            compactor: part!(Compactor: config, store, access, catalog),
            events: part!(Events: feed, access),
            mentions: part!(Mentions: store, access, agents, planner, launcher, draining),
            notifications: part!(Notifications: store, feed, access),
            retention: part!(Retention: config, store, access, site, worktrees, sandbox),
            run_list: part!(RunList: store, access, schedules),
            tokens: part!(Tokens: config, store, access, schedules, sandbox),
            tools: part!(Tools: store, access, agents, launcher, results, control, outputs, teams, schedules),
            transcripts: part!(Transcripts: store, feed, access, site, provisioner),
            workflows: part!(Workflows: store, access, planner, launcher, results, changes, worktrees, publisher),
            changes,
            publisher,
            worktrees,
            markdown: Markdown,
            config,
            site,
            store,
            feed,
            git,
            draining,
            access,
            archives,
            agents,
            provisioner,
            results,
            launcher,
            control,
            outputs,
            schedules,
            teams,
        })))
    }

    pub fn call<O: Operation>(&self, caller: &Caller, input: O::Input) -> impl Future<Output = Result<O::Output>>
    where
        Self: Handle<O>,
    {
        perform::<O>(self, caller, input)
    }

    /// Succeeds while the node can take work.
    pub async fn ready(&self) -> Result<()> {
        refuse_new_work(&self.draining, None)?;
        self.store.check().await
    }
}

impl std::ops::Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

macro_rules! dispatch {
    ($($part:ident: $($operation:ident),+;)+) => {$($(
        impl Handle<operations::$operation> for App {
            fn handle(
                &self,
                caller: &Caller,
                input: <operations::$operation as Operation>::Input,
            ) -> impl Future<Output = Result<<operations::$operation as Operation>::Output>> + Send {
                Handle::<operations::$operation>::handle(&self.$part, caller, input)
            }
        }
    )+)+};
}

// The transports do not compile while an operation is missing here.
dispatch! {
    access: CreateSignIn;
    admin: GetUsage, ListNodes;
    agents: ListAgents, GetAgent, PutAgent, DeleteAgent, ListModels;
    changes: GetDiff, RewindRun;
    checkouts: LocateCheckout, CreateUpload;
    checks: ListChecks, TryModel, ListRunners;
    compactor: CompactRun;
    control: SteerRun, StopRun, ApproveCall, AnswerCall;
    launcher: ForkRun, ResumeRun, SyncRun, SpawnRun, SpawnBatch;
    markdown: ParseMarkdown;
    mentions: ListMentions, PostMention;
    notifications: ListNotifications, AckNotifications, ConsumeRun;
    outputs: GetOutput, ListIncidents;
    publisher: PublishRun;
    results: GetResult;
    retention: EvictRun, ListTombstones;
    run_list: GetRun, ListRuns;
    schedules: CreateSchedule, UpdateSchedule, DeleteSchedule, TriggerSchedule, GetSchedule, ListSchedules,
        GetScheduleHistory, PreviewSchedule;
    teams: AddTask, UpdateTask, PutNote, DeleteNote, GetNote, ListNotes, SpawnMember, ChangeRelation, DismissMember,
        CreateTeam, EndTeam, SendMessage, GetTeam, ListTeams, GetTeamLog;
    tokens: CreateToken, ListTokens, RevokeToken;
    tools: ListTools, CallTool;
    transcripts: GetDraft, GetTranscript;
    workflows: CreateWorkflow, GetWorkflow, ListWorkflows, RetryWorkflow;
    worktrees: MergeRun, DiscardRun, GetPack;
}
