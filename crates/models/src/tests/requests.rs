//! The bodies of requests.

use api::{Image, ServiceTier, Thinking};
use journal::message::{ToolOutput, ToolResult, ToolSpec};
use journal::replay::forget_bound_replay;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::remedy::Remedy;

const IMAGE_URL: &str = "data:image/png;base64,AAAA";

fn tools() -> [ToolSpec; 1] {
    [from_json(&json!({ "name": "read", "description": "Reads.", "parameters": { "type": "object" } }))]
}

fn body(model: &Model, options: SessionOptions, history: &[Message]) -> Value {
    serde_json::from_slice(&Session::new(model.clone(), options).request.body(model, history)).unwrap()
}

fn image() -> Vec<Image> {
    vec![Image { media_type: "image/png".into(), data: "AAAA".into() }]
}

/// The reply as it comes back from the journal, with `output` as the result of each of its calls.
fn turn(reply: Reply, id: &str, output: ToolOutput) -> Vec<Message> {
    let mut reply: Reply = serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap();
    let mut results = Vec::new();
    for call in &mut reply.calls {
        call.id = id.into();
        results.push(Message::Tool(ToolResult { call_id: id.into(), tool: call.name.clone(), output: output.clone() }));
    }
    [vec![Message::Assistant(reply)], results].concat()
}

fn sample_reply(provider: &str) -> Reply {
    read(&format!("{provider}/m"), &sample(provider)).unwrap()
}

fn sample_body(provider: &str) -> Value {
    let output = ToolOutput { images: image(), ..ToolOutput::ok("Text.") };
    let history = [vec![user("Go.")], turn(sample_reply(provider), "c1", output), vec![user("Hurry.")]].concat();
    let (thinking, service_tier) = (Some(Thinking::Low), Some(ServiceTier::Flex));
    body(
        &model(&format!("{provider}/m")),
        SessionOptions { tools: &tools(), thinking, service_tier, ..OPTIONS },
        &history,
    )
}

#[test]
fn content_in_parts_is_read_and_its_thinking_goes_back_as_a_part() {
    let parts = |parts: Value| chunk(json!({ "content": parts }));
    let text = |text: &str| json!({ "type": "text", "text": text });
    let events = [
        parts(json!([{ "type": "thinking", "thinking": [text("Six "), text("times ")] }])),
        parts(json!([{ "type": "thinking", "thinking": "seven.", "signature": "sig" }, text("It ")])),
        parts(json!([{ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "Not said." }] }])),
        parts(json!([{ "type": "reference", "reference_ids": [1] }, "is "])),
        parts(text("4")),
        parts(json!("2.")),
        finish("stop"),
    ];
    let history = [vec![user("Go.")], turn(read("chat/m", &events).unwrap(), "", ToolOutput::default())].concat();
    let sent = |id: &str| body(&model(id), OPTIONS, &history)["messages"][2]["content"].clone();
    let thinking = json!({ "type": "thinking", "thinking": [text("Six times seven.")], "signature": "sig" });
    assert_eq!([sent("chat/m"), sent("chat/other")], [json!([thinking, text("It is 42.")]), json!("It is 42.")]);
}

#[test]
fn a_server_that_takes_no_user_message_after_a_result_gets_a_reply_between_them() {
    let (model, output) = (model("chat/m"), ToolOutput::ok("Text."));
    let history = [vec![user("Go.")], turn(sample_reply("chat"), "c1", output), vec![user("Hurry.")]].concat();
    let mut request = Session::new(model.clone(), OPTIONS).request;
    request.body(&model, &history);
    let remedy = Remedy::of(&Failure::new(FailureKind::Permanent, "Unexpected role 'user' after role 'tool'")).unwrap();
    assert_eq!([request.apply(remedy), request.apply(remedy)], [true, false]);
    let sent: Value = serde_json::from_slice(&request.body(&model, &history)).unwrap();
    let roles: Vec<_> = sent["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
}

#[test]
fn a_chat_request_replays_reasoning_and_moves_images_behind_the_results() {
    let function = json!({ "name": "read", "arguments": "{\"path\":\"日.txt\"}" });
    let expected = json!({
        "model": "m", "stream": true, "stream_options": { "include_usage": true },
        "service_tier": "flex", "reasoning_effort": "low",
        "tools": [{ "type": "function", "function": tools()[0] }],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Go." },
            { "role": "assistant", "content": "né 日本 🙂", "reasoning_content": "Look first.",
              "tool_calls": [{ "type": "function", "id": "given", "function": function }] },
            { "role": "tool", "tool_call_id": "given", "content": "Text." },
            { "role": "user", "content": [
                { "type": "text", "text": "The images of the tool results above:" },
                { "type": "image_url", "image_url": { "url": IMAGE_URL } }] },
            { "role": "user", "content": "Hurry." },
        ],
    });
    assert_eq!(sample_body("chat"), expected);
}

