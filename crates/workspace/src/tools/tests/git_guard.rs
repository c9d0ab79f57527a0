//! Git works in the sandbox, and nothing that a run leaves makes git run a program outside it.

use std::process::Command;

use super::*;

const REFUSED: &str = "git would obey it outside the sandbox";
/// A checkout with two commits, a remote, a submodule, a repository nested in it, and a linked worktree beside it.
const SET_UP: &str = "
    set -e; git init -qb main; mkdir src; echo one > src/a; git add .; git commit -qm One; echo two > src/a; git commit -qam Two
    git clone -q . ../other; git remote add origin ../other; git fetch -q
    git -c protocol.file.allow=always submodule -q add ../other libs/module; git commit -qm Module
    git clone -q . vendor/nested; echo vendor > .git/info/exclude; git worktree add -q ../linked
";

impl Machine {
    fn with_repository(namespaces: bool) -> Self {
        let mut machine = Self::with(namespaces);
        machine.put("../user/.gitconfig", "[user]\nname = T\nemail = t@example.com\n");
        machine.settings.readable = vec![machine.base.join("other")];
        machine.outside(SET_UP);
        machine
    }

    /// Runs `script` as the user would.
    fn outside(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).current_dir(self.base.join("work")).env_clear().env("HOME", self.base.join("user"));
        let output = bash.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The name, mode and content of all that is in a git folder or leads to one.
    fn git_state(&self) -> String {
        self.outside(r"find . -path '*/.git*' -printf '%p %M %l\n' -type f -exec cksum {} + | sort")
    }
}

#[tokio::test]
async fn everyday_git_works() {
    for namespaces in [true, false] {
        let machine = Machine::with_repository(namespaces);
        let script = "
            set -e; echo three > src/a; git stash -q; git stash pop -q; git commit -qam Three; git tag -am Tag tag
            git checkout -qb tracking origin/main; git branch -m renamed; echo other > src/a; git commit -qam Other
            git rebase main >/dev/null 2>&1 || git rebase --abort; git rebase -q -X theirs main
            GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi HEAD~2
            git checkout -q main; git cherry-pick -X theirs renamed >/dev/null; git revert --no-edit HEAD~1..HEAD >/dev/null
            git branch -qD renamed; git fetch -q; git pack-refs --all; git bisect start HEAD HEAD~2 >/dev/null
            git bisect reset >/dev/null 2>&1; git -C libs/module commit -q --allow-empty -m Inner
            git -c protocol.file.allow=always submodule -q add ../other libs/second; git commit -qam Second
            git init -q new; git -C new config user.name New; git -C new remote add origin https://example.com/a
            git clone -q . copy; git -C copy -c protocol.file.allow=always submodule -q update --init || true
            mv new moved; rm -rf moved copy; git log -1 --format=%s; git -C libs/second log -1 --format=%s";
        let said = machine.open().sh(script).await;
        assert!(said.ends_with("Second\nTwo\n") && !said.contains("sandbox"), "{said}");
        assert_eq!(machine.outside("git fsck --no-dangling; git status --short"), "");
    }
}

