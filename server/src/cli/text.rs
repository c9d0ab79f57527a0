//! Styled text for stdout. Whatever is put in is made inert first, so the only escape sequences are the styles'.

use console::{Style, measure_text_width};

use super::terminal::{inert, width};

/// Of a field's name.
const MARGIN: usize = 12;

#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn plain(content: &str) -> Self {
        let mut text = Self::default();
        content.lines().for_each(|line| text.line(Style::new(), line));
        text
    }

    /// The first line of a description.
    pub fn titled(title: &str, (style, state): (Style, &str)) -> Self {
        let mut text = Self::default();
        text.push(Style::new().bold(), &format!("{title}  "));
        text.line(style, state);
        text
    }

    pub fn push(&mut self, style: Style, content: &str) {
        self.0 += &style.apply_to(inert(content)).to_string();
    }

    pub fn end_line(&mut self) {
        self.0.push('\n');
    }

    pub fn line(&mut self, style: Style, content: &str) {
        self.push(style, content);
        self.end_line();
    }

    /// An empty value is left out.
    pub fn field(&mut self, name: &str, value: impl AsRef<str>) {
        self.styled_field(name, Style::new(), value);
    }

    pub fn styled_field(&mut self, name: &str, style: Style, value: impl AsRef<str>) {
        let value = value.as_ref().trim();
        if !value.is_empty() {
            self.push(Style::new().dim(), &format!("{name:MARGIN$}"));
            self.line(style, &wrapped(value, MARGIN));
        }
    }

    /// An empty body is left out.
    pub fn section(mut self, title: &str, body: Self) -> Self {
        if !body.0.is_empty() {
            self.end_line();
            self.line(Style::new().bold(), title);
        }
        self.and(body)
    }

    pub fn and(self, more: Self) -> Self {
        Self(self.0 + &more.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromIterator<Self> for Text {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), Self::and)
    }
}

/// For text that starts `margin` columns in: its later lines do too, and on a terminal they break between words.
pub fn wrapped(content: &str, margin: usize) -> String {
    let room = width().map_or(usize::MAX, |width| width.saturating_sub(margin));
    let mut rows = Vec::new();
    for line in inert(content).lines() {
        let (mut row, mut used) = (String::new(), 0);
        for word in line.split_inclusive(' ') {
            if used > 0 && used + measure_text_width(word.trim_end()) > room {
                rows.push(std::mem::take(&mut row).trim_end().to_owned());
                used = 0;
            }
            row += word;
            used += measure_text_width(word);
        }
        rows.push(row);
    }
    rows.join(&format!("\n{:margin$}", ""))
}

/// The colour of a line of a unified diff.
pub fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'd', b'i', b'f', b'f', b' ', ..] | [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => {
            Style::new().bold()
        }
        [b'+', ..] => Style::new().green(),
        [b'-', ..] => Style::new().red(),
        [b'@', b'@', ..] => Style::new().cyan(),
        _ => Style::new(),
    }
}
