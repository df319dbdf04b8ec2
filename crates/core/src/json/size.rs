//! How large JSON text is, found without parsing it. A tree costs by its values, and not by its bytes.

/// The values that a mebibyte of a limit allows. Ordinary rows have about 120,000.
const VALUES_PER_MIB: usize = 175_000;

/// A limit below this allows as many values as this one.
const LEAST_LIMIT: usize = 4 << 20;

/// A list or an object counts as this many values, since it has allocations of its own.
pub const CONTAINER_VALUES: usize = 3;

/// The size of a text, and of the tree that it would become.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    /// Its length.
    pub bytes: usize,
    /// Its values, with those of the JSON inside its strings, which repair and hiding parse.
    pub values: usize,
}

impl Size {
    /// That of `text`. Anything but a list, an object or a string is one value.
    pub fn of(text: &[u8]) -> Self {
        let is_json = matches!(text.trim_ascii_start().first(), Some(b'{' | b'[' | b'"'));
        let inner = if is_json { inner_values(text) } else { 0 };
        Self { bytes: text.len(), values: 1 + inner }
    }

    /// The most that a limit of `bytes` allows.
    pub fn limit(bytes: usize) -> Self {
        let values = (bytes.max(LEAST_LIMIT) >> 10).saturating_mul(VALUES_PER_MIB) >> 10;
        Self { bytes, values }
    }
}

/// The values in `text` besides the outermost one.
fn inner_values(text: &[u8]) -> usize {
    let mut values = 0;
    let mut place = 0;
    while let Some(byte) = text.get(place) {
        if *byte == b'"' {
            let content = string_at(&text[place + 1..]);
            values += embedded_values(content);
            place += content.len() + 1;
        } else {
            values += values_begun(&text[place..]);
        }
        place += 1;
    }
    values
}

/// What the first byte of `text` adds: a comma begins a value, and a bracket a container and its first value.
fn values_begun(text: &[u8]) -> usize {
    match text {
        [b',', ..] => 1,
        [b'{', b'}', ..] | [b'[', b']', ..] => CONTAINER_VALUES - 1,
        [b'{' | b'[', ..] => CONTAINER_VALUES,
        _ => 0,
    }
}

/// All of `text` before the quotation mark that closes a string.
fn string_at(text: &[u8]) -> &[u8] {
    let mut place = 0;
    while let Some(found) = text.get(place..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        place += found;
        if text[place] == b'"' {
            return &text[..place];
        }
        place += 2;
    }
    text
}

/// At least as many values as the `content` of a string has, if that may be a list or an object itself.
fn embedded_values(mut content: &[u8]) -> usize {
    while let [b' ', rest @ ..] | [b'\\', b'n' | b'r' | b't', rest @ ..] = content {
        content = rest;
    }
    // An escape of an ASCII character may stand for a space or a bracket.
    let may_be_json = matches!(content, [b'{' | b'[', ..] | [b'\\', b'u', b'0', b'0', b'0'..=b'7', ..]);
    if !may_be_json {
        return 0;
    }
    let begun_at = |place| match &content[place..] {
        [b'\\', b'u', b'0', b'0', b'2', b'c' | b'C', ..] => 1,
        [b'\\', b'u', b'0', b'0', b'5' | b'7', b'b' | b'B' | b'c' | b'C', ..] => CONTAINER_VALUES,
        rest => values_begun(rest),
    };
    (0..content.len()).map(begun_at).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_wherever_a_parser_could_find_them() {
        let table = [
            ("12", 1),
            ("a, b, [c]", 1),
            ("[]", 3),
            (" [1, 2]", 5),
            (r#"{"a":{"b":null},"c":[]}"#, 10),
            (r#"["a, [b] \" {c}", "\\", 1]"#, 6),
            (r#""[1,2]""#, 5),
            (r#"["\n [1,2]"]"#, 8),
            (r#"["\u005b1\u002c2]"]"#, 8),
            (r#"["\u00e9, \u00e9"]"#, 4),
            (r#"["cut short\"#, 4),
        ];
        for (text, values) in table {
            assert_eq!(Size::of(text.as_bytes()).values, values, "{text}");
        }
    }

    #[test]
    fn the_limit_on_values_follows_that_on_bytes() {
        let values = [1 << 10, 4 << 20, 16 << 20].map(|bytes| Size::limit(bytes).values);
        assert_eq!(values, [700_000, 700_000, 2_800_000]);
    }
}