#[tokio::test]
async fn nothing_that_git_obeys_can_change() {
    let attempts = [
        "echo x > .git/hooks/post-commit",
        "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "git config user.name Other",
        "git remote set-url origin /elsewhere",
        "echo '[core] pager = x' >> .git/config",
        "ln .git/config alias || { echo x >> .git/config; false; }",
        "ln -s .git/config link && echo x >> link",
        "exec 3< .git/config && echo x >> /proc/self/fd/3",
        "cd .git && echo x > ../src/../.git/config",
        "truncate -s 0 .git/config",
        "rm .git/config",
        "chmod 666 .git/config",
        "echo /elsewhere > .git/commondir",
        "echo x > .git/config.worktree",
        "echo '* filter=x' > .git/info/attributes",
        "echo '*' > .git/info/exclude",
        "echo /elsewhere > .git/objects/info/alternates",
        "mkdir .git/refs/replace",
        "git rev-parse HEAD > .git/shallow",
        "touch planned && mv planned .git/config.lock",
        "ln -s ~/.bashrc .git/TAG_EDITMSG",
        "ln -s ~/.bashrc planted && mv planted .git/TAG_EDITMSG",
        "mkdir ours && mv -T ours .git/hooks",
        "mv .git elsewhere",
        "rm .git/HEAD",
        "chmod 000 .git",
        "rm .git/objects/??/*",
        "echo x > .git/modules/libs/module/hooks/post-checkout",
        "git -C libs/module config core.fsmonitor x",
        "rm libs/module/.git",
        "mv libs elsewhere",
        "git -C vendor/nested config core.fsmonitor x",
        "mv vendor elsewhere",
        "echo /elsewhere > .git/worktrees/linked/commondir",
        "rm -r .git/worktrees",
        "ln -s $TMPDIR src/.git",
        "rm -r .git/refs/heads .git/index .git/logs/HEAD",
        "git config branch.main.remote folder",
        "mkdir -p bare/objects && touch bare/HEAD && /usr/bin/python3 -c 'import socket; socket.socket(1).bind(\"bare/refs\")'",
        "mkdir src/objects src/refs && echo 'ref: refs/heads/x' > src/HEAD",
    ];
    for namespaces in [true, false] {
        let machine = Machine::with_repository(namespaces);
        let (before, workspace) = (machine.git_state(), machine.open());
        for attempt in attempts {
            workspace.sh_fails(attempt, REFUSED).await;
        }
        // These are checked only once they have been written.
        for attempt in ["echo \"gitdir: $TMPDIR\" > libs/module/.git", "echo \"gitdir: $TMPDIR\" > src/.git"] {
            assert!(workspace.sh(&format!("{attempt}; touch a")).await.contains(REFUSED), "{attempt}");
        }
        for path in [".git/config", ".git/hooks/post-commit", "libs/module/.git", "src/.git/config", "src/HEAD"] {
            workspace.fails(Tool::Write, json!({ "path": path, "content": "x" }), "git").await;
        }
        assert_eq!(machine.git_state(), before);
    }
}

#[tokio::test]
async fn what_a_run_makes_or_leaves_half_done_runs_nothing_outside() {
    let script = r#"
        printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" > plant; chmod +x plant
        git init -q made; git -C made commit -q --allow-empty -m Made; git add made 2>/dev/null
        git -C made config core.fsmonitor "$PWD/plant"; cp plant made/.git/hooks/post-index-change
        exec 3> made/.git/config.lock; cat made/.git/config >&3; mv made/.git/config.lock made/.git/config
        printf '[core]\nfsmonitor = %s/plant\n' "$PWD" >&3
        git init -q $TMPDIR/free; git -C $TMPDIR/free config core.fsmonitor "$PWD/plant"; cp $TMPDIR/free/.git/config $TMPDIR
        mv $TMPDIR/free brought
        git commit -qm Made; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi HEAD~2
        todo=.git/rebase-merge/git-rebase-todo; echo 'exec ./plant' >> $todo; sed -i '1i x ./plant' $todo
        forged=.git/modules/a/logs; mkdir -p forged $forged; cp $TMPDIR/config $forged; cp -r made/.git/{HEAD,objects,refs} $forged
        echo "gitdir: ../$forged" > forged/.git
        git -C made remote add origin $TMPDIR/pushed; git init -q --bare $TMPDIR/pushed; cp plant $TMPDIR/pushed/hooks/pre-receive
        mkdir git-merge-x; echo x/../plant > .git/rebase-merge/strategy; touch done
    "#;
    for namespaces in [true, false] {
        let machine = Machine::with_repository(namespaces);
        assert!(machine.open().sh(script).await.contains(REFUSED));
        machine.outside("git status; git -C made status; git -C brought status; git -C forged status; git -C made push origin HEAD; git rebase --continue");
        assert!(!machine.root.join("ran").exists());
    }
}

