//! Rows in columns. On a terminal they are fitted to its width, and in a pipe nothing is left out.

use api::text::one_line;
use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};

use super::terminal::{inert, width};
use super::text::Text;

const GAP: usize = 2;
/// Prose is cut down to this before any column is given up.
const LEAST_PROSE: usize = 22;
const MAX_CELL_CHARS: usize = 500;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    alignment: Alignment,
    is_prose: bool,
    spare: Option<u8>,
}

pub const fn column(title: &'static str) -> Column {
    Column { title, alignment: Alignment::Left, is_prose: false, spare: None }
}

impl Column {
    pub const fn number(self) -> Self {
        Self { alignment: Alignment::Right, ..self }
    }

    /// Its cells may be cut short.
    pub const fn prose(self) -> Self {
        Self { is_prose: true, ..self }
    }

    /// It may be left out. The lowest `rank` goes first.
    pub const fn spare(self, rank: u8) -> Self {
        Self { spare: Some(rank), ..self }
    }
}

pub struct Cell(Style, String);

impl Cell {
    pub fn dim(text: impl AsRef<str>) -> Self {
        (Style::new().dim(), text).into()
    }

    pub fn bold(text: impl AsRef<str>) -> Self {
        (Style::new().bold(), text).into()
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        (Style::new(), text).into()
    }

    pub fn after(self, prefix: &str) -> Self {
        Self(self.0, format!("{prefix}{}", self.1))
    }

    /// People get the end of an id, and programs all of it.
    pub fn id(id: impl std::fmt::Display) -> Self {
        Self::dim(if width().is_some() { super::human::short_id(id) } else { id.to_string() })
    }
}

impl<T: AsRef<str>> From<(Style, T)> for Cell {
    fn from((style, text): (Style, T)) -> Self {
        Self(style, one_line(&inert(text.as_ref()), MAX_CELL_CHARS))
    }
}

/// Nothing at all when there are no rows.
pub fn table<const N: usize>(columns: [Column; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Text {
    layout(columns, rows.into_iter().collect(), width())
}

fn layout<const N: usize>(columns: [Column; N], mut rows: Vec<[Cell; N]>, room: Option<usize>) -> Text {
    let mut text = Text::default();
    if rows.is_empty() {
        return text;
    }
    let widest = |at: usize| rows.iter().map(|row| measure_text_width(&row[at].1)).max().unwrap_or_default();
    let mut widths: [usize; N] = std::array::from_fn(|at| match widest(at) {
        0 if room.is_some() => 0,
        cells => cells.max(columns[at].title.len()),
    });
    room.into_iter().for_each(|room| fit(&columns, &mut widths, room));
    let shown: Vec<_> = (0..N).filter(|&at| widths[at] > 0).collect();
    rows.insert(0, columns.map(|column| Cell(Style::new().dim().bold(), column.title.into())));
    for row in rows {
        for (place, &at) in shown.iter().enumerate() {
            let Cell(style, content) = &row[at];
            let content = if content.is_empty() { "-" } else { content };
            let is_too_wide = measure_text_width(content) > widths[at];
            let content = if is_too_wide { truncate_str(content, widths[at], "…") } else { content.into() };
            let padded = pad_str(&content, widths[at], columns[at].alignment, None);
            text.push(Style::new(), &" ".repeat(if place == 0 { 0 } else { GAP }));
            text.push(style.clone(), if place + 1 == shown.len() { padded.trim_end() } else { &padded });
        }
        text.end_line();
    }
    text
}

/// Narrows `widths` until a row fits in `room`. A width of 0 leaves its column out.
fn fit(columns: &[Column], widths: &mut [usize], room: usize) {
    let least = |at: usize, width: usize| if columns[at].is_prose { width.min(LEAST_PROSE) } else { width };
    let overflows = |widths: &[usize], of: &dyn Fn(usize, usize) -> usize| {
        let shown = widths.iter().enumerate().filter(|(_, width)| **width > 0);
        shown.map(|(at, &width)| of(at, width) + GAP).sum::<usize>() > room + GAP
    };
    let mut spare: Vec<_> = (0..columns.len()).filter(|&at| columns[at].spare.is_some()).collect();
    spare.sort_by_key(|&at| columns[at].spare);
    for at in spare {
        if overflows(widths, &least) {
            widths[at] = 0;
        }
    }
    while overflows(widths, &|_, width| width) {
        let urge = |&at: &usize| (widths[at] > least(at, widths[at]), widths[at]);
        (0..widths.len()).max_by_key(urge).into_iter().for_each(|at| widths[at] -= 1);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const COLUMNS: [Column; 3] = [column("NAME"), column("N").number().spare(1), column("ABOUT").prose()];

    fn lines(rows: &[[String; 3]], room: Option<usize>) -> Vec<String> {
        let rows = rows.iter().map(|row| row.each_ref().map(Cell::plain)).collect();
        inert(layout(COLUMNS, rows, room).as_str()).lines().map(Into::into).collect()
    }

    #[test]
    fn prose_is_cut_before_a_column_is_given_up() {
        let rows = [["explore", "12", "Find out why the build takes so long"].map(String::from)];
        assert_eq!(lines(&rows, None), ["NAME      N  ABOUT", "explore  12  Find out why the build takes so long"]);
        assert_eq!(lines(&rows, Some(36))[1], "explore  12  Find out why the build…");
        assert_eq!(lines(&rows, Some(32))[1], "explore  Find out why the build…");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_row_is_one_line_that_fits(
            rows in prop::collection::vec(prop::array::uniform3("[a 日\n\u{1b}]{0,40}"), 1..4),
            room in 1..90_usize,
        ) {
            let lines = lines(&rows, Some(room));
            prop_assert_eq!(lines.len(), rows.len() + 1);
            prop_assert!(lines.iter().all(|line| measure_text_width(line) <= room), "{lines:?}");
        }
    }
}
