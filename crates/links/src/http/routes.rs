//! Finds a value that would turn one operation's path into another's, as `me` does to `/users/{id}`.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use reach_core::text::pieces;
use reach_openapi::Route;
use wildmatch::WildMatch;

/// The routes of one receptor.
pub(crate) struct Routes {
    patterns: Vec<(Route, Vec<Segment>)>,
    /// Their places by their rarest literal segment, so that a call looks only at the few that could match.
    by_word: HashMap<String, Vec<usize>>,
}

enum Segment {
    Literal(String),
    Any,
    Mixed(WildMatch),
}

impl Routes {
    pub(crate) fn new<'a>(routes: impl Iterator<Item = &'a Route>) -> Self {
        let patterns: Vec<(Route, Vec<Segment>)> =
            routes.map(|route| (route.clone(), segments(route.split().0).map(Segment::new).collect())).collect();
        let mut uses = HashMap::<&str, usize>::new();
        let mut by_word = HashMap::<String, Vec<usize>>::new();
        for word in patterns.iter().flat_map(|(_, pattern)| pattern).filter_map(Segment::literal) {
            *uses.entry(word).or_default() += 1;
        }
        for (place, (_, pattern)) in patterns.iter().enumerate() {
            let rarest = pattern.iter().filter_map(Segment::literal).min_by_key(|word| uses[word]);
            by_word.entry(rarest.unwrap_or_default().to_owned()).or_default().push(place);
        }
        Self { patterns, by_word }
    }

    /// Another route that `path`, an escaped instance of `own`, matches because of the values in it.
    /// Servers differ in whether they unescape a `/` before they choose a route, so both readings count.
    pub(super) fn captor(&self, own: &Route, path: &str) -> Option<&Route> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
        let decoded = |path: &str| segments(path).map(decode).collect::<Vec<_>>();
        let whole = decode(path);
        let as_sent = LazyCell::new(|| decoded(path));
        let unescaped = LazyCell::new(|| segments(&whole).map(str::to_owned).collect::<Vec<_>>());
        let neutral = LazyCell::new(|| decoded(&fill(own.split().0, "\0")));
        let matches = |pattern: &[Segment], path: &[String]| {
            pattern.len() == path.len() && pattern.iter().zip(path).all(|(segment, text)| segment.matches(text))
        };
        let captures = |place: &&usize| {
            let (route, pattern) = &self.patterns[**place];
            route.method == own.method
                && route.path != own.path
                && (matches(pattern, &as_sent) || matches(pattern, &unescaped))
                && !matches(pattern, &neutral)
        };
        let words: BTreeSet<&str> = segments(&whole).chain([""]).collect();
        let candidates = words.into_iter().filter_map(|word| self.by_word.get(word)).flatten();
        candidates.filter(captures).min().map(|place| &self.patterns[*place].0)
    }
}

impl Segment {
    fn new(written: &str) -> Self {
        match fill(written, "?*").to_lowercase() {
            pattern if pattern == "?*" => Self::Any,
            pattern if written.contains('{') => Self::Mixed(WildMatch::new(&pattern)),
            literal => Self::Literal(percent_decode_str(&literal).decode_utf8_lossy().into_owned()),
        }
    }

    /// One with an escaped `/` is not found among the words of a path.
    fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(literal) if !literal.contains('/') => Some(literal),
            _ => None,
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => literal == text,
            Self::Any => true,
            Self::Mixed(pattern) => pattern.matches(text),
        }
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

fn fill(template: &str, stand_in: &str) -> String {
    pieces(template).into_iter().flat_map(|(literal, name)| [literal, name.map_or("", |_| stand_in)]).collect()
}
