//! The `read`, `write` and `edit` tools.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn following_the_offsets_reads_a_whole_file_once() {
    let machine = Machine::new();
    let workspace = machine.open();
    for width in [1, 300] {
        let content: String = (0..4500).map(|line| format!("{line:é>width$}\n")).collect();
        machine.put("file", &content);
        let (mut read, mut offset) = (String::new(), Some("0".to_owned()));
        while offset.is_some() {
            let page = workspace.ok(Tool::Read, json!({ "file_path": "file", "offset": offset, "limit": null })).await;
            offset = page.split_once("offset=").map(|(_, rest)| rest.trim_end_matches(".]").to_owned());
            read += page.split("\n[").next().unwrap();
        }
        assert!(read == content);
    }
    workspace.fails(Tool::Read, json!({ "path": "file", "offset": 4501 }), "last line, 4500").await;
}

#[tokio::test]
async fn what_is_not_text_is_named_and_never_blocks() {
    let machine = Machine::new();
    let workspace = machine.open();
    workspace.sh(r"mkfifo pipe .gitignore; printf 'a\0b' >binary; touch empty").await;
    assert_eq!(workspace.ok(Tool::Read, json!({ "path": "binary" })).await, "[binary is a binary file, 3 bytes.]");
    assert_eq!(workspace.ok(Tool::Read, json!({ "path": "empty" })).await, "[empty is empty, 0 bytes.]");
    for (path, what) in [("pipe", "a pipe"), ("/dev/zero", "the sandbox hides it"), (".", "a folder")] {
        for tool in [Tool::Read, Tool::Edit] {
            workspace.fails(tool, json!({ "path": path, "oldText": "a", "newText": "b" }), what).await;
        }
    }
    workspace.fails(Tool::Write, json!({ "path": "pipe", "content": "" }), "a pipe").await;
    workspace.fails(Tool::Grep, json!({ "path": "pipe", "pattern": "a" }), "a pipe").await;
    assert_eq!(workspace.ok(Tool::Grep, json!({ "pattern": "a" })).await, "binary: the binary file matches\n");
}

#[tokio::test]
async fn an_image_goes_only_to_a_model_that_takes_it() {
    let machine = Machine::new();
    machine.put("picture", b"\x89PNG\r\n");
    let image = api::Image { media_type: "image/png".into(), data: "iVBORw0K".into() };
    let (workspace, args, cancel) = (machine.open(), json!({ "path": "picture" }), CancellationToken::new());
    for (takes_images, expected) in [(true, vec![image]), (false, vec![])] {
        let terms = Terms { takes_images, ..Terms::default() };
        assert_eq!(
            workspace.run(Tool::Read, args.as_object().unwrap(), &terms, &cancel, &|_| {}).await.images,
            expected
        );
    }
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let machine = Machine::new();
    let workspace = machine.open();
    workspace.fails(Tool::Read, json!({ "nonsense": 1 }), "`path` is missing. Arguments given: nonsense").await;
    workspace.fails(Tool::Read, json!({ "path": "a", "limit": "many" }), "`limit` must be a number").await;
    workspace.fails(Tool::Read, json!({ "path": "a\0" }), "Cannot read").await;
    workspace.fails(Tool::Write, json!({ "path": "a", "content": [] }), "`content` must be a string").await;
    workspace.fails(Tool::Edit, json!({ "path": "a", "edits": "[" }), "`edits` must be a list").await;
    workspace.fails(Tool::Grep, json!({ "pattern": "(" }), "set `literal`").await;
    workspace.fails(Tool::Find, json!({ "pattern": "[" }), "not a valid glob").await;
    workspace.fails(Tool::Ls, json!({ "path": "missing" }), "No such file").await;
}

#[tokio::test]
async fn write_makes_folders_and_keeps_modes_and_symlinks() {
    let machine = Machine::new();
    let workspace = machine.open();
    workspace.sh("touch script; chmod 751 script; ln -s script link; ln -s new/deep/file dangling").await;
    for path in ["link", "dangling"] {
        workspace.ok(Tool::Write, json!({ "path": path, "content": "text\n" })).await;
    }
    let facts =
        workspace.sh("stat -c %a script; readlink link dangling; cat script new/deep/file; ls -A | wc -l").await;
    assert_eq!(facts, "751\nscript\nnew/deep/file\ntext\ntext\n4\n");
}

#[tokio::test]
async fn an_edit_keeps_the_byte_order_mark_and_the_line_endings() {
    let machine = Machine::new();
    for all in [false, true] {
        machine.put("file", "\u{feff}one\r\ntwo\r\nthree\r\n");
        let args = json!({ "path": "file", "old_string": "one\ntwo", "new_string": "uno\ndos", "replace_all": all });
        machine.open().ok(Tool::Edit, args).await;
        assert_eq!(machine.get("file"), "\u{feff}uno\r\ndos\r\nthree\r\n");
    }
}

#[tokio::test]
async fn edits_land_all_or_none() {
    let machine = Machine::new();
    machine.put("file", "a b b");
    for (old, cause) in [("b", "edit 2 occurs 2 times"), ("c", "edit 2 was not found")] {
        let edits = json!([{ "oldText": "a", "newText": "x" }, { "oldText": old, "newText": "x" }]);
        machine.open().fails(Tool::Edit, json!({ "path": "file", "edits": edits }), cause).await;
    }
    assert_eq!(machine.get("file"), "a b b");
}

#[tokio::test]
async fn runs_that_edit_one_file_at_once_lose_no_update() {
    let machine = Machine::new();
    machine.put("file", (0..20).map(|line| format!("<{line}>")).collect::<String>());
    let edit = async |line| {
        machine.open().ok(Tool::Edit, json!({ "path": "file", "oldText": format!("<{line}>"), "newText": "x" })).await
    };
    join_all((0..20).map(edit)).await;
    assert_eq!(machine.get("file"), "x".repeat(20));
}

#[tokio::test]
async fn a_patch_shows_the_change_without_making_it() {
    let machine = Machine::new();
    machine.put("old", "a\nb\n");
    let patch = async |tool, args: Value| machine.open().patch(tool, args.as_object().unwrap()).await;
    let edit = patch(Tool::Edit, json!({ "path": "old", "oldText": "b", "newText": "c" })).await;
    assert_eq!(edit.unwrap(), "--- a/old\n+++ b/old\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
    let write = patch(Tool::Write, json!({ "path": "sub/new", "content": "x\n" })).await;
    assert_eq!(write.unwrap(), "--- /dev/null\n+++ b/sub/new\n@@ -0,0 +1 @@\n+x\n");
    assert_eq!((machine.get("old").as_str(), machine.root.join("sub").exists()), ("a\nb\n", false));
}
