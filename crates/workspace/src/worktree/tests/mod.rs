//! Worktrees on real git, inside the real sandbox.

mod parsers;

use std::fs;
use std::path::{Path, PathBuf};

use api::{Code, FileStatus, RunId, SandboxMode};
use futures_util::future::join_all;
use tempfile::TempDir;

use super::{Git, MergeOptions, Plan, Saved, Worktree, Written, record};
use crate::process::{Command, Lease, SharedSandbox};
use crate::sandbox::{Policy, Sandbox, Settings};

const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "test"),
    ("GIT_AUTHOR_EMAIL", "test@localhost"),
    ("GIT_COMMITTER_NAME", "test"),
    ("GIT_COMMITTER_EMAIL", "test@localhost"),
];

/// `repo/`, `server/` and `user/`, in a folder that the sandbox does not count as temporary.
struct Project {
    _folder: TempDir,
    root: PathBuf,
    sandbox: Sandbox,
    git: Git,
}

impl Project {
    async fn new() -> Self {
        Self::made_by("git init -qb main").await
    }

    async fn made_by(init: &str) -> Self {
        let folder = tempfile::tempdir_in(std::env::home_dir().unwrap()).unwrap();
        let [root, server, user] =
            ["repo", "server", "user"].map(|name| folder.path().canonicalize().unwrap().join(name));
        [&root, &server, &user].into_iter().try_for_each(fs::create_dir).unwrap();
        let variables = [("HOME", user.display().to_string()), ("PATH", std::env::var("PATH").unwrap())];
        let sandbox =
            Sandbox::with_variables(Settings::default(), &server, variables.map(|(k, v)| (k.into(), v)).into());
        let project = Self {
            _folder: folder,
            root,
            git: Git::new(sandbox.clone(), &server, crate::checkpoints::Store::new(&server, u64::MAX), 0),
            sandbox,
        };
        let files = "mkdir sub; seq 20 > sub/n; echo zero > a; echo '*.log' > .gitignore";
        project.user(&format!("{init}; {files}; git add .; git commit -qm start")).await;
        project
    }

    /// Runs a script in the checkout, outside the sandbox.
    async fn user(&self, script: &str) -> String {
        sh(self.sandbox.policy(SandboxMode::Off, &self.root, Default::default()), &self.root, script).await
    }

    /// Runs a script as the run's tools would.
    async fn agent(&self, worktree: &Worktree, script: &str) -> String {
        let (workspace, mut grants) = (worktree.plan.workspace(), worktree.plan.grants());
        grants.readable.push(worktree.plan.checkout.clone());
        let policy = self.sandbox.policy(SandboxMode::Workspace, &workspace, grants);
        sh(policy, &workspace, script).await
    }

    /// Runs a script that damages the repository, as only a run without a sandbox can.
    async fn unconfined_agent(&self, worktree: &Worktree, script: &str) {
        let workspace = worktree.plan.workspace();
        sh(self.sandbox.policy(SandboxMode::Off, &workspace, Default::default()), &workspace, script).await;
    }

    async fn plan(&self, cwd: &Path) -> api::Result<(Plan, Vec<String>)> {
        Plan::new(&self.git, cwd, RunId::generate()).await
    }

    async fn open(&self, plan: &Plan, invocation: u32, fallback: Option<&str>) -> Worktree {
        Worktree::open(&self.git, plan, invocation, fallback, Lease::forever()).await.unwrap()
    }

    async fn checkpoint(&self, worktree: &Worktree) -> journal::Snapshot {
        let plan = &worktree.plan;
        let policy = self.sandbox.policy(SandboxMode::Workspace, &plan.path, plan.grants());
        let mut recorder =
            crate::checkpoints::Recorder::new(self.git.checkpoints.clone(), plan.run, plan.path.clone(), policy);
        journal::Snapshot { tree: recorder.record_folder().unwrap(), head: worktree.head().await.unwrap().unwrap() }
    }

