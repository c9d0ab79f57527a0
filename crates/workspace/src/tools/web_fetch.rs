//! The `web_fetch` tool.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use api::text::{head, one_line, preview};
use encoding_rs::{Encoding, UTF_8};
use journal::args::Args;

use super::context::Context;
use super::output::{self, is_binary, with_note};
use super::{Result, saved};
use crate::network::{Page, fetch};

/// A page that is made for it can keep a parser busy for hours. Any other takes a small part of this.
const MAX_PARSING_TIME: Duration = Duration::from_secs(2);
/// The converter recurses, and browsers go no deeper either.
const MAX_DEPTH: usize = 512;
/// Wide enough to leave most paragraphs on one line.
const COLUMNS: usize = 1000;
const ERROR_PAGE_CHARS: usize = 2000;
/// Where a page must name its encoding.
const PROLOGUE_BYTES: usize = 1024;

pub async fn download(context: &Context, args: Args<'_>) -> Result<Page> {
    let url = args.text("url")?;
    let proxy =
        context.policy.proxy_of_server().ok_or("The network is off for this run, so no page can be fetched.")?;
    fetch(&proxy, url).await
}

/// The page as text, from byte `offset` of that. It blocks.
pub fn present(context: &Context, page: &Page, offset: usize) -> Result<String> {
    let url = preview(page.url.as_str(), 500);
    let text = text_of(page).map(|text| context.mask.text(text));
    if !page.status.is_success() {
        let answer =
            format!("{url} answered {}.\n\n{}", page.status, preview(&text.unwrap_or_default(), ERROR_PAGE_CHARS));
        return Err(answer.trim_end().to_owned());
    }
    let text = text.map_err(|problem| format!("{url} cannot be shown as text: {problem}."))?;
    if text.trim().is_empty() {
        return Ok(format!("[{url} has no text. It may need JavaScript, which is not run.]"));
    }
    if offset >= text.len() {
        return Err(format!("The offset {offset} is past the page's end, {}.", text.len()));
    }
    let rest = &text[head(&text, offset).len()..];
    let next = text.len() - rest.len() + output::head(rest).len();
    let notes = [
        (next < text.len()).then(|| format!("For the next part, call web_fetch with offset={next}.")),
        (!page.is_whole).then(|| format!("Only the first {} bytes were downloaded.", page.body.len())),
        page.was_redirected.then(|| format!("Redirected to {url}")),
    ];
    Ok(notes.iter().flatten().fold(saved::fitted(context, rest.to_owned()), |text, note| with_note(text, note)))
}

fn text_of(Page { content_type, body, .. }: &Page) -> Result<String> {
    let prologue = String::from_utf8_lossy(&body[..body.len().min(PROLOGUE_BYTES)]).to_lowercase();
    let is_html = match content_type.split(';').next().unwrap_or_default().trim() {
        "" => prologue.contains("<html") || prologue.contains("<!doctype html"),
        media_type => matches!(media_type, "text/html" | "application/xhtml+xml"),
    };
    let encoding = charset(content_type).or_else(|| charset(&prologue).filter(|_| is_html)).unwrap_or(UTF_8);
    let (text, ..) = encoding.decode(body);
    if is_binary(head(&text, output::SNIFFED_BYTES).as_bytes())
        || is_binary(body) && encoding == UTF_8
        || body.starts_with(b"%PDF-")
    {
        return Err(format!("it is binary ({}, {} bytes)", one_line(content_type, 100), body.len()));
    }
    if is_html { html_as_text(&text) } else { Ok(text.into_owned()) }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

fn html_as_text(html: &str) -> Result<String> {
    let converter = html2text::config::plain().raw_mode(true).no_link_wrapping();
    let input = Timed { rest: html.as_bytes(), deadline: Instant::now() + MAX_PARSING_TIME };
    let document = converter.parse_html(input).map_err(|_| "its HTML takes too long to parse")?;
    let mut level = vec![document.document.clone()];
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    if !level.is_empty() {
        return Err(format!("its HTML is nested more than {MAX_DEPTH} deep"));
    }
    let text = converter.dom_to_render_tree(&document).and_then(|tree| converter.render_to_string(tree, COLUMNS));
    text.map_err(|error| error.to_string())
}

/// Gives a parser its input in small pieces, until the deadline.
struct Timed<'a> {
    rest: &'a [u8],
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.rest.by_ref().take(256).read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_keeps_its_words_links_and_code_and_loses_the_rest() {
        let html =
            "<style>p{}</style><script>noise()</script><h1>Jelly</h1><a href=/more>More</a><pre>a\n  b &lt; c</pre>";
        let text = html_as_text(html).unwrap();
        assert!(["Jelly", "/more", "a\n  b < c"].iter().all(|part| text.contains(part)), "{text}");
        assert!(!text.contains("noise") && !text.contains("p{}"), "{text}");
    }

    #[test]
    fn no_nesting_overflows_the_stack() {
        for tag in ["<div>", "<b>", "<ul><li>", "<table><tr><td>", "<blockquote>"] {
            for depth in [MAX_DEPTH / 4 - 2, MAX_DEPTH / 2 - 4, MAX_DEPTH - 8] {
                html_as_text(&(tag.repeat(depth) + "a")).ok();
            }
            assert!(html_as_text(&tag.repeat(MAX_DEPTH)).unwrap_err().contains("nested"), "{tag}");
        }
    }
}
