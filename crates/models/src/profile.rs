//! What a model accepts, by the rules in `data/families.toml`.

use std::sync::LazyLock;

use api::Thinking;
use journal::replay::version;
use serde::Deserialize;

use super::vendor::fits_any;

static FAMILIES: LazyLock<Families> =
    LazyLock::new(|| toml::from_str(include_str!("../data/families.toml")).expect("the tests read this file too"));

#[derive(Clone, Copy, Debug)]
pub(super) struct Profile {
    /// In rising order. Empty when the model takes no thinking level.
    pub levels: &'static [Thinking],
    pub style: Style,
    /// The `thinking.type` that stops a model which thinks [unasked](Style::Unasked).
    pub off: Option<&'static str>,
    /// The cap that is sent unless one is configured.
    pub output_cap: Option<u64>,
    /// The part of the window that input may never use, however little output is asked for.
    pub output_reserve: u64,
    /// For a model with no listed window: what the whole family takes at its lowest rates.
    pub assumed_window: Option<u64>,
    pub images: bool,
    /// OpenAI's Chat Completions endpoint takes tools for it only while it does not think.
    pub needs_responses_to_think: bool,
    /// It may be newer than the built-in price list, so its absence there is no sign of a mistyped id.
    pub is_recent: bool,
}

/// How the Messages API is told to think.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Style {
    Budget,
    Adaptive,
    /// Adaptive too, and it thinks even when the field is left out.
    Unasked,
}

#[derive(Deserialize)]
struct Families {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: Vec<String>,
    with: Option<Vec<String>>,
    from: Option<(u8, u8)>,
    below: Option<(u8, u8)>,

    levels: Option<Vec<Thinking>>,
    style: Option<Style>,
    off: Option<String>,
    output_cap: Option<u64>,
    output_reserve: Option<u64>,
    assumed_window: Option<u64>,
    images: Option<bool>,
    needs_responses_to_think: Option<bool>,
    is_recent: Option<bool>,
}

impl Rule {
    fn fits(&self, name: &str) -> bool {
        let has = |word: &String| name.split(|c: char| !c.is_ascii_alphanumeric()).any(|part| part == word);
        fits_any(&self.name, name)
            && self.with.as_ref().is_none_or(|words| words.iter().any(has))
            && self.from.is_none_or(|from| version(name).is_some_and(|version| version >= from))
            && self.below.is_none_or(|below| version(name).is_some_and(|version| version < below))
    }
}

impl Profile {
    /// A model that no rule fits gets what is asked for.
    pub fn of(id: &str) -> Self {
        let name = id.rsplit('/').next().unwrap_or(id).to_ascii_lowercase();
        let fitting: Vec<&'static Rule> = FAMILIES.rules.iter().filter(|rule| rule.fits(&name)).collect();
        let rules = || fitting.iter().copied();
        let style = rules().find_map(|rule| rule.style).unwrap_or(Style::Budget);
        Self {
            levels: rules().find_map(|rule| rule.levels.as_deref()).unwrap_or(Thinking::ALL),
            style,
            off: rules().find_map(|rule| rule.off.as_deref()).filter(|_| style == Style::Unasked),
            output_cap: rules().find_map(|rule| rule.output_cap),
            output_reserve: rules().find_map(|rule| rule.output_reserve).unwrap_or(0),
            assumed_window: rules().find_map(|rule| rule.assumed_window),
            images: rules().find_map(|rule| rule.images).unwrap_or(true),
            needs_responses_to_think: rules().find_map(|rule| rule.needs_responses_to_think).unwrap_or(false),
            is_recent: rules().find_map(|rule| rule.is_recent).unwrap_or(false),
        }
    }

    /// The lowest level that is at least `asked`, or else the highest there is.
    pub fn nearest(&self, asked: Thinking) -> Option<Thinking> {
        self.levels.iter().find(|&&level| level >= asked).or(self.levels.last()).copied()
    }
}
