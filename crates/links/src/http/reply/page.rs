//! What an HTML page says, for a message.

use std::sync::LazyLock;

use html_escape::decode_html_entities;
use reach_core::text::clip;
use regex::Regex;

pub(super) fn is_html(text: &str, essence: &str) -> bool {
    let start = clip(text.trim_start(), 20).to_lowercase();
    start.starts_with("<!doctype html")
        || start.starts_with("<html")
        || (essence == "text/html" && start.starts_with('<'))
}

pub(super) fn title(page: &str) -> Option<String> {
    let (title, _) = page.split_once("<title>")?.1.split_once("</title>")?;
    Some(decode_html_entities(title).into_owned()).filter(|title| !title.trim().is_empty())
}

/// The words that a person would see.
pub(super) fn words(page: &str) -> Option<String> {
    static MARKUP: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?is)<script\b.*?(?:</script>|$)|<style\b.*?(?:</style>|$)|<!--.*?(?:-->|$)|<[a-z/!][^>]*>?").ok()
    });
    let text = MARKUP.as_ref()?.replace_all(page, " ");
    Some(decode_html_entities(&text).into_owned()).filter(|words| !words.trim().is_empty())
}