    async fn start(&self) -> Worktree {
        self.open(&self.plan(&self.root).await.unwrap().0, 1, None).await
    }

    async fn end(&self, worktree: &Worktree) -> Saved {
        let saved = worktree.save(&Written::default()).await.unwrap();
        assert_eq!(saved.left_out, None);
        worktree.plan.close(&self.git, u32::MAX).await.unwrap();
        self.git.trim_folders().await.unwrap();
        saved
    }

    async fn merge(&self, plan: &Plan) -> api::Result<String> {
        let merged = plan.merge(&self.git, u32::MAX, &MergeOptions::default(), |_| true).await?;
        merged.clean_up(&self.git).await.unwrap();
        Ok(merged.commit)
    }

    async fn diff(&self, plan: &Plan, written: Option<&[PathBuf]>) -> api::Result<api::Diff> {
        let shown = serde_json::json!({
            "path": plan.path, "branch": plan.branch, "base_sha": plan.base_sha, "has_changes": true, "merged": false,
        });
        plan.diff(&self.git, &serde_json::from_value(shown).unwrap(), written).await
    }

    /// A whole run that does `script`.
    async fn run(&self, script: &str) -> Plan {
        let worktree = self.start().await;
        self.agent(&worktree, script).await;
        self.end(&worktree).await;
        worktree.plan
    }

    async fn show(&self, plan: &Plan, file: &str) -> String {
        self.user(&format!("git show {}:{file}", plan.branch)).await
    }
}

