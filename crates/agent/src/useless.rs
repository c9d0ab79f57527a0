//! Replies that look like an answer and are none.

use std::sync::LazyLock;

use conversation::finish::EMPTY_REPLY;
use journal::End;
use journal::message::ToolSpec;
use regex::Regex;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Useless {
    /// It has no text, or only thinking.
    Empty,
    /// It holds a tool call that the provider did not parse, so nothing was run.
    CallAsText,
}

/// How the chat templates of the common model families open a call. Each needs the start of a call after the tag, so
/// that a sentence about the tag is not taken for one.
static CALL_MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let openings = [
        r"(?i:<(?:tool_?calls?|tool_use|function_call)>)\s*(?:[{\[<]|[\w.-]+[ \t]*(?:[<{(]|\n\s*[<{]))",
        r"(?mi)^<tool_?call>\s*\z",
        r#"(?:<tools>\s*|functools\[)\{\s*"name""#,
        r"<function=[\w.-]+>",
        r#"<(?:\w+:|[|｜]DSML[|｜])?invoke name=""#,
        r"\[TOOL_(?:CALLS|REQUEST)\]\s*(?:[{\[]|[\w.-]+(?:\{|\[ARGS\]))",
        r"<[|｜](?:python_tag|python_start|tool[_▁]calls?[_▁a-z]*)[|｜]?>(?:\S|\s+[{\[])",
        r"to=functions\.[\w-]+",
        r"(?m)^\[Call\] [\w-]+ \{",
    ];
    Regex::new(&openings.join("|")).expect("the pattern is valid")
});

/// A text that is nothing but `tool(a=…)` or `<tool><a>…`, or that ends with ReAct's `Action`. The groups are the name.
static OTHER_NOTATIONS: LazyLock<Regex> = LazyLock::new(|| {
    let notations = [
        r"\A\[?(?:functions\.)?([\w-]+)\((?:\w+\s*=|\{).*\)\]?\z",
        r"(?:\A|\n)<([\w-]+)>\s*<\w+>.*</[\w-]+>\z",
        r"(?:\A|\n)Action: *([\w-]+)\s*\nAction Input:",
    ];
    Regex::new(&format!("(?s){}", notations.join("|"))).expect("the pattern is valid")
});

static JSON_CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\{\s*"(?:name|tool|tool_name)"\s*:"#).expect("the pattern is valid"));

impl Useless {
    /// `tools` are those that the model was offered.
    pub fn find(answer: &str, tools: &[ToolSpec]) -> Option<Self> {
        let answer = without_thinking(answer).trim();
        if answer.is_empty() {
            Some(Self::Empty)
        } else {
            (!tools.is_empty() && (has_call_markup(answer) || ends_in_a_call(answer, tools)))
                .then_some(Self::CallAsText)
        }
    }

    /// For the model's second chance.
    pub fn notice(self) -> &'static str {
        match self {
            Self::Empty => EMPTY_REPLY,
            Self::CallAsText => {
                "Your reply holds a tool call written as text, so nothing was run. Make the call through the tool \
                 interface. If you meant only to show it, give your answer again with it in a code block, and end \
                 with a sentence."
            }
        }
    }

    /// For when the model has had its chances.
    pub fn end(self) -> End {
        match self {
            Self::Empty => End::error("empty_reply", "the model answered with no text and no tool call"),
            Self::CallAsText => End::error(
                "tool_call_as_text",
                "the model kept writing its tool calls as text; its server may lack a tool-call parser for it",
            ),
        }
    }
}

/// A server with no parser for a model's thinking leaves it at the start of the text. The opening tag is missing where
/// the chat template has supplied it.
pub fn without_thinking(answer: &str) -> &str {
    for (open, close) in [("<think>", "</think>"), ("<thinking>", "</thinking>")] {
        if let Some(rest) = answer.trim_start().strip_prefix(open) {
            return rest.split_once(close).map_or("", |(_, after)| after);
        }
    }
    answer.split_once("\n</think>").filter(|(before, _)| !before.contains("<think>")).map_or(answer, |(_, after)| after)
}

/// Markup in code quotes is being shown, unless the reply is nothing else.
fn has_call_markup(answer: &str) -> bool {
    if !answer.contains(['<', '[']) && !answer.contains("to=") {
        return false;
    }
    match last_code_block(answer) {
        Some(("", _, code)) => CALL_MARKUP.is_match(code),
        _ => {
            let outside_blocks = answer.split("```").step_by(2);
            outside_blocks.flat_map(|text| text.split('`').step_by(2)).any(|text| CALL_MARKUP.is_match(text))
        }
    }
}

