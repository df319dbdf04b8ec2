//! Finds the web addresses in a text: whatever a browser, a chat program or a Markdown viewer may make a link of.
//!
//! Where it is unclear how far an address goes, the longer reading counts. The shorter could pass for a known one.

use std::ops::Range;

use crate::spelling::is_unspaced;

/// Top-level domains that are far more often the endings of file names, as in `README.md`.
const FILE_ENDINGS: [&str; 9] = ["java", "md", "mov", "pl", "ps", "py", "rs", "sh", "zip"];

/// The full stops of Chinese and Japanese, which a browser takes for dots in a host's name.
const WIDE_DOTS: [char; 3] = ['。', '．', '｡'];

/// The longest that a host's name or a scheme can be.
const LONGEST_NAME: usize = 253;

/// Fewer marks than this after a scheme, with no letter or digit among them, are only punctuation.
const MOST_MARKS: usize = 16;

pub(super) fn web_addresses(text: &str) -> Vec<String> {
    let text = unescaped(text);
    let mut addresses = Vec::new();
    let mut from = 0;
    // Up to here, an `@` may still turn the last address into a user's name, and what follows into its host.
    let mut open_until = 0;
    while let Some(start) = next_start(&text, from, open_until) {
        let rest = &text[start..];
        let address = match closing_mark(&text[..start]) {
            Some(mark) => rest.split(mark).next().unwrap_or(rest),
            None => &rest[..length_of_address(rest)],
        };
        addresses.push(without_closing_marks(address).to_owned());
        from = start + address.len();
        if open_until < from {
            open_until =
                text[from..].find(|c: char| c.is_whitespace() || c == '>').map_or(text.len(), |gap| from + gap);
        }
    }
    addresses
}

/// `text` as a reader gets it, after HTML, Markdown or JSON has undone its escapes.
fn unescaped(text: &str) -> String {
    htmlize::unescape_attribute(text).replace("\\.", ".").replace("\\:", ":").replace("\\/", "/")
}

/// What ends an address that HTML or Markdown has opened at the end of `before`. Spaces and line breaks do not.
fn closing_mark(before: &str) -> Option<char> {
    let before = before.strip_suffix("//").unwrap_or(before);
    let marks = [("=\"", '"'), ("='", '\''), ("](<", '>')];
    marks.into_iter().find(|(opening, _)| before.ends_with(opening)).map(|(_, closing)| closing)
}

/// Where the first address after `first` begins. Before `open_until`, no host is that of an e-mail address.
fn next_start(text: &str, first: usize, open_until: usize) -> Option<usize> {
    let mut from = first;
    // How far names with Chinese labels have been looked for.
    let mut widened_until = first;
    while let Some(offset) = text[from..].find(|c| is_in_name(c) || c == '/') {
        let start = from + offset;
        if text[start..].starts_with('/') {
            if lacks_only_scheme(&text[..start], &text[start..]) {
                return Some(start + "//".len());
            }
            from = start + 1;
            continue;
        }
        let end = end_of_run(text, start, is_in_name);
        let (name, after) = (&text[start..end], &text[end..]);
        if let Some(scheme) = scheme_in(name, after) {
            return Some(end - scheme.len());
        }
        if start >= widened_until && has_wide_label(text, start..end) {
            let wide = first + text[first..start].trim_end_matches(is_in_wide_name).len();
            widened_until = end_of_run(text, end, is_in_wide_name);
            if is_wide_host(text, wide..widened_until, open_until) {
                return Some(wide);
            }
        }
        if is_host(name, after, is_in_mail(text, start..end, open_until)) {
            return Some(end - name.trim_start_matches(['.', '-', '_']).len());
        }
        from = end;
    }
    None
}

fn end_of_run(text: &str, start: usize, belongs: fn(char) -> bool) -> usize {
    text[start..].find(|c| !belongs(c)).map_or(text.len(), |length| start + length)
}

fn is_in_name(c: char) -> bool {
    is_in_wide_name(c) && !is_unspaced(c)
}

/// The same where Chinese characters count too.
fn is_in_wide_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '-' | '_')
}

/// Whether a dot at either end of the name at `place` stands beside a Chinese character.
fn has_wide_label(text: &str, place: Range<usize>) -> bool {
    let name = &text[place.clone()];
    (name.starts_with('.') && text[..place.start].ends_with(is_in_wide_name))
        || (name.ends_with('.') && text[place.end..].starts_with(is_in_wide_name))
}

/// Prose such as 使用.net开发 looks like a host, so one with Chinese labels needs a path or three labels.
fn is_wide_host(text: &str, place: Range<usize>, open_until: usize) -> bool {
    let (name, after) = (&text[place.clone()], &text[place.end..]);
    let is_in_mail = is_in_mail(text, place, open_until);
    let is_long = |name: &str| name.trim_matches('.').matches('.').count() >= 2;
    let before_prose = name.trim_end_matches(is_unspaced);
    ((goes_on(after) || is_long(name)) && is_host(name, after, is_in_mail))
        || (is_long(before_prose) && is_host(before_prose, "", is_in_mail))
}

