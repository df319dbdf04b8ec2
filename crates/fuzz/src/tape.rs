//! Reads any bytes as choices. Changed bytes then still make JSON, out of words that the parser knows.

use serde_json::Value;

const MAX_DEPTH: usize = 10;

const NUMBERS: &str = "0 1 -1 2 5.0 0.5 -0 1e2 1e-7 1e400 2147483648 9007199254740993 18446744073709551616 19.999";

pub(crate) struct Tape<'a>(&'a [u8]);

impl<'a> Tape<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self(input)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// One of `words`, which have white space between them.
    pub(crate) fn word<'w>(&mut self, words: &'w str) -> &'w str {
        words.split_whitespace().cycle().nth(self.byte().into()).unwrap_or_default()
    }

    /// One of `words`, or now and then some bytes as they are.
    pub(crate) fn text(&mut self, words: &str) -> String {
        let Some(length) = self.byte().checked_sub(224) else { return self.word(words).to_owned() };
        String::from_utf8_lossy(self.0.split_off(..usize::from(length)).unwrap_or_default()).into_owned()
    }

    pub(crate) fn json(&mut self, words: &str) -> Value {
        self.value(words, MAX_DEPTH)
    }

    /// `base`, with some of its places replaced or added to.
    pub(crate) fn edited(&mut self, mut base: Value, words: &str) -> Value {
        for _ in 0..self.byte() % 8 {
            self.edit(&mut base, words);
        }
        base
    }

    fn edit(&mut self, value: &mut Value, words: &str) {
        let choice = usize::from(self.byte());
        let inner = match value {
            Value::Object(members) if choice < 48 => Some(members.entry(self.text(words)).or_insert(Value::Null)),
            Value::Object(members) if choice < 240 => {
                let place = choice % members.len().max(1);
                members.values_mut().nth(place)
            }
            Value::Array(items) if choice < 240 => {
                let place = choice % items.len().max(1);
                items.get_mut(place)
            }
            _ => None,
        };
        match inner {
            Some(inner) => self.edit(inner, words),
            None => *value = self.json(words),
        }
    }

    fn value(&mut self, words: &str, depth: usize) -> Value {
        let kind = self.byte() % 12;
        let size = self.byte() % 4;
        match kind {
            1 => (size > 1).into(),
            2 | 3 => serde_json::from_str(self.word(NUMBERS)).unwrap_or_default(),
            4..=6 => self.text(words).into(),
            7 if depth > 0 => self.value(words, depth / 2).to_string().into(),
            8 if depth > 0 => (0..size).map(|_| self.value(words, depth - 1)).collect(),
            9.. if depth > 0 => (0..size).map(|_| (self.text(words), self.value(words, depth - 1))).collect(),
            _ => Value::Null,
        }
    }
}
