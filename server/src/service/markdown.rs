//! Parses Markdown for clients. Whatever a text holds, it yields only a fixed set of harmless nodes.

use api::operations::ParseMarkdown;
use api::{Code, MarkdownKind as Kind, MarkdownNode, MarkdownTexts, ParsedMarkdown, Result};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use reqwest::Url;

use super::{App, Caller, Handle};

const MAX_TEXTS: usize = 500;
const MAX_BYTES: usize = 1 << 20;
/// What is nested deeper is flattened, since browsers crash on very deep trees.
const MAX_DEPTH: u32 = 32;
const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

impl Handle<ParseMarkdown> for App {
    async fn handle(&self, _: &Caller, MarkdownTexts { texts }: MarkdownTexts) -> Result<ParsedMarkdown> {
        if texts.len() > MAX_TEXTS || texts.iter().map(String::len).sum::<usize>() > MAX_BYTES {
            return Err(Code::TooLarge.because(format!("send at most {MAX_TEXTS} `texts`, of 1 MiB together")));
        }
        Ok(ParsedMarkdown { documents: self.blocking(move |_| texts.iter().map(|text| parse(text)).collect()).await })
    }
}

fn parse(text: &str) -> Vec<MarkdownNode> {
    let (mut nodes, mut depth, mut in_header) = (Vec::new(), 0, false);
    for event in Parser::new_ext(text, OPTIONS) {
        let node = |kind| MarkdownNode { kind, depth: MAX_DEPTH.min(depth), text: None, href: None, start: None };
        let leaf = |kind, text: &str| MarkdownNode { text: Some(text.into()), ..node(kind) };
        match event {
            Event::Start(tag) => {
                in_header |= tag == Tag::TableHead;
                let (href, start) = (address(&tag), if let Tag::List(start) = tag { start } else { None });
                let kind = if href.is_some() { Kind::Link } else { kind_of(&tag, in_header) };
                nodes.push(MarkdownNode { href, start, ..node(kind) });
                depth += 1;
            }
            Event::End(tag) => {
                in_header &= tag != TagEnd::TableHead;
                depth -= 1;
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => nodes.push(leaf(Kind::Text, &text)),
            Event::Code(text) => nodes.push(leaf(Kind::Code, &text)),
            Event::TaskListMarker(done) => nodes.push(leaf(Kind::Text, if done { "☑ " } else { "☐ " })),
            // Models end a line where they mean it to end.
            Event::SoftBreak | Event::HardBreak => nodes.push(node(Kind::Break)),
            Event::Rule => nodes.push(node(Kind::Rule)),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    nodes
}

fn kind_of(tag: &Tag, in_header: bool) -> Kind {
    match tag {
        Tag::Paragraph => Kind::Paragraph,
        Tag::Heading { level: HeadingLevel::H1, .. } => Kind::Heading1,
        Tag::Heading { level: HeadingLevel::H2, .. } => Kind::Heading2,
        Tag::Heading { .. } => Kind::Heading3,
        Tag::BlockQuote(_) => Kind::Quote,
        Tag::CodeBlock(_) | Tag::HtmlBlock => Kind::CodeBlock,
        Tag::List(None) => Kind::Bullets,
        Tag::List(Some(_)) => Kind::Numbers,
        Tag::Item => Kind::Item,
        Tag::Table(_) => Kind::Table,
        Tag::TableHead | Tag::TableRow => Kind::Row,
        Tag::TableCell if in_header => Kind::HeaderCell,
        Tag::TableCell => Kind::Cell,
        Tag::Emphasis => Kind::Emphasis,
        Tag::Strong => Kind::Strong,
        Tag::Strikethrough => Kind::Struck,
        _ => Kind::Span,
    }
}

/// Where a link or an image points, if that is safe to follow.
fn address(tag: &Tag) -> Option<String> {
    let (Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = tag else { return None };
    let scheme = if *link_type == LinkType::Email { "mailto:" } else { "" };
    let url = Url::parse(&format!("{scheme}{dest_url}")).ok()?;
    matches!(url.scheme(), "http" | "https" | "mailto").then(|| url.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn outline(text: &str) -> String {
        let show = |node: MarkdownNode| format!("{}{}{}", node.depth, node.kind, node.text.unwrap_or_default());
        parse(text).into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn html_is_text_and_an_image_is_a_link() {
        assert_eq!(outline("*a*<b>"), "0p 1em 2texta 1text<b>");
        assert_eq!(outline("![a](https://example.com/a.png)"), "0p 1a 2texta");
        assert_eq!(outline("[a](JavaScript:alert(1))"), "0p 1span 2texta");
    }

    #[test]
    fn only_a_table_s_first_row_has_header_cells() {
        assert_eq!(outline("|a|\n|-|\n|b|"), "0table 1tr 2th 3texta 1tr 2td 3textb");
    }

    const PIECES: &[&str] = &[
        ">>>>>>>>>>>>",
        "- ",
        "\n",
        "*",
        "`",
        "![a](",
        "[a](",
        "<",
        ">",
        ")",
        "javascript:",
        "data:",
        "http://a",
        "é",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_node_has_a_parent_and_every_link_is_harmless(pieces in prop::collection::vec(select(PIECES), 0..40)) {
            let mut deepest = 0;
            for node in parse(&pieces.concat()) {
                prop_assert!(node.depth <= MAX_DEPTH.min(deepest));
                prop_assert!(node.href.is_none_or(|href| href.starts_with("http:") || href.starts_with("mailto:")));
                deepest = node.depth + 1;
            }
        }
    }
}