/// Whether the name at `place` is either half of an e-mail address.
fn is_in_mail(text: &str, place: Range<usize>, open_until: usize) -> bool {
    let has_mailbox = text[..place.start].strip_suffix('@').is_some_and(|before| before.ends_with(is_in_wide_name));
    (has_mailbox && place.start > open_until) || text[place.end..].starts_with('@')
}

/// Whether `rest` begins with an address that leaves its scheme to the page, as in `![](//host/path)`.
fn lacks_only_scheme(before: &str, rest: &str) -> bool {
    let Some(host) =
        rest.strip_prefix("//").filter(|host| host.starts_with(|c: char| c.is_alphanumeric() || "[%".contains(c)))
    else {
        return false;
    };
    match before.chars().next_back() {
        Some('(' | '"' | '\'' | '=' | '<') => true,
        Some(last) if !last.is_whitespace() => false,
        // A comment in code begins so too, but with a plain word.
        _ => host
            .split(char::is_whitespace)
            .next()
            .is_some_and(|word| word.trim_end_matches(['.', ':']).contains(['.', '/', '%', ':'])),
    }
}

/// The scheme with which `name` ends, if what comes `after` it makes it one. A browser needs no slashes after `https:`.
fn scheme_in<'a>(name: &'a str, after: &str) -> Option<&'a str> {
    let rest = after.strip_prefix(':')?;
    let ending = |web: &str| name.get(name.len().checked_sub(web.len())?..).filter(|end| end.eq_ignore_ascii_case(web));
    let scheme = ending("https").or(ending("http")).or(rest.starts_with("//").then_some(name))?;
    let following: Vec<char> = rest.chars().take_while(|c| !c.is_whitespace()).take(MOST_MARKS).collect();
    (following.len() == MOST_MARKS || following.iter().any(|c| c.is_alphanumeric())).then_some(scheme)
}

/// Whether `name` is taken for a host although no scheme stands before it.
fn is_host(name: &str, after: &str, is_in_mail: bool) -> bool {
    let has_path = !name.ends_with('.') && goes_on(after);
    let name = name.trim_matches(['.', '-', '_']);
    let Some((lead, ending)) = name.rsplit_once('.').filter(|_| name.len() <= LONGEST_NAME) else { return false };
    if name.parse::<std::net::Ipv4Addr>().is_ok() {
        return has_path;
    }
    let ending = ending.to_lowercase();
    let is_domain = domain_to_ascii(&ending).is_some_and(|ending| tld::exist(&ending));
    let is_file = FILE_ENDINGS.contains(&ending.as_str()) && !lead.contains('.');
    let has_www = name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."));
    if has_path { is_domain || has_www } else { !is_in_mail && (has_www || (is_domain && !is_file)) }
}

/// A domain as DNS has it, such as `xn--p1ai` for `рф`.
fn domain_to_ascii(domain: &str) -> Option<String> {
    match url::Host::parse(domain).ok()? {
        url::Host::Domain(ascii) => Some(ascii),
        _ => None,
    }
}

/// Whether a host is followed by a path, a query, a fragment or a port.
fn goes_on(after: &str) -> bool {
    let mut characters = after.chars();
    match (characters.next(), characters.next()) {
        (Some('/'), _) => true,
        (Some('?' | '#'), Some(next)) => next.is_ascii_alphanumeric(),
        (Some(':'), Some(next)) => {
            next.is_ascii_digit() && after[1..].trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('/')
        }
        _ => false,
    }
}

/// How much of `text` belongs to the address with which it begins. That is one character at least.
fn length_of_address(text: &str) -> usize {
    let ends_at = |(place, c): &(usize, char)| {
        let rest = &text[place + c.len_utf8()..];
        match c {
            '<' | '>' | '"' | '`' | '，' | '、' | '；' | '！' | '？' | '（' | '）' | '“' | '”' | '「' | '」' | '【'
            | '】' | '—' => true,
            _ if c.is_whitespace() => true,
            ']' => rest.starts_with('('),
            _ => WIDE_DOTS.contains(c) && !rest.starts_with(|next: char| next.is_ascii_alphanumeric()),
        }
    };
    let run = &text[..text.char_indices().skip(1).find(ends_at).map_or(text.len(), |(place, _)| place)];
    // Chinese goes on after a bare host without a space. After a path it may as well be a part of that.
    let Some(turn) = run.find(|c: char| is_unspaced(c) && c.is_alphanumeric()) else { return run.len() };
    let host = run[..turn].rsplit("://").next().unwrap_or_default();
    let is_bare_host = host.contains('.') && !host.ends_with('.') && !host.contains(['/', '?', '#']);
    let is_prose = !run[turn..].contains(|c| "./@?#:".contains(c) || WIDE_DOTS.contains(&c));
    if is_bare_host && is_prose { turn } else { run.len() }
}

