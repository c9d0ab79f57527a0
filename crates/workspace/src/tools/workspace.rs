//! Where a run works: its folder, its checkpoints and its one sandbox, with the tools that act on them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use api::{Object, RunId};
use journal::args::Args;
use journal::message::ToolOutput;
use journal::seen::{Expected, Proposal};
use journal::tool::Tool;
use tokio_util::sync::CancellationToken;

use super::change::Change;
use super::context::Context;
use super::mask::Mask;
use super::read::Reading;
use super::{Jobs, Result, Terms, bash, grep, job, list, notes, output, saved, web_fetch};
use crate::checkpoints::{self, Recorder, Tracker};
use crate::process::{Child, Command, Lease, LeaseWatch, SharedSandbox};
use crate::sandbox::Policy;
use crate::worktree::Worktree;

pub struct WorkspaceOptions {
    pub root: PathBuf,
    pub policy: Policy,
    pub env: BTreeMap<String, String>,
    /// Variables whose values are masked in all output.
    pub secrets: BTreeMap<String, String>,
    pub lease: Lease,
    pub run: RunId,
    /// The folder that is checkpointed: `root`, or the top of the worktree that holds it.
    pub top: PathBuf,
    pub checkpoints: checkpoints::Store,
}

/// Dropping it ends all that its commands left running, without waiting.
pub struct Workspace {
    pub(super) context: Arc<Context>,
    jobs: Jobs,
    pub(super) checkpoints: Box<Tracker>,
    /// An isolated run's own, once it is open.
    pub(super) worktree: Option<Box<Worktree>>,
}

impl Workspace {
    pub fn new(options: WorkspaceOptions) -> Self {
        let WorkspaceOptions { root, policy, env, secrets, lease, run, top, checkpoints } = options;
        let checkpoints = Box::new(Tracker::new(Recorder::new(checkpoints, run, top, policy.clone())));
        let mask = Mask::new(secrets.values().map(String::as_str));
        let env = env.into_iter().chain(secrets).collect();
        let sandbox = SharedSandbox::new(policy.clone(), lease.clone());
        let (has_spawned, saved_bytes) = Default::default();
        let context = Arc::new(Context { root, policy, sandbox, env, mask, lease, has_spawned, saved_bytes });
        Self { context, jobs: Jobs::default(), checkpoints, worktree: None }
    }

    pub fn set_worktree(&mut self, worktree: Worktree) {
        self.worktree = Some(Box::new(worktree));
    }

    /// A mistake is an error output. On `cancel` it returns soon, with a command's tree dead and its output so far.
    pub async fn run(
        &self,
        tool: Tool,
        args: &Object,
        terms: &Terms,
        cancel: &CancellationToken,
        on_output: &(dyn Fn(&str) + Sync),
    ) -> ToolOutput {
        let waits = self.is_waiting(tool, args);
        let result = match tool {
            _ if cancel.is_cancelled() => Err("Interrupted before it started.".to_owned()),
            Tool::Read => self.read(args, terms, cancel).await,
            // Boxed, so that a run that is only waiting for its model does not carry room for this future.
            Tool::Bash => Box::pin(self.bash(args, terms, cancel, on_output)).await,
            Tool::Write | Tool::Edit => self.change(tool, args, &terms.expected, |change| change.make()).await,
            Tool::Grep => self.search(grep::grep, args, cancel).await,
            Tool::Find => self.search(list::find, args, cancel).await,
            Tool::Ls => self.search(list::ls, args, cancel).await,
            Tool::Job => Box::pin(job::run(&self.context, &self.jobs, Args(args), cancel)).await.map(ToolOutput::ok),
            Tool::WebFetch => Box::pin(self.web_fetch(args, terms, cancel)).await.map(ToolOutput::ok),
            Tool::TodoWrite | Tool::AskUser => unreachable!("the agent's loop carries these out itself"),
        };
        let output = result.unwrap_or_else(ToolOutput::error);
        ToolOutput { text: self.mask(output.text), waits, ..output }
    }

    /// What a call would change. The error tells the model why it would be refused, even with an approval.
    pub async fn propose(&self, tool: Tool, args: &Object, expected: &Expected) -> Result<Proposal> {
        match tool {
            Tool::Write | Tool::Edit => self.change(tool, args, expected, |change| change.propose()).await,
            _ => Ok(Proposal::default()),
        }
    }

    pub fn root(&self) -> &Path {
        &self.context.root
    }

    pub fn policy(&self) -> &Policy {
        &self.context.policy
    }

    /// Where a path that a model wrote leads.
    pub fn real_path(&self, written: &str) -> PathBuf {
        self.context.real_path(written)
    }

