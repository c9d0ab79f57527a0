//! The body of a pull request: what the journal says of the run.
//!
//! Only the server's own words are Markdown. All others are quoted as code, so that they can neither pass for the server's
//! nor load an image, and their references are broken.

use api::text::{one_line, preview};
use api::{Outcome, PendingKind, Run};
use journal::{Record, State, Step};
use workspace::tools::Mask;
use workspace::worktree::{BREAK, Outgoing, without_references};

/// People may write around these.
const BEGIN: &str = "<!-- subagentd: begin -->";
const END: &str = "<!-- subagentd: end -->";

/// With a break after every other character, they still add up to less than GitHub's 65,536.
const TASK_CHARS: usize = 8_000;
const ANSWER_CHARS: usize = 20_000;
const ITEM_CHARS: usize = 200;
const MAX_ITEMS: usize = 20;

pub(super) fn write(state: &State, journal: &[Record], outgoing: &Outgoing, mask: &Mask) -> String {
    let Run { head, status } = &state.to_run();
    let block = |text: &str, max_chars| block(&preview(&mask.text(text.into()), max_chars));
    let list = |items: Vec<String>| list(items.into_iter().map(|item| mask.text(item)).collect());
    let usage = &status.tree_usage;
    let cost = usage.cost_usd.map_or("unknown".into(), |cost| format!("${cost:.4}"));
    let estimated = if usage.estimated { ", in part estimated" } else { "" };
    let mut sections = vec![
        format!("### Task\n\n{}", block(&instructions(journal), TASK_CHARS)),
        format!("### Answer\n\n{}", block(state.progress.answer.as_deref().unwrap_or("(none)"), ANSWER_CHARS)),
    ];
    if let Some(outcome) = status.outcome.filter(|outcome| *outcome != Outcome::Completed && !failed_to_publish(state))
    {
        sections.push(format!("**The run did not complete.** It ended as `{outcome}`."));
    }
    sections.extend([
        match &status.gate {
            Some(gate) => format!("### Gate\n\n{}\n\n{}", verdict(gate, outgoing), list(gate.commands.clone())),
            None => "### Gate\n\nNone: no command has checked this work.".into(),
        },
        format!("### Approvals\n\n{}", list(approvals(journal))),
        format!("### Hosts, through the proxy\n\n{}", list(hosts(&status.hosts))),
        format!(
            "### Run\n\n- Model: {}\n- Cost: {cost}, for {} tokens{estimated}\n- Turns: {}\n- Id: `{}`",
            span(&head.model),
            usage.total,
            status.lifetime_turns,
            head.id
        ),
    ]);
    format!("{BEGIN}\n\n{}\n\n{END}", sections.join("\n\n"))
}

/// `body` with its receipt replaced. `None` when it has none, and so is not the server's to change.
pub(super) fn replace(body: &str, receipt: &str) -> Option<String> {
    let (before, rest) = body.split_once(BEGIN)?;
    Some(format!("{before}{receipt}{}", rest.rsplit_once(END)?.1))
}

/// Its work was done all the same.
fn failed_to_publish(state: &State) -> bool {
    state.status.error.as_ref().is_some_and(|error| error.code == "publish_failed")
}