#[test]
fn a_responses_request_replays_reasoning_and_phase_and_stores_nothing() {
    let said = |text| json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": text }] });
    let expected = json!({
        "model": "m", "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 32_000, "service_tier": "flex", "prompt_cache_key": "run-1", "instructions": "Be brief.",
        "reasoning": { "effort": "low", "summary": "auto" },
        "tools": [{ "type": "function", "name": "read", "description": "Reads.", "parameters": { "type": "object" }, "strict": false }],
        "input": [
            said("Go."),
            { "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole" },
            { "type": "message", "role": "assistant", "id": "msg_1", "status": "completed", "phase": "commentary",
              "content": [{ "type": "output_text", "text": "né 日本 🙂", "annotations": [] }] },
            { "type": "function_call", "id": "fc_1", "status": "completed", "call_id": "given", "name": "read", "arguments": "{\"path\":\"日.txt\"}" },
            { "type": "function_call_output", "call_id": "given", "output": [
                { "type": "input_text", "text": "Text." },
                { "type": "input_image", "image_url": IMAGE_URL, "detail": "auto" }] },
            said("Hurry."),
        ],
    });
    assert_eq!(sample_body("responses"), expected);
}

#[test]
fn a_messages_request_replays_thinking_in_order_and_marks_the_cache() {
    let marked = |text| json!({ "type": "text", "text": text, "cache_control": { "type": "ephemeral" } });
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 32_000,
        "thinking": { "type": "enabled", "budget_tokens": 2048, "display": "summarized" },
        "tools": [{ "name": "read", "description": "Reads.", "input_schema": { "type": "object" } }],
        "system": [marked("Be brief.")],
        "messages": [
            { "role": "user", "content": [{ "type": "text", "text": "Go." }] },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "", "signature": "sig" },
                { "type": "text", "text": "né 日本 🙂" },
                { "type": "redacted_thinking", "data": "opaque" },
                { "type": "tool_use", "id": "given", "name": "read", "input": { "path": "日.txt" } }] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "given", "content": [
                    { "type": "text", "text": "Text." },
                    { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } }] },
                marked("Hurry.")] },
        ],
    });
    assert_eq!(sample_body("messages"), expected);
}

#[test]
fn thinking_takes_the_form_that_the_model_accepts() {
    use Thinking::{High, Minimal, Off, Xhigh};
    let adaptive = json!({ "type": "adaptive", "display": "summarized" });
    let budget = json!({ "type": "enabled", "budget_tokens": 32_768, "display": "summarized" });
    for (id, level, thinking, effort) in [
        ("anthropic/claude-haiku-4-5", Xhigh, budget, None),
        ("anthropic/claude-opus-4-7", Minimal, adaptive.clone(), Some("low")),
        ("anthropic/claude-opus-4-7", Off, Value::Null, None),
        ("anthropic/claude-opus-5", Off, json!({ "type": "disabled" }), None),
        ("anthropic/claude-sonnet-5-5", Off, json!({ "type": "between_tools" }), None),
        ("anthropic/claude-haiku-5-5", Off, json!({ "type": "disabled" }), None),
        ("openrouter/anthropic/claude-sonnet-5.5", Off, Value::Null, Some("low")),
        ("anthropic/claude-opus-5-5", Off, adaptive, Some("low")),
        ("deepseek/deepseek-v4-pro", Off, json!({ "type": "disabled" }), None),
        ("chat/m", Off, Value::Null, Some("none")),
        ("chat/gpt-4o", High, Value::Null, None),
    ] {
        let body = body(&model(id), SessionOptions { thinking: Some(level), ..OPTIONS }, &[user("Go.")]);
        let sent = body["output_config"]["effort"].as_str().or(body["reasoning_effort"].as_str());
        assert_eq!((&body["thinking"], sent), (&thinking, effort), "{id} {level}");
    }
}

