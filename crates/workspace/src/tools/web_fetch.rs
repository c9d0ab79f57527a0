//! The `web_fetch` tool.

use api::text::{head, one_line, preview};
use encoding_rs::{Encoding, UTF_8};
use journal::args::Args;

use super::context::Context;
use super::output::{self, is_binary, with_note};
use super::{Result, Terms, html, saved};
use crate::network::{Page, Redirects, fetch};

const ERROR_PAGE_CHARS: usize = 2000;
/// Where a page must name its encoding.
const PROLOGUE_BYTES: usize = 1024;

pub async fn download(context: &Context, args: Args<'_>, terms: &Terms) -> Result<Page> {
    let url = args.text("url")?;
    let proxy =
        context.policy.proxy_of_server().ok_or("The network is off for this run, so no page can be fetched.")?;
    fetch(&proxy, url, if terms.is_url_judged { Redirects::Named } else { Redirects::Followed }).await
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
    let part = output::head(rest);
    let next = text.len() - rest.len() + part.len();
    let notes = [
        (next < text.len()).then(|| format!("For the next part, call web_fetch with offset={next}.")),
        (!page.is_whole).then(|| format!("Only the first {} bytes were downloaded.", page.body.len())),
        page.was_redirected.then(|| format!("Redirected to {url}")),
    ];
    // The file that the first part names holds the later ones too.
    let shown = if offset == 0 { saved::fitted(context, text) } else { part.to_owned() };
    Ok(notes.iter().flatten().fold(shown, |text, note| with_note(text, note)))
}

fn text_of(Page { content_type, body, .. }: &Page) -> Result<String> {
    let prologue = String::from_utf8_lossy(&body[..body.len().min(PROLOGUE_BYTES)]).to_lowercase();
    let is_html = match content_type.split(';').next().unwrap_or_default().trim() {
        "" => prologue.contains("<html") || prologue.contains("<!doctype html"),
        media_type => matches!(media_type, "text/html" | "application/xhtml+xml"),
    };
    let encoding = charset(content_type).or_else(|| charset(&prologue).filter(|_| is_html)).unwrap_or(UTF_8);
    let (text, ..) = encoding.decode(body);
    // In UTF-16 a text is full of NULs, so the bytes alone do not tell.
    if is_binary(body) && text.contains('\0') || body.starts_with(b"%PDF-") {
        return Err(format!("it is binary ({}, {} bytes)", one_line(content_type, 100), body.len()));
    }
    Ok(if is_html { html::as_text(&text) } else { text.into_owned() })
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}
