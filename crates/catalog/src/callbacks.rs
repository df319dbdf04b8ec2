//! Where callers may have their results posted.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::connections::{WEBHOOK_KEYS, read_webhook_keys};
use crate::secret::Secrets;
use crate::{Caller, Fields, GATEWAY, Key, Keys, Patterns, Shape, Webhook};

pub(crate) const KEY: Key = Key::new(
    "callbacks",
    Shape::List(&Shape::Map(&DESTINATION)),
    "The URLs under which a caller may ask to be called back.",
);

const DESTINATION: Keys =
    Keys::new(&[Key::new("callers", Shape::PATTERNS, "The callers that may name it; otherwise all.")])
        .including(&[&WEBHOOK_KEYS]);

/// The listed destinations of callbacks.
#[derive(Debug, Clone, Default)]
pub struct Callbacks(Vec<Destination>);

#[derive(Debug, Clone)]
struct Destination {
    webhook: Webhook,
    /// Who may name it, if not all.
    callers: Option<Patterns>,
}

impl Callbacks {
    pub(crate) fn read(root: &Fields<'_>, callers: &[Arc<Caller>], secrets: &Secrets<'_>) -> Self {
        let mut destinations = Vec::new();
        for fields in root.list("callbacks").iter().filter_map(|item| item.fields()) {
            let callers = fields.get("callers").map(|list| Patterns::of_callers(&list.list(), callers));
            let webhook = read_webhook_keys(&fields, secrets, GATEWAY);
            fields.finish();
            destinations.extend(webhook.map(|webhook| Destination { webhook, callers }));
        }
        Self(destinations)
    }

    /// Whether none is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The listed destination that `url` lies under, if `caller` may name it.
    ///
    /// Only the longest of them counts, so an entry for all callers does not open one below it that is for some.
    pub fn find(&self, url: &Url, caller: &str) -> Option<&Webhook> {
        let reached = self.0.iter().filter(|listed| may_reach(url, &listed.webhook.url));
        let longest = reached.map(Destination::length).max()?;
        let mut covering = self.0.iter().filter(|listed| lies_under(url, &listed.webhook.url));
        let found = covering.rfind(|listed| listed.length() == longest && listed.is_open_to(caller))?;
        Some(&found.webhook)
    }
}

impl Destination {
    /// The length of its path, and whether it also has a query.
    fn length(&self) -> (usize, bool) {
        let url = &self.webhook.url;
        (url.path().trim_end_matches('/').len(), url.query().is_some())
    }

    fn is_open_to(&self, caller: &str) -> bool {
        self.callers.as_ref().is_none_or(|callers| callers.cover_name(caller))
    }
}

/// Whether a server might take `url` for `listed` or a path below it. Many ignore case, escapes and doubled slashes.
fn may_reach(url: &Url, listed: &Url) -> bool {
    let segments = |url: &Url| -> Vec<String> {
        let path = percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
        path.split('/').filter(|segment| !segment.is_empty()).map(str::to_owned).collect()
    };
    let has_its_query = listed.query().is_none() || url.query() == listed.query();
    url.origin() == listed.origin() && has_its_query && segments(url).starts_with(&segments(listed))
}

/// Whether `url` is `listed`, or a path below it.
fn lies_under(url: &Url, listed: &Url) -> bool {
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    // Some servers unescape a slash or ignore a parameter before they resolve dots.
    let path = url.path().to_lowercase();
    let may_climb_out = ["%2f", "%5c", "%2e", "%25", ";"].iter().any(|trick| path.contains(trick));
    if has_credentials || may_climb_out || url.origin() != listed.origin() {
        return false;
    }
    if listed.query().is_some() && url.query() != listed.query() {
        return false;
    }
    let rest = url.path().strip_prefix(listed.path().trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_spelling_of_a_listed_path_may_reach_it() {
        let listed = "https://a.example/hooks/billing".parse().unwrap();
        let reaches = |path: &str| may_reach(&format!("https://a.example{path}").parse().unwrap(), &listed);
        assert!(["/hooks/billing/7", "/hooks/%62illing", "/hooks//billing", "/hooks/Billing"].into_iter().all(reaches));
        assert!(!["/hooks", "/hooks/billings"].into_iter().any(reaches));
    }

    #[test]
    fn a_callback_lies_under_a_listed_url_only_by_whole_segments() {
        let cases = [
            ("https://a.example/hooks", "https://a.example/hooks", true),
            ("https://a.example/hooks/", "https://a.example/hooks/7?to=me", true),
            ("https://a.example/hooks?key=1", "https://a.example/hooks/7?key=1", true),
            ("https://a.example/hooks?key=1", "https://a.example/hooks/7?key=2", false),
            ("https://a.example/hooks", "https://a.example/hooks2", false),
            ("https://a.example/hooks", "https://a.example/hooks/../admin", false),
            ("https://a.example/hooks", "https://a.example/hooks/..%2Fadmin", false),
            ("https://a.example/hooks", "https://a.example/hooks/..;/admin", false),
            ("https://a.example/hooks", "https://me@a.example/hooks", false),
            ("https://a.example/hooks", "http://a.example/hooks", false),
        ];
        for (listed, url, expected) in cases {
            assert_eq!(lies_under(&url.parse().unwrap(), &listed.parse().unwrap()), expected, "{url}");
        }
    }
}