#[test]
fn a_model_entry_sets_the_cap_and_turns_images_and_thinking_off() {
    let config = json!({
        "providers": { "p": { "api": "openai-chat", "base_url": "http://a.invalid" } },
        "models": { "p/m": { "max_output_tokens": 99, "images": false, "thinking": false } },
    });
    let model = catalog(config, &[]).unwrap().default_model().unwrap();
    let options = SessionOptions { system: "", thinking: Some(Thinking::High), ..OPTIONS };
    let expected = json!({
        "model": "m", "stream": true, "stream_options": { "include_usage": true }, "max_tokens": 99,
        "messages": [{ "role": "user", "content": "See.\n[1 image(s) left out: this model cannot see images]" }],
    });
    assert_eq!(body(&model, options, &[Message::User { text: "See.".into(), images: image() }]), expected);
}

#[test]
fn a_call_id_that_is_repeated_invalid_or_foreign_gives_way_to_the_servers() {
    let with = |made_by: &str, given: Option<&str>, id| {
        let mut reply = Reply { model: made_by.into(), ..sample_reply("messages") };
        reply.calls[0].provider_id = given.map(Into::into);
        turn(reply, id, ToolOutput::ok(""))
    };
    let history = [
        vec![user("Go.")],
        with("messages/m", Some("c2"), "c1"),
        with("messages/m", Some("c2"), "c2"),
        with("messages/m", Some("a.b"), "c3"),
        with("messages/m", None, "c4"),
        with("other/m", Some("fine"), "c5"),
    ];
    let body = body(&model("messages/m"), OPTIONS, &history.concat());
    let blocks = body["messages"].as_array().unwrap().iter().flat_map(|message| message["content"].as_array().unwrap());
    let ids: Vec<_> = blocks.filter_map(|block| block["id"].as_str().or(block["tool_use_id"].as_str())).collect();
    assert_eq!(ids, ["c2", "c2", "c2_2", "c2_2", "c3", "c3", "c4", "c4", "c5", "c5"]);
    assert!(!body["messages"][9].to_string().contains("thinking"));
}

#[test]
fn only_openrouter_gets_back_a_call_id_of_over_40_bytes() {
    let given = "tool_StructuredOutput_0123456789abcdefghij";
    for (id, sent) in [("openrouter/m", given), ("chat/m", "c1")] {
        let mut reply = Reply { model: id.into(), ..sample_reply("chat") };
        reply.calls[0].provider_id = Some(given.into());
        let body = body(&model(id), OPTIONS, &[vec![user("Go.")], turn(reply, "c1", ToolOutput::ok(""))].concat());
        assert_eq!(body["messages"][3]["tool_call_id"], sent);
    }
}

#[test]
fn compatible_servers_get_what_they_insist_on() {
    let reply_at = |id: &str, reply: Reply| {
        let history = [vec![user("Go.")], turn(reply, "c1", ToolOutput::ok("Text."))].concat();
        body(&model(id), OPTIONS, &history)["messages"].take()
    };
    let signature =
        |messages: Value| messages[2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].clone();
    let call =
        json!({ "id": "x", "function": { "name": "ls" }, "extra_content": { "google": { "thought_signature": "s" } } });
    let signed = read("gemini/m", &[chunk(json!({ "tool_calls": [call] })), finish("stop")]).unwrap();
    assert_eq!(signature(reply_at("gemini/m", signed)), "s");
    assert_eq!(signature(reply_at("gemini/m", sample_reply("chat"))), "skip_thought_signature_validator");
    assert_eq!(reply_at("deepseek/m", sample_reply("chat"))[2]["reasoning_content"], "");

    let detail =
        |text, signature| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let secret = json!({ "type": "reasoning.encrypted", "data": "d" });
    let details = [detail("a", ""), detail("b", ""), detail("", "s"), secret.clone()];
    let events = [chunk(json!({ "reasoning_details": details, "reasoning": "ab", "content": "Hi." })), finish("stop")];
    let messages = reply_at("openrouter/anthropic/claude-x", read("openrouter/anthropic/claude-x", &events).unwrap());
    assert_eq!(messages[2]["reasoning_details"], json!([detail("ab", "s"), secret]));
    let marks = [0, 1, 3].map(|at| messages[at]["content"][0]["cache_control"].is_object());
    assert_eq!(marks, [true, false, true]);
}

#[test]
fn reasoning_without_its_content_or_its_next_item_is_not_replayed() {
    let reasoning = |content: Value| json!({ "type": "reasoning", "id": "rs", "encrypted_content": content });
    let call = json!({ "type": "function_call", "id": "fc", "call_id": "x", "name": "ls", "arguments": "" });
    let output = json!([reasoning(Value::Null), call, reasoning(json!("e"))]);
    let reply = read("responses/m", &[json!({ "type": "response.completed", "response": { "output": output } })]);
    let body = body(&model("responses/m"), OPTIONS, &turn(reply.unwrap(), "c1", ToolOutput::ok("")));
    let expected = json!([
        { "type": "function_call", "call_id": "x", "name": "ls", "arguments": "{}" },
        { "type": "function_call_output", "call_id": "x", "output": "(no output)" },
    ]);
    assert_eq!(json!(body["input"].as_array().unwrap()[1..]), expected);
}