/// Whether the reply ends with a call of one of `tools` as plain JSON or in another notation, in a code block or not.
fn ends_in_a_call(answer: &str, tools: &[ToolSpec]) -> bool {
    let is_offered = |name: &str| tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(name));
    let is_call = |value: &Value| {
        let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value);
        let name = ["name", "tool", "tool_name"].iter().find_map(|key| call.get(key)?.as_str());
        name.is_some_and(is_offered)
            && call.get("description").is_none()
            && ["arguments", "parameters", "args", "input"].iter().any(|key| call.get(key).is_some())
    };
    let end = match last_code_block(answer) {
        Some((_, "tool_code" | "tool_call", _)) => return true,
        // An agent that says what it will do, and then ends with a call, has meant to make it.
        Some((before, _, code)) if announces_work(before) && CALL_MARKUP.is_match(code) => return true,
        Some((_, _, code)) => code,
        None => answer,
    };
    if OTHER_NOTATIONS
        .captures(end)
        .is_some_and(|found| found.iter().skip(1).flatten().any(|it| is_offered(it.as_str())))
    {
        return true;
    }
    let end = match JSON_CALL.find(end).filter(|_| !end.starts_with(['{', '['])) {
        Some(found) if end.ends_with(['}', ']']) => &end[found.start()..],
        _ => end,
    };
    let first = serde_json::Deserializer::from_str(end).into_iter::<Value>().next().and_then(Result::ok);
    first.is_some_and(|value| {
        let calls = value.get("tool_calls").unwrap_or(&value);
        is_call(calls.get(0).unwrap_or(calls))
    })
}

fn announces_work(text: &str) -> bool {
    ["I will ", "I'll ", "Let me ", "I am going to ", "I'm going to "].iter().any(|words| text.contains(words))
}

/// The text before the code block that ends `answer`, its language and its code.
fn last_code_block(answer: &str) -> Option<(&str, &str, &str)> {
    let (before, block) = answer.strip_suffix("```")?.rsplit_once("```")?;
    let (language, code) = block.split_once('\n')?;
    Some((before, language.trim(), code.trim()))
}

#[cfg(test)]
mod tests {
    use journal::tool::Tool;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MARKUP: [&str; 11] = [
        "<tool_call>\n{\"name\": \"write\", \"arguments\": {}}\n</tool_call>",
        "<tool_call>\n<function=write_file>\n<parameter=path>a</parameter>",
        "<tool_call>write\n<arg_key>path</arg_key>",
        "<function=write>{\"path\": \"a\"}</function>",
        "<function_calls>\n<invoke name=\"write\">",
        "<｜DSML｜invoke name=\"write\">",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>write",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.write:0",
        "<|python_tag|>{\"name\": \"write\"}",
        "[TOOL_CALLS]write[ARGS]{}",
        "<|channel|>commentary to=functions.write <|message|>{}",
    ];

    fn find(answer: &str) -> Option<Useless> {
        Useless::find(answer, &[workspace::tools::spec(Tool::Write, workspace::tools::Wording::Brief)])
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn markup_is_a_call_among_any_words_unless_it_is_quoted(
            before in "[A-Z][a-zé .\n]{0,30}", markup in prop::sample::select(&MARKUP[..]), after in "[a-z .\n]{0,30}",
        ) {
            prop_assert_eq!(find(&format!("{before}{markup}{after}")), Some(Useless::CallAsText));
            prop_assert_eq!(find(&format!("```\n{markup}\n```")), Some(Useless::CallAsText));
            prop_assert_eq!(find(&format!("{before}\n```xml\n{markup}\n```\n{after}")), None);
            prop_assert_eq!(find(&format!("{before} `{markup}` {after}")), None);
            prop_assert_eq!(Useless::find(markup, &[]), None);
        }
    }

    #[test]
    fn a_reply_that_ends_in_a_bare_call_of_an_offered_tool_is_a_call() {
        let json = r#"{"name": "write", "arguments": {"path": "a"}}"#;
        let calls = [
            json.to_owned(),
            format!("[{json}]"),
            format!("I will write it.\n{json}"),
            format!("I will write it.\n```json\n{json}\n```"),
            format!(r#"{{"tool_calls": [{{"type": "function", "function": {json}}}]}}"#),
            format!("I will write it: {json}"),
            format!("Writing.\n[{json}]"),
            format!("I will write it.\n```xml\n<tool_call>{json}</tool_call>\n```"),
            format!("<tool_call>\n```json\n{json}\n```\n</tool_call>"),
            format!("<TOOLCALL>[{json}]</TOOLCALL>"),
            "write(path=\"a\")".into(),
            "Writing.\n<write>\n<path>a</path>\n</write>".into(),
            "Action: write\nAction Input: {}".into(),
            "[write(path='a')]".into(),
            "```tool_code\nwrite(path='a')\n```".into(),
        ];
        for call in calls {
            assert_eq!(find(&call), Some(Useless::CallAsText), "{call}");
        }
    }

    #[test]
    fn talk_about_calls_and_other_json_are_answers() {
        let answers = [
            "The template wraps each call in <tool_call> tags, and write is one of the tools.",
            r#"{"name": "left-pad", "arguments": 2}"#,
            r#"{"name": "write"}"#,
            r#"{"name": "write", "description": "Writes", "parameters": {}}"#,
            "The config:\n<tools>\n<tool>gcc</tool>\n</tools>",
            "write(2) is a system call (see its manual)",
            "A call looks like this:\n```json\n{\"name\": \"write\", \"arguments\": {}}\n```\nThat is all.",
            "<think>Should I use <function=write>?</think>No change is needed.",
        ];
        for answer in answers {
            assert_eq!(find(answer), None, "{answer}");
        }
    }

    #[test]
    fn thinking_alone_is_empty() {
        for answer in [" \n", "<think>Hm.</think>\n", "<think>Hm", "<thinking>Hm.</thinking>", "Hm.\n</think>"] {
            assert_eq!(find(answer), Some(Useless::Empty), "{answer}");
        }
    }
}
