//! Whether a value stands in a text by itself, and not as a part of a longer word, address or number.

use std::ops::Range;

use reach_core::work::{self, charge};
use unicode_normalization::UnicodeNormalization;

use crate::spelling::{folded, is_unspaced, of_number, without_scheme};

/// The longest that a part of a host's name can be.
const LONGEST_LABEL: usize = 63;

/// A text, and where its words, addresses and numbers are.
pub(super) struct Words {
    text: String,
    /// In order. Chinese characters are in none, since a word may begin or end at any of them.
    tokens: Vec<Range<usize>>,
}

impl Words {
    pub(super) fn new(text: &str) -> Self {
        let mut text = folded(text);
        // Chinese keyboards give wide digits, of which a model makes plain ones.
        if text.contains(|c| ('０'..='９').contains(&c)) {
            text = format!("{text}\n{}", text.nfkc());
        }
        Self { tokens: tokens(&text), text }
    }

    /// Whether a value with this `spelling` stands here. Mere punctuation never does.
    pub(super) fn have(&self, spelling: &str) -> bool {
        charge(work::of_text(&self.text));
        let stands_at = |start: usize| {
            charge(1);
            self.may_begin_at(start)
                && !self.cuts_host(start, spelling)
                && self.token_around(start + spelling.len()).is_none()
        };
        spelling.contains(char::is_alphanumeric) && self.text.match_indices(spelling).any(|(start, _)| stands_at(start))
    }

    /// Whether a number with this `spelling` stands here, however it is written: 1200 does in "$1,200.00".
    pub(super) fn have_number(&self, spelling: &str) -> bool {
        charge(self.tokens.len());
        let numbers = self.tokens.iter().map(|token| &self.text[token.clone()]);
        let mut numbers = numbers.filter(|token| token.ends_with(|c: char| c.is_ascii_digit()));
        numbers.any(|token| of_number(&token.replace(',', "")).is_some_and(|number| number == spelling))
    }

    fn may_begin_at(&self, place: usize) -> bool {
        self.token_around(place).is_none_or(|token| without_scheme(&self.text[token.start..place]).is_empty())
    }

    /// Whether an address that begins at `place` would be only the end of a host with Chinese labels.
    fn cuts_host(&self, place: usize, spelling: &str) -> bool {
        let is_host = spelling.starts_with(is_unspaced) && spelling.contains('.') && !spelling.contains('@');
        let before_label = self.text[..place].chars().rev().take(LONGEST_LABEL).find(|c| !c.is_alphanumeric());
        let follows_scheme = self.text[..place].ends_with("://");
        is_host && !follows_scheme && matches!(before_label, Some('@' | '.' | '/'))
    }

    /// The token that a cut at `place` would split.
    fn token_around(&self, place: usize) -> Option<&Range<usize>> {
        self.tokens.get(self.tokens.partition_point(|token| token.end <= place)).filter(|token| token.start < place)
    }
}

fn tokens(text: &str) -> Vec<Range<usize>> {
    let mut tokens: Vec<Range<usize>> = Vec::new();
    // Whether the last token has a dot or a slash, as an address does.
    let mut is_address = false;
    let mut from = 0;
    while let Some(run) = next_run(text, from) {
        let gap = &text[from..run.start];
        from = run.end;
        match tokens.last_mut() {
            Some(last) if joins(&text[last.clone()], is_address, gap, &text[run.start..]) => {
                is_address |= gap.contains(['.', '/']);
                last.end = run.end;
            }
            _ => {
                let is_signed = (gap == "-" || gap.ends_with(" -")) && starts_with_digit(&text[run.start..]);
                is_address = false;
                tokens.push(run.start - usize::from(is_signed)..run.end);
            }
        }
    }
    tokens
}

/// The next letters and digits in a row.
fn next_run(text: &str, from: usize) -> Option<Range<usize>> {
    let is_in_word = |c: char| c.is_alphanumeric() && !is_unspaced(c);
    let start = from + text[from..].find(is_in_word)?;
    let length = text[start..].find(|c| !is_in_word(c)).unwrap_or(text.len() - start);
    Some(start..start + length)
}