#[test]
fn an_edited_history_loses_only_signed_thinking() {
    for (provider, is_kept) in [("messages", false), ("responses", true), ("chat", true)] {
        let mut reply = sample_reply(provider);
        forget_bound_replay(&mut reply);
        assert_eq!(reply.replay.is_some(), is_kept, "{provider}");
    }
}

#[test]
fn a_claude_that_thinks_on_a_budget_keeps_its_thinking_in_an_edited_history() {
    for (id, is_kept) in
        [("p1/claude-haiku-4-5", true), ("p/anthropic/claude-opus-4.5", true), ("p/claude-opus-5-5", false)]
    {
        let mut reply = Reply { model: id.into(), ..sample_reply("messages") };
        forget_bound_replay(&mut reply);
        assert_eq!(reply.replay.is_some(), is_kept, "{id}");
    }
}

#[test]
fn a_reply_never_ends_on_thinking() {
    let reply = Reply { calls: Vec::new(), ..sample_reply("messages") };
    let body = body(&model("messages/m"), OPTIONS, &[user("Go."), Message::Assistant(reply)]);
    let kinds: Vec<_> = body["messages"][1]["content"].as_array().unwrap().iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["thinking", "text"]);
}

#[test]
fn anthropic_itself_is_asked_to_stream_what_it_would_hold_back() {
    let hosted = catalog(json!({}), &[("ANTHROPIC_API_KEY", KEY)]).unwrap();
    let shown = json!({ "type": "adaptive", "display": "summarized" });
    for (model, eager, thinking) in [
        (hosted.resolve("anthropic/claude-sonnet-5-5").unwrap(), json!(true), shown),
        (hosted.resolve("anthropic/claude-opus-4-8").unwrap(), json!(true), Value::Null),
        (model("anthropic/claude-sonnet-5-5"), Value::Null, Value::Null),
    ] {
        let body = body(&model, SessionOptions { tools: &tools(), ..OPTIONS }, &[user("Go.")]);
        assert_eq!((&body["tools"][0]["eager_input_streaming"], &body["thinking"]), (&eager, &thinking), "{model:?}");
        assert!(body.get("output_config").is_none());
    }
}

#[test]
fn only_a_conversation_that_will_go_on_asks_for_the_cache() {
    for (id, word) in [
        ("messages/m", "cache_control"),
        ("responses/m", "prompt_cache_key"),
        ("openrouter/anthropic/claude-x", "cache_control"),
        ("openrouter/m", "session_id"),
    ] {
        let asks = |cache_key| {
            body(&model(id), SessionOptions { cache_key, ..OPTIONS }, &[user("Go.")]).to_string().contains(word)
        };
        assert_eq!([asks("run-1"), asks("")], [true, false], "{id}");
    }
}

