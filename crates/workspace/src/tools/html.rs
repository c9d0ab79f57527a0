//! HTML as text, with as much of Markdown as a reader needs.
//!
//! It takes one pass over the tokens. Converters that build a tree take quadratic time and memory on some pages, so a
//! site could exhaust the server with one of those.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

const UNSEEN: [&str; 6] = ["iframe", "noscript", "script", "style", "svg", "template"];
const PARAGRAPHS: [&str; 14] =
    ["blockquote", "dl", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "ol", "p", "table", "title", "ul"];
const LINES: [&str; 17] = [
    "article",
    "aside",
    "br",
    "caption",
    "dd",
    "div",
    "dt",
    "figcaption",
    "footer",
    "header",
    "li",
    "main",
    "nav",
    "option",
    "section",
    "summary",
    "tr",
];

pub fn as_text(html: &str) -> String {
    let (mut emitter, mut writer) = (DefaultEmitter::<()>::default(), Writer::default());
    emitter.naively_switch_states(true);
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::EndTag(tag) => writer.close(&String::from_utf8_lossy(&tag.name)),
            _ if writer.unseen.is_some() => {}
            Token::StartTag(tag) => writer.open(&tag),
            Token::String(text) => writer.write(&String::from_utf8_lossy(&text.value)),
            _ => {}
        }
    }
    writer.text.trim().to_owned()
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The element whose content is being passed over.
    unseen: Option<&'static str>,
    /// Where the open link leads.
    link: Option<String>,
    is_preformatted: bool,
    /// The mark of a list item or a cell has just been written, and its content is to follow on the same line.
    is_after_mark: bool,
}

impl Writer {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = &*String::from_utf8_lossy(&tag.name);
        let attribute = |name: &str| tag.attributes.get(name.as_bytes()).map(|it| String::from_utf8_lossy(&it.value));
        if matches!(name, "li" | "tr") {
            self.is_after_mark = false;
        }
        self.separate(name);
        match name {
            _ if UNSEEN.contains(&name) && !tag.self_closing => self.unseen = UNSEEN.into_iter().find(|it| *it == name),
            "br" if self.is_preformatted => self.text.push('\n'),
            _ if self.is_preformatted => {}
            "pre" => {
                self.end_lines(2);
                self.text += "```\n";
                self.is_preformatted = true;
            }
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.mark(&"###### "[usize::from(b'6' - name.as_bytes()[1])..]),
            "li" => self.mark("- "),
            "td" | "th" => self.mark("| "),
            "code" => self.text.push('`'),
            "img" => self.write(&attribute("alt").unwrap_or_default()),
            "a" => {
                let leads_on = |target: &String| !["#", "javascript:", "data:"].iter().any(|it| target.starts_with(it));
                self.link = attribute("href").map(Into::into).filter(leads_on);
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        if self.unseen.is_some() {
            self.unseen.take_if(|unseen| *unseen == name);
            return;
        }
        match name {
            "pre" if self.is_preformatted => {
                self.is_preformatted = false;
                self.end_lines(1);
                self.text += "```\n\n";
            }
            "code" if !self.is_preformatted => self.text.push('`'),
            "a" if let Some(target) = self.link.take() => self.write(&format!(" ({target})")),
            _ => self.separate(name),
        }
    }

    fn write(&mut self, text: &str) {
        for c in text.chars() {
            if self.is_preformatted || !c.is_ascii_whitespace() {
                self.text.push(c);
                self.is_after_mark = false;
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    fn mark(&mut self, mark: &str) {
        self.write(" ");
        self.text += mark;
        self.is_after_mark = true;
    }

    fn separate(&mut self, name: &str) {
        match name {
            _ if self.is_after_mark || self.is_preformatted && name == "br" => {}
            _ if PARAGRAPHS.contains(&name) => self.end_lines(2),
            _ if LINES.contains(&name) => self.end_lines(1),
            _ => {}
        }
    }

    /// Makes the text end in at least `count` line breaks.
    fn end_lines(&mut self, count: usize) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        let present = self.text.bytes().rev().take(count).take_while(|&byte| byte == b'\n').count();
        self.text += &"\n\n"[..count - present];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_page_keeps_its_words_links_tables_and_code_and_loses_the_rest() {
        let html = "<style>p{}</style><script>if (a<b) noise('</p>')</script><svg><text>icon</text></svg>\
            <h2>Quince\n  jelly</h2><p>See <a href=/more>more</a> of <code>it</code><a href=#top>.</a>\
            <ul><li><p>One</p><li>Two</ul><table><tr><th>a<th>b<tr><td><td>2</table>\
            <pre><code><b>if</b> a\n  b &lt; c</code></pre>End";
        let text = "## Quince jelly\n\nSee more (/more) of `it`.\n\n- One\n\n- Two\n\n| a | b\n| | 2\n\n\
            ```\nif a\n  b < c\n```\n\nEnd";
        assert_eq!(as_text(html), text);
    }

    #[test]
    fn deep_nesting_adds_nothing_to_each_line() {
        assert_eq!(as_text(&("<blockquote>".repeat(400) + &"a<br>".repeat(16_000))), "a\n".repeat(16_000).trim());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_tag_soup_keeps_each_word_and_hardly_grows(
            html in "(</?(a href=x|pre|code|li|td rowspan=999|tr|h6|p|br|div)>|é| |\n){0,60}",
        ) {
            let text = as_text(&html);
            prop_assert_eq!(text.matches('é').count(), html.matches('é').count());
            prop_assert!(text.len() <= 3 * html.len());
        }
    }
}