    /// Like [`Command::output`], in the same folder and sandbox as the model's commands. If it fails, the sandbox's
    /// notes follow its errors.
    pub async fn output(&self, command: Command, input: &[u8], max_bytes: usize) -> io::Result<Output> {
        let mut child = self.context.spawn(command.piped()).await?;
        let output = child.output(input, max_bytes).await;
        self.context.sandbox.kill(&mut child).await;
        let mut output = output?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr).into_owned();
            output.stderr = notes::append(&self.context, errors, true).await.into_bytes();
        }
        Ok(output)
    }

    /// Starts a program that lives until it is dropped or the workspace is closed, as the model's commands are started.
    pub async fn spawn(&self, command: Command) -> io::Result<Child> {
        self.context.spawn(command).await
    }

    /// The `errors` of such a program, with what the sandbox has refused it or done to it.
    pub async fn explain(&self, errors: String) -> String {
        self.mask(notes::append(&self.context, errors, true).await)
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    /// Ends everything that commands left running, and waits for that. The workspace can be used again afterwards.
    pub async fn close(&self) {
        self.context.sandbox.end().await;
        self.jobs.kill().await;
    }

    pub fn watch_lease(&self) -> LeaseWatch {
        self.context.lease.watch()
    }

    pub fn has_secrets(&self) -> bool {
        self.context.mask.hides_anything()
    }

    /// `text` without the values of this run's secrets.
    pub fn mask(&self, text: String) -> String {
        self.context.mask.text(text)
    }

    /// Another program's `text` as a tool's result: masked, and saved to a file if it has to be cut.
    pub async fn fitted(&self, text: String) -> String {
        let text = self.mask(text);
        if output::head(&text).len() == text.len() {
            return text;
        }
        self.on_thread(|context| Ok(saved::fitted(context, text))).await.unwrap_or_else(|failure| failure)
    }

    /// See [`ToolOutput::waits`].
    fn is_waiting(&self, tool: Tool, args: &Object) -> bool {
        match tool {
            Tool::Write | Tool::Edit | Tool::TodoWrite | Tool::AskUser => false,
            Tool::Bash => Args(args).text("command").is_ok_and(bash::sleeps) || self.jobs.any_running(),
            Tool::Read | Tool::Grep | Tool::Find | Tool::Ls | Tool::Job | Tool::WebFetch => self.jobs.any_running(),
        }
    }

    async fn bash(
        &self,
        args: &Object,
        terms: &Terms,
        cancel: &CancellationToken,
        on_output: &(dyn Fn(&str) + Sync),
    ) -> Result<ToolOutput> {
        bash::run(&self.context, &self.jobs, Args(args), &terms.hosts, cancel, on_output).await.map(ToolOutput::ok)
    }

    async fn web_fetch(&self, args: &Object, terms: &Terms, cancel: &CancellationToken) -> Result<String> {
        let offset = Args(args).count("offset")?.unwrap_or_default();
        let download = cancel.run_until_cancelled(web_fetch::download(&self.context, Args(args), terms));
        let page = download.await.ok_or("The call was interrupted.")??;
        self.until_cancelled(cancel, move |context, _| web_fetch::present(context, &page, offset)).await
    }

    async fn read(&self, args: &Object, terms: &Terms, cancel: &CancellationToken) -> Result<ToolOutput> {
        let reading = match Reading::open(&self.context, Args(args), terms.takes_images) {
            Ok(reading) => reading,
            Err(failure) => return Ok(failure),
        };
        if reading.is_small() {
            return reading.finish(&self.context, cancel);
        }
        self.until_cancelled(cancel, |context, cancel| reading.finish(context, cancel)).await
    }

    async fn search(
        &self,
        tool: fn(&Context, Args, &CancellationToken) -> Result<String>,
        args: &Object,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput> {
        let args = args.clone();
        self.until_cancelled(cancel, move |context, cancel| tool(context, Args(&args), cancel))
            .await
            .map(ToolOutput::ok)
    }

    /// It is quick, and is not cancelled, so that its outcome is always known.
    async fn change<T: Send + 'static>(
        &self,
        tool: Tool,
        args: &Object,
        expected: &Expected,
        act: fn(Change) -> Result<T>,
    ) -> Result<T> {
        let (args, expected) = (args.clone(), expected.clone());
        self.on_thread(move |context| act(Change::new(context, tool, Args(&args), &expected)?)).await
    }

    /// `work` gets a token that is also cancelled when this future is dropped.
    async fn until_cancelled<T: Send + 'static>(
        &self,
        cancel: &CancellationToken,
        work: impl FnOnce(&Context, &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let token = cancel.child_token();
        let _cancel_on_drop = token.clone().drop_guard();
        tokio::select! {
            biased;
            () = cancel.cancelled() => Err("The call was interrupted.".to_owned()),
            result = self.on_thread(move |context| work(context, &token)) => result,
        }
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let context = self.context.clone();
        tokio::task::spawn_blocking(move || work(&context))
            .await
            .map_err(|error| format!("The tool failed: {error}."))?
    }
}