/// Whether `gap` makes one token of what is `before` it and what comes `after` it.
fn joins(before: &str, is_address: bool, gap: &str, after: &str) -> bool {
    let ends_with_digit = before.ends_with(|c: char| c.is_ascii_digit());
    let is_made_of = |signs: &str| gap.chars().all(|c| signs.contains(c));
    match gap {
        "://" => true,
        // 1,500 is one number, but 1001,1002 are two.
        "," => ends_with_digit && after.bytes().take(4).take_while(u8::is_ascii_digit).count() == 3,
        ":" => (ends_with_digit || is_address) && starts_with_digit(after),
        // o'brien@example.com is one address, but in "Alice's" stands Alice.
        "'" => after.chars().take(64).find(|c| !c.is_alphanumeric() && !".-_+".contains(*c)) == Some('@'),
        _ if gap.contains("..") && !gap.contains('/') => false,
        _ => is_made_of(".-_@+/\\") || (is_address && is_made_of(".-_@+/?#&=%~")),
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spelling::of_text;

    #[test]
    fn a_value_stands_in_words_only_as_a_whole() {
        let table: [(&str, &[&str], &[&str]); 13] = [
            (
                "Mail Bob.Lee@Example.com.",
                &["bob.lee@example.com"],
                &["lee@example.com", "example.com", "bob.lee@example.co", "bob", "."],
            ),
            ("to:a@x.com,b@y.org;'c@z.net'", &["a@x.com", "b@y.org", "c@z.net"], &["x.com"]),
            ("Ask o'brien@x.com about Alice's plan", &["o'brien@x.com", "Alice"], &["brien@x.com"]),
            (
                "See (https://a.com/x?y=1&z=2), or http://b.com/.",
                &["a.com/x?y=1&z=2", "http://a.com/x?y=1&z=2", "https://b.com/", "b.com"],
                &["a.com", "a.com/x", "z=2", "x"],
            ),
            ("Open a.com:8443/p", &["a.com:8443/p"], &["a.com", "8443"]),
            ("Book 'Le Marais Boutique' now", &["le marais boutique", "Marais"], &["Le Mara", "arais"]),
            (
                "Orders 1001,1002 and #A-17; pay 1,500 or 12.50 or -30",
                &["1001", "1002", "A-17", "-30"],
                &["100", "17", "500", "12", "50", "30"],
            ),
            (
                "请把订单A1001退给张三，邮箱是zs@例子.com或zs@a.cn。",
                &["A1001", "张三", "zs@a.cn", "zs@例子.com"],
                &["A100", "1001", "a.cn", "子.com", "例子.com"],
            ),
            ("订单１００１，见https://例子.cn", &["1001", "１００１", "例子.cn"], &["100", "子.cn"]),
            ("Visit bücher.de", &["Bücher.de"], &["cher.de"]),
            ("Read docs/../secret.txt and wait...Bob", &["docs/../secret.txt", "Bob"], &["secret.txt", "docs"]),
            ("Delete build_old and C:\\tmp\\x", &["build_old", "C:\\tmp\\x"], &["build", "old", "x"]),
            ("", &[], &["", "a"]),
        ];
        for (text, standing, absent) in table {
            let words = Words::new(text);
            for value in standing {
                assert!(words.have(&of_text(value)), "{value} in {text}");
            }
            for value in absent {
                assert!(!words.have(&of_text(value)), "{value} in {text}");
            }
        }
    }

    #[test]
    fn a_number_stands_in_any_notation() {
        let words = Words::new("Pay $1,200.00, 退款268元, then 12.50 on 2024-05-15 at 10:30.");
        assert!(["1200", "268", "12.5"].iter().all(|number| words.have_number(number)));
        assert!(["200", "12", "15", "2024", "30"].iter().all(|number| !words.have_number(number)));
    }
}