#[test]
fn only_a_paused_reply_may_come_last() {
    for (finish, last_role) in [("paused", "assistant"), ("cut_short", "user")] {
        let reply = Reply { calls: Vec::new(), finish: from_json(&json!(finish)), ..sample_reply("messages") };
        let body = body(&model("messages/m"), OPTIONS, &[user("Go."), Message::Assistant(reply)]);
        assert_eq!(body["messages"].as_array().unwrap().last().unwrap()["role"], last_role);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_growing_request_is_valid_and_equals_one_that_is_built_at_once(
        provider in prop::sample::select(&["chat", "responses", "messages"][..]),
        steps in prop::collection::vec(0..5, 1..8),
    ) {
        let (model, tools) = (model(&format!("{provider}/m")), tools());
        let options = SessionOptions { tools: &tools, ..OPTIONS };
        let mut session = Session::new(model.clone(), options);
        let (mut history, mut grown) = (vec![user("Go.")], Value::Null);
        for (at, step) in steps.into_iter().enumerate() {
            let (reply, id) = (sample_reply(provider), format!("c{at}"));
            history.extend(match step {
                0 => vec![user("More.")],
                1 => vec![Message::Assistant(Reply { text: " ".into(), calls: Vec::new(), ..reply }), user("")],
                2 => vec![Message::Assistant(Reply { calls: Vec::new(), ..reply }), user("And?")],
                3 => turn(Reply { text: String::new(), ..reply }, &id, ToolOutput::ok("")),
                _ => turn(reply, &id, ToolOutput { images: image(), ..ToolOutput::error("") }),
            });
            session.request.body(&model, &history);
            grown = serde_json::from_slice(&session.request.body(&model, &history)).unwrap();
        }
        let text = grown.to_string();
        prop_assert!(![r#""text":"""#, r#""content":"""#, r#""content":[]"#, "null"].iter().any(|bad| text.contains(bad)));
        prop_assert_eq!(text.matches("cache_control").count(), if provider == "messages" { 2 } else { 0 });
        prop_assert_eq!(grown, body(&model, options, &history));
    }
}

#[test]
fn openrouter_gets_a_text_with_every_reasoning_text() {
    let detail = json!({ "type": "reasoning.text", "signature": "sig" });
    let events = [chunk(json!({ "content": "Done.", "reasoning_details": [detail] })), finish("stop")];
    let history = [user("Go."), Message::Assistant(read("openrouter/m", &events).unwrap())];
    let sent = &body(&model("openrouter/m"), OPTIONS, &history)["messages"][2]["reasoning_details"];
    assert_eq!(*sent, json!([{ "type": "reasoning.text", "signature": "sig", "text": "" }]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn claude_sees_only_plain_names_and_its_arguments_get_the_real_ones_back(
        names in prop::collection::btree_set("[$_a2é]{0,3}|x{63,66}", 0..8),
    ) {
        let args: api::Object = names.iter().map(|name| (name.clone(), json!({ "title": name }))).collect();
        let parameters = json!({ "type": "object", "properties": args, "required": names });
        let tools = [from_json(&json!({ "name": "read", "description": "", "parameters": parameters }))];
        let (model, mut reply) = (model("messages/m"), sample_reply("messages"));
        reply.calls[0].args = args.clone();
        let mut call = reply.calls[0].clone();
        let mut request = Session::new(model.clone(), SessionOptions { tools: &tools, ..OPTIONS }).request;
        let history = [vec![user("Go.")], turn(reply, "c1", ToolOutput::ok(""))].concat();
        let sent: Value = serde_json::from_slice(&request.body(&model, &history)).unwrap();

        let schema = &sent["tools"][0]["input_schema"];
        call.args = schema["properties"].as_object().unwrap().clone();
        let is_plain = |name: &String| (1..=64).contains(&name.len()) && name.is_ascii() && !name.contains('$');
        prop_assert!(call.args.keys().all(is_plain));
        prop_assert_eq!(&schema["required"], &json!(Vec::from_iter(call.args.keys())));
        let written = sent["messages"][1]["content"].as_array().unwrap().last().unwrap();
        prop_assert_eq!(&written["input"], &schema["properties"]);
        request.renames.restore(&mut call);
        prop_assert_eq!(call.args, args);
    }
}

/// The request for two calls of another model, once `refusal` has been cured.
fn cured(id: &str, refusal: &str) -> Value {
    let called = |id| turn(sample_reply("responses"), id, ToolOutput::default());
    let (model, history) = (model(id), [vec![user("Go.")], called("call_1_1"), called("call_2_1")].concat());
    let mut request =
        Session::new(model.clone(), SessionOptions { thinking: Some(api::Thinking::High), ..OPTIONS }).request;
    request.body(&model, &history);
    let remedy = Remedy::of(&Failure::new(FailureKind::Permanent, refusal)).unwrap();
    assert_eq!([request.apply(remedy), request.apply(remedy)], [true, false]);
    serde_json::from_slice(&request.body(&model, &history)).unwrap()
}

#[test]
fn another_models_calls_get_ids_that_mistral_takes() {
    let sent = cured("mistral/m", "Tool call id was call_1_1 but must be a-z, A-Z, 0-9, with a length of 9.");
    for (at, id) in [(2, "000000000"), (4, "000000001")] {
        assert_eq!([&sent["messages"][at]["tool_calls"][0]["id"], &sent["messages"][at + 1]["tool_call_id"]], [id, id]);
    }
}

#[test]
fn an_older_claude_takes_over_another_models_calls_without_thinking() {
    let refusal = "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`";
    assert_eq!(cured("anthropic/claude-haiku-4-5", refusal).get("thinking"), None);
}

#[test]
fn a_complaint_is_not_found_inside_a_word() {
    let has_remedy = |said: &str| Remedy::of(&Failure::new(FailureKind::Permanent, said)).is_some();
    assert_eq!(["cache_control.ttl: not permitted", "too little credit"].map(has_remedy), [true, false]);
}