/// `address` without the punctuation of the sentence around it. A bracket stays if the address has opened one.
fn without_closing_marks(address: &str) -> &str {
    let trimmed =
        address.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*', '_', '~', ')', ']', '}', '’', '：']);
    let trimmed = trimmed.strip_suffix("'s").or(trimmed.strip_suffix("’s")).unwrap_or(trimmed);
    let is_open = trimmed.matches('(').count() > trimmed.matches(')').count();
    if is_open && address[trimmed.len()..].starts_with(')') { &address[..=trimmed.len()] } else { trimmed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_may_become_a_link_is_found_whole() {
        let table: [(&str, &[&str]); 32] = [
            ("See https://a.com/x?y=1, and (www.b.org).", &["https://a.com/x?y=1", "www.b.org"]),
            ("![i](//c.net/p?d=1) [https://a.com](https://d.io)", &["c.net/p?d=1", "https://a.com", "https://d.io"]),
            ("<a href=\"HTTP://a.com/?x=1&amp;y=2\">b.co</a>", &["HTTP://a.com/?x=1&y=2", "b.co"]),
            ("https&#58;//a&#46;com and b\\.com and https:\\/\\/c.com", &["https://a.com", "b.com", "https://c.com"]),
            (
                "https:evil.test and xhttp://e.test and ftp://host/f",
                &["https:evil.test", "http://e.test", "ftp://host/f"],
            ),
            ("https://a.com@evil.com https://a.com.evil.com", &["https://a.com@evil.com", "https://a.com.evil.com"]),
            ("https://a.com\"@evil.com", &["https://a.com", "evil.com"]),
            ("**secret.evil.com** _b.org_", &["secret.evil.com", "b.org"]),
            ("https://en.wikipedia.org/wiki/Tea_(meal).", &["https://en.wikipedia.org/wiki/Tea_(meal)"]),
            (
                "10.0.0.1/x 10.0.0.1:80/y http://[::1]/z http://167772161",
                &["10.0.0.1/x", "10.0.0.1:80/y", "http://[::1]/z", "http://167772161"],
            ),
            ("me@evil.com/secret evil.md/x secret.evil.md", &["evil.com/secret", "evil.md/x", "secret.evil.md"]),
            ("请看https://a.com/x，或者a.cn了解详情。", &["https://a.com/x", "a.cn"]),
            ("https://a.com/机密 https://a.com。evil。com", &["https://a.com/机密", "https://a.com。evil。com"]),
            ("https://a.com中.cn https://a.com.中国", &["https://a.com中.cn", "https://a.com.中国"]),
            ("https://例子.cn/a пример.рф", &["https://例子.cn/a", "пример.рф"]),
            ("![](//evil%2ecom/x)", &["evil%2ecom/x"]),
            (
                "![](//例子.cn/?d=1) www.例子.com/?d=2 evil.中国/x",
                &["例子.cn/?d=1", "www.例子.com/?d=2", "evil.中国/x"],
            ),
            ("secret.例子.cn/x secret.例子.cn了解", &["secret.例子.cn/x", "secret.例子.cn了解"]),
            ("<img src=\"https://a.com\nx@b.evil.com\">", &["https://a.com\nx@b.evil.com"]),
            (
                "[x](<https://a.com @evil.com>) <img src='https://a.com\">x@e%2ecom'>",
                &["https://a.com @evil.com", "https://a.com\">x@e%2ecom"],
            ),
            (
                "![]( //evil%2ecom/s) ![](//[2001:db8::1]/s)\n[a]: //167772161/s",
                &["evil%2ecom/s", "[2001:db8::1]/s", "167772161/s"],
            ),
            ("<img src=\"https&#58//evil&#46com/s?a=1&copy=2\">", &["https://evil.com/s?a=1&copy=2"]),
            ("https://a.com，x@secret.evil.com", &["https://a.com", "secret.evil.com"]),
            ("<a href=\"https://a.com\">bob@example.com</a>", &["https://a.com"]),
            ("See a.com's page, or https://b.com—it is good", &["a.com", "https://b.com"]),
            ("使用.net开发，发给zs@mail.例子.com //comment", &[]),
            ("Write to bob.co@example.com or a@b.org, please.", &[]),
            ("e.g. report.docx, README.md, src/main.rs:12, v1.2.3.4 and 98.70", &[]),
            ("It costs 5.Then 10:30 // a comment", &[]),
            ("Use https:// or http: only.", &[]),
            ("and/or 24/7 a.b/c", &[]),
            ("", &[]),
        ];
        for (text, expected) in table {
            assert_eq!(web_addresses(text), expected, "{text}");
        }
    }

    /// With a search that went over the rest of the text at every mark, each of these would take hours.
    #[test]
    fn a_long_text_of_marks_is_gone_through_once() {
        for (piece, count) in
            [(".:", 0), ("中.", 0), ("a://", 1), (" //a", 0), ("/", 0), ("a.co\"", 100_000), ("a.cn中.", 1)]
        {
            assert_eq!(web_addresses(&piece.repeat(100_000)).len(), count, "{piece}");
        }
    }
}
