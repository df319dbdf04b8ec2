//! Finds a value that would turn one operation's path into another's, as `me` does to `/users/{id}`.

use percent_encoding::percent_decode_str;
use reach_openapi::Route;
use wildmatch::WildMatch;

/// The routes of one receptor.
pub(crate) struct Routes(Vec<(Route, Vec<Segment>)>);

enum Segment {
    Literal(String),
    Any,
    Mixed(WildMatch),
}

impl Routes {
    pub(crate) fn new<'a>(routes: impl Iterator<Item = &'a Route>) -> Self {
        Self(routes.map(|route| (route.clone(), segments(route.split().0).map(Segment::new).collect())).collect())
    }

    /// Another route that `path`, an escaped instance of `own`, matches because of the values in it.
    /// Servers differ in whether they unescape a `/` before they choose a route, so both readings count.
    pub(super) fn captor(&self, own: &Route, path: &str) -> Option<&Route> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
        let as_sent: Vec<String> = segments(path).map(decode).collect();
        let unescaped: Vec<String> = segments(&decode(path)).map(str::to_owned).collect();
        let neutral: Vec<String> = segments(&fill(own.split().0, "\0")).map(decode).collect();
        let matches = |pattern: &[Segment], path: &[String]| {
            pattern.len() == path.len() && pattern.iter().zip(path).all(|(segment, text)| segment.matches(text))
        };
        let captures = |pattern: &[Segment]| {
            (matches(pattern, &as_sent) || matches(pattern, &unescaped)) && !matches(pattern, &neutral)
        };
        self.0.iter().find(|(route, pattern)| route.method == own.method && captures(pattern)).map(|(route, _)| route)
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
    Route::pieces(template).into_iter().flat_map(|(literal, name)| [literal, name.map_or("", |_| stand_in)]).collect()
}