async fn sh(policy: Policy, cwd: &Path, script: &str) -> String {
    let sandbox = SharedSandbox::new(policy, Lease::forever());
    let shell = Command::new("sh").args(["-ec", script]).cwd(cwd).envs(IDENTITY).piped();
    let output = sandbox.spawn(shell).await.unwrap().output(&[], 1 << 20).await.unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

#[tokio::test]
async fn changes_reach_the_branch_whatever_the_settings_and_the_checkout_stays_as_it_was() {
    let project = Project::new().await;
    let hostile = "for hook in pre-commit post-checkout reference-transaction; do
        printf '#!/bin/sh\\nexit 1' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done
        git config commit.gpgSign true; git config core.autocrlf input; git config core.safecrlf true
        if git help --config | grep -q 'hook.<event>.enabled'; then
            git config hook.veto.event reference-transaction; git config hook.veto.command false; fi
        git config core.logAllRefUpdates always; git config i18n.commitEncoding ISO-8859-1";
    project.user(hostile).await;
    let plan = project.run("echo one > a; printf 'new\\r\\n' > b; rm sub/n; touch x.log y.log; git add -f y.log").await;
    assert_eq!(project.user(&format!("git ls-tree -r --name-only {}", plan.branch)).await, ".gitignore\na\nb\ny.log");
    assert_eq!(
        project.user(&format!("git log -1 --format='%an %s%e' {}", plan.branch)).await,
        "subagentd Update a, add b and y.log and remove sub/n"
    );
    assert_eq!(project.user("git status --porcelain; cat a; git worktree list | wc -l").await, "zero\n1");
}

#[tokio::test]
async fn a_run_without_changes_leaves_nothing_once_it_is_purged() {
    let project = Project::new().await;
    let worktree = project.start().await;
    project.agent(&worktree, "echo one > a; echo zero > a; touch x.log").await;
    assert!(!project.end(&worktree).await.has_changes);
    project.git.purge(worktree.plan.run).await.unwrap();
    assert_eq!(
        project.user("git for-each-ref --format='%(refname)'; ls -A ../server/worktrees").await,
        "refs/heads/main"
    );
}

#[tokio::test]
async fn a_plan_needs_a_commit_and_warns_of_what_is_left_behind() {
    let project = Project::new().await;
    assert_eq!(project.plan(&project.root.join("sub")).await.unwrap().1, [""; 0]);
    project.user("mkdir -p fresh/deep ../empty ../liar; touch fresh/deep/x; git init -q ../empty").await;
    project.user("echo \"gitdir: $PWD/.git\" > ../liar/.git").await;
    for cwd in [
        "/".into(),
        project.root.join(".git"),
        project.root.with_file_name("empty"),
        project.root.with_file_name("liar"),
    ] {
        assert_eq!(project.plan(&cwd).await.unwrap_err().code, Code::NotARepository, "{cwd:?}");
    }
    let (plan, warnings) = project.plan(&project.root.join("fresh/deep")).await.unwrap();
    assert!(warnings[0].contains("uncommitted") && warnings[1].contains("fresh/deep"), "{warnings:?}");
    let worktree = project.open(&plan, 1, None).await;
    assert_eq!(project.agent(&worktree, "ls; git rev-parse --show-prefix").await, "fresh/deep/");
}

#[tokio::test]
async fn a_branch_that_is_in_the_way_of_the_runs_is_named() {
    let project = Project::made_by("git init -qb subagentd").await;
    assert!(project.plan(&project.root).await.unwrap_err().detail.contains("rename that branch"));
}

#[tokio::test]
async fn an_agent_can_commit_but_can_change_nothing_of_the_users() {
    let project = Project::new().await;
    project.user("git config user.name Configured; git config user.email c@localhost").await;
    let worktree = project.start().await;
    project.user("git gc -q; git worktree prune; git fsck").await;
    let forbidden = format!(
        "for path in config hooks/pre-commit refs/heads/main packed-refs objects/new ../a; do
            if (echo x >> {0}/.git/$path); then exit 1; fi; done
        for pack in {1}/objects/*/*; do if (echo x >> $pack) || ln $pack link; then exit 1; fi; done",
        project.root.display(),
        worktree.plan.shared().display()
    );
    project.agent(&worktree, &forbidden).await;
    let own = project.agent(&worktree, "echo one > a; git commit -qam Mine; git rev-parse HEAD").await;
    assert_eq!(worktree.save(&Written::default()).await.unwrap().head_sha, own);

    project.agent(&worktree, "echo two > b").await;
    worktree.save(&Written::default()).await.unwrap();
    assert_eq!(
        project.agent(&worktree, "git status --porcelain; git log -2 --format='%an %s'").await,
        "Configured Add b\ntest Mine"
    );
}

#[tokio::test]
async fn work_survives_any_state_that_git_is_left_in() {
    let project = Project::new().await;
    project.user("git checkout -qb other; echo theirs > a; git commit -qam Theirs; git checkout -q main").await;
    let entry = "$(git rev-parse --git-dir)";
    for mess in [
        "git checkout -q --detach main; echo d > d; git add d; git commit -qm Detached".to_owned(),
        "git checkout -q other".into(),
        "git checkout -q --orphan lonely".into(),
        "git merge other || echo both > a".into(),
        "git checkout -qb feature".into(),
        "git branch -qm renamed".into(),
        format!("touch {entry}/index.lock {entry}/HEAD.lock $(git rev-parse --git-path $(git symbolic-ref HEAD)).lock"),
        format!("echo junk > {entry}/index"),
        format!("(cd {entry}; rm HEAD index config objects/info/alternates)"),
        format!("echo /nowhere > {entry}/commondir; echo 'gitdir: /nowhere' > .git"),
    ] {
        let worktree = project.start().await;
        let own = project.agent(&worktree, "echo mine > a; git commit -qam \"$PWD\"; git rev-parse HEAD").await;
        project.unconfined_agent(&worktree, &format!("{mess}; echo last > z")).await;
        project.end(&project.open(&worktree.plan, 1, None).await).await;
        assert_eq!(project.show(&worktree.plan, "z").await, "last", "{mess}");
        project.user(&format!("git merge-base --is-ancestor {own} {}", worktree.plan.branch)).await;
    }
    assert_eq!(
        project.user("git log --branches --format=%s --grep Detached; git log -1 --format=%s other").await,
        "Detached\nTheirs"
    );
}

#[tokio::test]
async fn the_files_of_nested_repositories_are_saved_and_their_own_history_keeps_the_folder() {
    let project = Project::new().await;
    let clone = format!("git clone -q {} copy", project.root.display());
    let plan =
        project.run(&format!("git init -q x; git init -q x/y; echo deep > x/y/f; {clone}; echo edit > copy/a")).await;
    assert_eq!([project.show(&plan, "x/y/f").await, project.show(&plan, "copy/a").await], ["deep", "edit"]);
    let worktree = project.start().await;
    project.agent(&worktree, "mkdir sub/.git; echo new > sub/f").await;
    assert_eq!(worktree.save(&Written::default()).await.unwrap().left_out, None);

    let commit = "git init -q x; echo f > x/f; git -C x add f; git -C x commit -qm Inner";
    for script in [
        commit.to_owned(),
        format!("{commit}; git add x"),
        format!("{clone}; git add copy; echo edit > copy/a"),
        "rm .git; git init -q; git add .; git commit -qm Anew".into(),
    ] {
        let worktree = project.start().await;
        project.unconfined_agent(&worktree, &script).await;
        for _ in 0..2 {
            let saved = project.open(&worktree.plan, 1, None).await.save(&Written::default()).await.unwrap();
            assert!(saved.left_out.is_some_and(|why| why.contains("repository of its own")), "{script}");
        }
    }
}

#[tokio::test]
async fn a_fork_gets_the_files_and_the_head_of_its_checkpoint_even_after_a_discard_and_gc() {
    let project = Project::new().await;
    let worktree = project.start().await;
    project.agent(&worktree, "echo one > a; git commit -qam Mine; echo b > b").await;
    let first = project.checkpoint(&worktree).await;
    assert_eq!(project.agent(&worktree, "git status --porcelain; echo two > a; rm b").await, "?? b");
    let last = project.end(&worktree).await.head_sha;
    assert_eq!(worktree.plan.discard(&project.git, 1).await, Ok(Some(last.clone())));
    let gc = "git reflog expire --expire=now --all; git gc -q --prune=now";
    assert_eq!(project.user(&format!("{gc}; git branch")).await, "* main");

    let fork = |at| worktree.plan.fork(&project.git, RunId::generate(), at);
    let forks = [
        (fork(None).starting_at(first.clone()), "one\n?? b\nMine"),
        (fork(Some(&last)), "two\nUpdate a"),
        (fork(None), "zero\nstart"),
    ];
    for (plan, expected) in forks {
        let fork = project.open(&plan, 1, None).await;
        assert_eq!(project.agent(&fork, "cat a; git status --porcelain; git log -1 --format=%s").await, expected);
        fork.plan.discard(&project.git, 1).await.unwrap();
    }
    assert_eq!(project.user(&format!("git cat-file -e {} || echo absent", first.head)).await, "absent");
}

#[tokio::test]
async fn a_resume_continues_from_the_branch_and_a_late_removal_leaves_it_alone() {
    let project = Project::new().await;
    let plan = project.run("echo one > a").await;
    project.user(&format!("git checkout -q {}; echo reviewed > a; git commit -qam Review", plan.branch)).await;
    assert!(plan.discard(&project.git, 1).await.is_err());
    project.user("git checkout -q main").await;

    let mut worktree = project.open(&plan, 2, Some(&plan.base_sha)).await;
    assert!(worktree.needs_setup());
    worktree.mark_set_up().await.unwrap();
    plan.close(&project.git, 1).await.unwrap();
    plan.evict(&project.git, 1).await.unwrap();
    assert!(plan.discard(&project.git, 1).await.is_err());
    assert_eq!(project.agent(&worktree, "cat a").await, "reviewed");
    assert!(!project.open(&plan, 2, None).await.needs_setup());
}

#[tokio::test]
async fn a_lost_folder_comes_back_from_its_checkpoint_over_the_leftovers_of_a_crash() {
    let project = Project::new().await;
    let mut worktree = project.start().await;
    worktree.mark_set_up().await.unwrap();
    project.agent(&worktree, "echo one > a").await;
    let checkpoint = project.checkpoint(&worktree).await;
    project.unconfined_agent(&worktree, "touch $(git rev-parse --git-dir)/index.lock; rm -rf .git .gitignore *").await;
    fs::create_dir_all(record::annex(&worktree.plan.path).join("new/half")).unwrap();

    let worktree = project.open(&worktree.plan.clone().starting_at(checkpoint), 1, None).await;
    assert!(worktree.needs_setup());
    assert_eq!(project.agent(&worktree, "ls; cat a").await, "a\nsub\none");
    assert_eq!(project.git.runs_on_disk(), [worktree.plan.run]);
}

#[tokio::test]
async fn a_lock_that_a_crash_left_on_any_ref_does_not_keep_the_users_refs_out() {
    let project = Project::new().await;
    project.user("git tag gone").await;
    let worktree = project.start().await;
    let leave = "git pack-refs --all; cd $(git rev-parse --git-dir); mkdir -p refs/remotes/origin refs/tags; \
        touch refs/remotes/origin/main.lock refs/tags/gone.lock packed-refs.new";
    project.unconfined_agent(&worktree, leave).await;
    let tip =
        project.user("git tag -d gone >&2; git update-ref refs/remotes/origin/main HEAD; git rev-parse HEAD").await;

    let worktree = project.open(&worktree.plan, 2, None).await;
    assert_eq!(project.agent(&worktree, "git tag; git rev-parse origin/main").await, tip);
}

#[tokio::test]
async fn a_deleted_repository_fails_the_save_and_is_not_brought_back() {
    let project = Project::new().await;
    let worktree = project.start().await;
    project.agent(&worktree, "echo one > a").await;
    fs::remove_dir_all(&project.root).unwrap();
    assert!(worktree.save(&Written::default()).await.unwrap_err().contains("is gone"));
    assert_eq!(project.diff(&worktree.plan, Some(&[])).await.unwrap().files[0].path, "a");
    assert_eq!(fs::read_to_string(worktree.plan.path.join("a")).unwrap(), "one\n");
    assert_eq!(worktree.plan.discard(&project.git, 1).await, Ok(None));
    assert!(!project.root.exists() && !worktree.plan.path.exists());
}

#[tokio::test]
async fn a_worktree_of_a_worktree_starts_at_its_head_and_merges_into_the_users_checkout() {
    let project = Project::new().await;
    let parent = project.start().await;
    project.agent(&parent, "echo parent > a; git commit -qam Parent").await;
    let (plan, warnings) = project.plan(&parent.plan.path.join("sub")).await.unwrap();
    assert_eq!(warnings, [""; 0]);
    let child = project.open(&plan, 1, None).await;
    project.agent(&child, "cp ../a child").await;
    project.end(&child).await;
    project.end(&parent).await;
    project.merge(&plan).await.unwrap();
    assert_eq!(project.user("cat sub/child").await, "parent");
}

#[tokio::test]
async fn many_runs_share_a_repository_and_all_merge_at_once() {
    let project = Project::new().await;
    let scripts: Vec<_> = (0..8).map(|n| format!("echo {n} > file{n}; git add .; git commit -qm {n}")).collect();
    let plans = join_all(scripts.iter().map(|script| project.run(script))).await;
    let merges = join_all(plans.iter().map(|plan| project.merge(plan))).await;
    assert!(merges.iter().all(Result::is_ok), "{merges:?}");
    assert_eq!(project.user("cat file* | xargs; git status --porcelain; git branch").await, "0 1 2 3 4 5 6 7\n* main");
}

#[tokio::test]
async fn a_merge_that_conflicts_or_would_overwrite_changes_nothing_and_names_the_file() {
    let project = Project::new().await;
    project.user("git config merge.autoStash true").await;
    let plan = project.run("echo one > a; echo new > né; echo log > x.log; git add -f x.log").await;
    let state = "git rev-parse HEAD; git status --porcelain --ignored; git branch; cat a; git stash list";
    for (obstacle, file) in [
        ("echo mine > a", "in a;"),
        ("echo mine > a; git add a", "in a;"),
        ("echo mine > né", "né"),
        ("echo mine > x.log", "x.log"),
        ("echo mine > a; git commit -qam Mine", "in a;"),
    ] {
        let before = project.user(&format!("{obstacle}; {state}")).await;
        let refusal = project.merge(&plan).await.unwrap_err();
        assert!(refusal.code == Code::MergeConflict && refusal.detail.contains(file), "{obstacle}: {refusal}");
        assert_eq!(project.user(state).await, before);
        project.user(&format!("git reset -q --hard {}; git clean -qfx", plan.base_sha)).await;
    }
    project.user("echo c > c; git add c; git commit -qm Ahead; echo staged > d; git add d; echo edit > sub/n").await;
    let merged = project.merge(&plan).await.unwrap();
    assert_eq!(project.user(state).await, format!("{merged}\nA  d\n M sub/n\n* main\none"));
    assert_eq!(project.merge(&plan).await.unwrap_err().code, Code::NoWorktree);
}

#[tokio::test]
async fn a_diff_lists_every_kind_of_change_and_cuts_a_huge_patch() {
    let project = Project::new().await;
    let worktree = project.start().await;
    let odd = ":odd\t\"né\"\n-x";
    project
        .agent(&worktree, &format!("echo x > '{odd}'; echo one > a; printf '\\0' > bin; mv sub/n moved; rm .gitignore"))
        .await;
    let live = project.diff(&worktree.plan, Some(&[])).await.unwrap();
    let rows = live
        .files
        .iter()
        .map(|it| (&*it.path, it.old_path.as_deref(), it.status, it.additions, it.deletions, it.binary));
    let expected = [
        (".gitignore", None, FileStatus::Deleted, 0, 1, false),
        (odd, None, FileStatus::Added, 1, 0, false),
        ("a", None, FileStatus::Modified, 1, 1, false),
        ("bin", None, FileStatus::Added, 0, 0, true),
        ("moved", Some("sub/n"), FileStatus::Renamed, 0, 0, false),
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    assert!(live.patch.contains("-zero\n+one\n") && !live.truncated);

    project.agent(&worktree, "yes 🙂🙂🙂🙂🙂🙂 | head -n 200000 > huge").await;
    project.end(&worktree).await;
    let ended = project.diff(&worktree.plan, None).await.unwrap();
    assert!(ended.truncated && ended.patch.len() <= 4 << 20 && ended.files.len() == 6);
}

#[tokio::test]
async fn other_layouts_of_a_repository_work_too() {
    // Git before 2.45 has no reftable.
    for init in
        ["git init -qb main --object-format=sha256", "git init -qb main --ref-format=reftable || git init -qb main"]
    {
        let project = Project::made_by(init).await;
        project.user("git worktree add -q ../linked; git sparse-checkout set nothing").await;
        let linked = project.root.with_file_name("linked");
        let worktree = project.open(&project.plan(&linked).await.unwrap().0, 1, None).await;
        project.agent(&worktree, "git status; echo one > sub/n").await;
        project.end(&worktree).await;
        project.merge(&worktree.plan).await.unwrap();
        assert_eq!(project.user("cat ../linked/sub/n; git branch --list 'subagentd/*'").await, "one", "{init}");
    }
}
