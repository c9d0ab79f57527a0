//! Markdown, parsed into what a client can show without ever handling HTML.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MarkdownTexts {
    /// At most 500, of 1 MiB together.
    pub texts: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ParsedMarkdown {
    /// The nodes of each text, in reading order.
    pub documents: Vec<Vec<MarkdownNode>>,
}

words! {
    /// `text`, or the HTML element that fits. HTML in the source is `text`, and an image is a link to it.
    MarkdownKind {
        Text = "text",
        Paragraph = "p",
        Heading1 = "h1",
        Heading2 = "h2",
        Heading3 = "h3",
        Quote = "blockquote",
        CodeBlock = "pre",
        Code = "code",
        Bullets = "ul",
        Numbers = "ol",
        Item = "li",
        Table = "table",
        Row = "tr",
        HeaderCell = "th",
        Cell = "td",
        Emphasis = "em",
        Strong = "strong",
        Struck = "del",
        Link = "a",
        Span = "span",
        Break = "br",
        Rule = "hr",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MarkdownNode {
    pub kind: MarkdownKind,
    /// From 0. A node is inside the latest one before it that is less deep.
    pub depth: u32,
    /// Of `text` and `code`.
    pub text: Option<String>,
    /// Of a link: an `http`, `https` or `mailto` address.
    pub href: Option<String>,
    /// The first number of a numbered list.
    pub start: Option<u64>,
}