/// Its prompts and steers, in order.
fn instructions(journal: &[Record]) -> String {
    let texts = journal.iter().filter_map(|record| match &record.step {
        Step::Invoked(invocation) => Some(invocation.prompt.trim()),
        Step::Told { source: journal::Sender::Steer, text } => Some(text.trim()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\nThen: ")
}

fn verdict(gate: &api::Gate, Outgoing { tip, commit, lacks_uncommitted }: &Outgoing) -> String {
    match (&gate.commit, gate.repairs_used) {
        _ if !gate.passed => "**Did not pass.**".into(),
        (passed_on, _) if passed_on.as_ref() != Some(tip) => {
            format!("**Not checked on {commit}.** It passed on other files, before the branch changed.")
        }
        _ if *lacks_uncommitted => {
            format!("**Not checked on {commit}.** It passed together with uncommitted work, which was not published.")
        }
        (_, 0) => format!("Passed on {commit}."),
        (_, 1) => format!("Passed on {commit}, after 1 repair."),
        (_, repairs) => format!("Passed on {commit}, after {repairs} repairs."),
    }
}

/// A call was allowed unless its answer is followed at once by its result.
fn approvals(journal: &[Record]) -> Vec<String> {
    let (mut asked, mut decisions) = (Vec::new(), Vec::new());
    for (at, record) in journal.iter().enumerate() {
        match &record.step {
            Step::Asked { call, .. } if call.kind == PendingKind::Approval => asked.push(call),
            Step::Answered { call_id, remember, prefix }
                if let Some(found) = asked.iter().position(|it| it.call_id == *call_id) =>
            {
                let decision = match journal.get(at + 1).map(|next| &next.step) {
                    Some(Step::ToolFinished(result) | Step::ToolAbandoned(result)) if result.call_id == *call_id => {
                        "denied"
                    }
                    _ if *remember => "allowed from then on",
                    _ if prefix.is_some() => "allowed, with later commands that begin alike",
                    _ => "allowed",
                };
                let call = asked.swap_remove(found);
                let subject = ["command", "path"].iter().find_map(|name| call.args.get(*name)?.as_str());
                let hosts: String = call.hosts.iter().flat_map(|host| [" for ", host.as_str()]).collect();
                decisions.push(format!("{decision}: {}{hosts} {}", call.tool, subject.unwrap_or_default()));
            }
            _ => {}
        }
    }
    decisions
}

fn hosts(api::Hosts { reached, refused, truncated }: &api::Hosts) -> Vec<String> {
    let reached = reached.iter().map(|host| format!("reached {host}"));
    let refused = refused.iter().map(|host| format!("refused {host}"));
    reached.chain(refused).chain(truncated.then(|| "others that were not recorded".to_owned())).collect()
}

fn list(items: Vec<String>) -> String {
    let mut lines: Vec<_> = items.iter().take(MAX_ITEMS).map(|item| format!("- {}", span(item))).collect();
    lines.extend((items.len() > MAX_ITEMS).then(|| format!("- and {} more", items.len() - MAX_ITEMS)));
    if lines.is_empty() { "None.".into() } else { lines.join("\n") }
}

fn span(text: &str) -> String {
    format!("`{}`", without_references(&one_line(text, ITEM_CHARS).replace('`', "'")))
}

/// Nothing in it can end the fence, or start a line with one of GitLab's quick actions, such as `/merge`.
fn block(text: &str) -> String {
    let text = text.replace(|it: char| it.is_control() && it != '\n' && it != '\t', "");
    let line = |line: &str| match line.trim_start().starts_with(['/', '`']) {
        true => format!("{BREAK}{line}\n"),
        false => format!("{line}\n"),
    };
    format!("```text\n{}```", without_references(&text).lines().map(line).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{Event, Parser, Tag, TagEnd};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn quoted_text_stays_one_block_of_code(text in "([ \t\r\n`a/#1]|```|<!-- subagentd: (end|begin) -->){0,20}") {
            let quoted = block(&text);
            let events: Vec<_> = Parser::new(&quoted).filter(|event| !matches!(event, Event::Text(_))).collect();
            prop_assert!(matches!(events[..], [Event::Start(Tag::CodeBlock(_)), Event::End(TagEnd::CodeBlock)]));
            prop_assert!(!quoted.contains("\n/") && !quoted.contains("#1"));
            let replaced = replace(&format!("Above\n{BEGIN}{quoted}{END}\nBelow"), "new");
            prop_assert_eq!(replaced.as_deref(), Some("Above\nnew\nBelow"));
        }
    }
}