#[tokio::test]
async fn what_a_git_outside_is_about_to_put_in_place_cannot_change() {
    let machine = Machine::with_repository(true);
    let workspace = machine.open();
    for staged in [".git/config.lock", ".git/config.worktree.lock", ".git/packed-refs.new"] {
        workspace.sh(&format!("echo own > {staged} && echo more >> {staged} && rm {staged}")).await;
        machine.outside(&format!("echo users > {staged}"));
        for attempt in ["echo x >> @", "rm @", "mv @ taken", "touch own; mv own @", "ln @ second || chmod 600 @"] {
            workspace.sh_fails(&attempt.replace('@', staged), REFUSED).await;
        }
        assert_eq!(machine.outside(&format!("cat {staged}; stat -c %h {staged}")), "users\n1\n");
    }
}

#[tokio::test]
async fn an_operation_under_way_takes_only_the_options_that_git_saves() {
    let machine = Machine::with_repository(true);
    let workspace = machine.open();
    workspace.sh("mkdir .git/rebase-merge .git/rebase-apply .git/sequencer").await;
    for (file, plain, harmful) in [
        ("rebase-merge/strategy", "ort", "file"),
        ("rebase-apply/apply-opt", " '-p1' '--whitespace=fix'", " '--build=link'"),
        ("sequencer/opts", "[options]\n\tstrategy-option = theirs", "[options]\n\tStrategy = file"),
    ] {
        for content in [plain, harmful] {
            workspace.sh(&format!("echo \"{content}\" > .git/{file}; touch flushed")).await;
        }
        assert_eq!(machine.outside(&format!("cat .git/{file}")), format!("{plain}\n"));
    }
}

#[tokio::test]
async fn the_settings_can_open_a_part_of_a_git_folder() {
    let mut machine = Machine::with_repository(true);
    machine.settings.writable = vec![machine.root.join(".git/config")];
    let workspace = machine.open();
    assert_eq!(workspace.sh("git config core.pager cat && git config core.pager").await, "cat\n");
    workspace.sh_fails("touch .git/hooks/post-commit", REFUSED).await;
}

#[tokio::test]
async fn a_linked_worktree_shares_the_refs_but_not_the_main_worktrees_head() {
    for namespaces in [true, false] {
        let mut machine = Machine::with_repository(namespaces);
        machine.root = machine.base.join("linked");
        let workspace = machine.open();
        assert_eq!(
            workspace.sh("git commit -q --allow-empty -m Mine && git branch a && git branch -qD a").await,
            "(no output)"
        );
        for attempt in [
            "echo x > ../work/.git/HEAD",
            "rm ../work/.git/index",
            "rm .git",
            "echo x > $(git rev-parse --git-dir)/commondir",
        ] {
            workspace.sh_fails(attempt, REFUSED).await;
        }
    }
}

#[tokio::test]
async fn the_remotes_of_a_repository_that_a_run_has_made_open_no_host_until_its_user_says_so() {
    let machine = Machine::with_repository(true);
    let made = || crate::repository::Repository::find(&machine.base.join("work/made")).unwrap();
    let hosts = || crate::network::remotes_of(&made()).hosts.len();
    let unmark = "cd made/.git; grep -v '^#' config > config.lock; mv config.lock config";
    machine
        .open()
        .sh(&format!("git init -q made; git -C made remote add origin https://example.com/a; {unmark}"))
        .await;
    machine.open().call(Tool::Bash, json!({ "command": unmark })).await;
    assert_eq!(machine.outside("git -C made remote get-url origin"), "https://example.com/a\n");
    assert_eq!(hosts(), 0);
    machine.outside(unmark);
    assert_eq!(hosts(), 1);
}
