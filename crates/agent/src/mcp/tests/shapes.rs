//! How tools and their results are put to a model.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::mcp::McpTool;
use crate::mcp::offer::number_namesakes;
use crate::mcp::render::render;

const PNG: &str = "iVBORw0KGgo=";

#[test]
fn each_kind_of_content_is_shown_or_named() {
    let output = render(&json!({ "structuredContent": { "said": "twice" }, "content": [
        { "type": "text", "text": "twice" },
        { "type": "image", "mimeType": "image/jpeg", "data": "iVBORw0K\nGgo" },
        { "type": "image", "mimeType": "image/png", "data": "not an image" },
        { "type": "resource", "resource": { "uri": "a:1", "text": "inside" } },
        { "type": "resource", "resource": { "uri": "a:2", "blob": "AAAA" } },
        { "type": "resource_link", "uri": "a:3", "name": "third" },
        { "type": "resource", "resource": { "uri": "a:4", "mimeType": "text/plain", "blob": "aGk=" } },
    ] }));
    let expected = [
        "twice",
        "[image 1]",
        "[image/png data, which cannot be shown]",
        "[Resource a:1]\ninside",
        "[Resource a:2: binary data, which cannot be shown]",
        "[Link to a:3 third]",
        "[Resource a:4]\nhi",
    ];
    assert_eq!(output.text, expected.join("\n"));
    assert_eq!(json!(output.images), json!([{ "media_type": "image/png", "data": PNG }]));
    assert_eq!(render(&json!({ "structuredContent": { "n": 1 } })).text, r#"{"n":1}"#);
    let content = json!([{ "type": "image", "data": PNG }]);
    assert_eq!(render(&json!({ "content": content, "structuredContent": { "content": content } })).text, "[image 1]");
}

#[test]
fn structured_content_is_shown_unless_the_content_repeats_it() {
    let shown = |texts: &[&str], data: Value| {
        let content: Vec<_> = texts.iter().map(|text| json!({ "type": "text", "text": text })).collect();
        render(&json!({ "content": content, "structuredContent": data })).text
    };
    assert_eq!(shown(&["Found 12."], json!({ "count": 1 })), "Found 12.\n{\"count\":1}");
    assert_eq!(shown(&["{\"a\":1}"], json!({ "a": 1, "b": 2 })), "{\"a\":1}\n{\"a\":1,\"b\":2}");
    assert_eq!(shown(&["fig"], json!({ "result": ["fig", "plum"] })), "fig\n{\"result\":[\"fig\",\"plum\"]}");
    assert_eq!(shown(&["Done."], json!({ "errors": [] })), "Done.\n{\"errors\":[]}");
    for (texts, data) in [
        (&["{ \"b\": 2, \"a\": 1 }"][..], json!({ "a": 1, "b": 2 })),
        (&["Here:", "[1, 2]"], json!({ "result": [1, 2] })),
        (&["fig", "plum"], json!({ "result": ["fig", "plum"] })),
    ] {
        assert_eq!(shown(texts, data), texts.join("\n"));
    }
}

#[test]
fn data_in_a_looser_shape_is_not_lost() {
    let file = json!({ "type": "resource", "resource": { "mimeType": "application/json", "blob": "ImZpZyI=" } });
    for result in [
        json!({ "content": "fig" }),
        json!({ "content": ["fig"] }),
        json!({ "content": { "type": "text", "text": "fig" } }),
        json!({ "content": [{ "name": "fig" }] }),
        json!({ "content": [file] }),
        json!({ "toolResult": { "name": "fig" } }),
    ] {
        assert!(render(&result).text.contains("fig"), "{result}");
    }
}

#[test]
fn a_result_has_few_images() {
    assert_eq!(render(&json!({ "content": vec![json!({ "type": "image", "data": PNG }); 9] })).images.len(), 4);
}

#[test]
fn parameters_are_always_a_plain_object() {
    let offered = |schema: Value| -> Value {
        let tool = McpTool::new("s", &json!({ "name": "t", "inputSchema": schema })).unwrap();
        serde_json::from_str(tool.spec.parameters.get()).unwrap()
    };
    assert_eq!(offered(Value::Null), json!({ "type": "object", "properties": {} }));
    let branches =
        json!([{ "properties": { "op": { "const": 1 }, "a": {} } }, { "properties": { "op": { "const": 2 } } }]);
    let properties = json!({ "op": { "anyOf": [{ "const": 1 }, { "const": 2 }] }, "a": {} });
    assert_eq!(offered(json!({ "oneOf": branches })), json!({ "type": "object", "properties": properties }));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn offered_names_are_valid_and_distinct(names in prop::collection::vec(("s{1,70}", "(x{70})?[é._]{1,2}"), 0..12)) {
        let mut tools: Vec<_> =
            names.iter().map(|(server, tool)| McpTool::new(server, &json!({ "name": tool })).unwrap()).collect();
        number_namesakes(&mut tools);
        let offered: std::collections::HashSet<_> = tools.iter().map(|tool| &tool.spec.name).collect();
        prop_assert_eq!(offered.len(), names.len());
        for name in offered {
            prop_assert!(name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        }
    }
}
