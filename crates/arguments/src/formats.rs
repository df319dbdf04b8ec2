//! The strict formats that an operator can name.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use crate::dates::Layout;

/// Sets our formats apart from an imported document's own `money` or `phone`, which mean other things.
const KEYWORD_PREFIX: &str = "reach:";

/// A format that is checked more strictly than JSON Schema would.
#[derive(Debug, Clone, PartialEq)]
pub enum Format {
    /// An amount that is not negative, with at most two decimals.
    Money,
    /// A mainland China mobile number, or any number in E.164 form.
    Phone,
    /// An 18-character resident identity number, with its birth date and check digit.
    ChineseId,
    /// A date in a `strftime` layout, such as `%Y%m%d`.
    Date(String),
}

impl Format {
    /// The names that an operator may write, besides a `strftime` layout.
    pub const NAMES: [&str; 4] = ["money", "phone", "chinese-id", "month"];

    /// The format that an operator means by `name`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "money" => Some(Self::Money),
            "phone" => Some(Self::Phone),
            "chinese-id" => Some(Self::ChineseId),
            "month" => Some(Self::Date(Layout::MONTH.to_owned())),
            layout if Layout::is_usable(layout) => Some(Self::Date(layout.to_owned())),
            _ => None,
        }
    }

    /// The value of the `format` keyword that stands for this format in a schema.
    pub(crate) fn keyword(&self) -> String {
        let name = match self {
            Self::Money => "money",
            Self::Phone => "phone",
            Self::ChineseId => "chinese-id",
            Self::Date(layout) => layout,
        };
        format!("{KEYWORD_PREFIX}{name}")
    }

    pub(crate) fn from_keyword(keyword: &str) -> Option<Self> {
        Self::named(keyword.strip_prefix(KEYWORD_PREFIX)?)
    }

    pub(crate) fn accepts(&self, text: &str) -> bool {
        static MONEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(0|[1-9][0-9]*)(\.[0-9]{1,2})?$"));
        // Chinese numbers have a pattern of their own, since E.164 alone would take one that lacks a digit.
        static CHINESE_PHONE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^((\+86)?1[3-9][0-9]{9}|\+86(10|[2-9][0-9])[0-9]{7,9})$"));
        static OTHER_PHONE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\+[1-9][0-9]{6,14}$"));
        match self {
            Self::Money => MONEY.is_match(text),
            Self::Phone => CHINESE_PHONE.is_match(text) || (!text.starts_with("+86") && OTHER_PHONE.is_match(text)),
            Self::ChineseId => is_chinese_id(text),
            Self::Date(layout) => Layout::Strftime(layout.clone()).accepts(text),
        }
    }

    /// `text` without the separators that people write and that cannot change its meaning.
    pub(crate) fn tidy(&self, text: &str) -> Option<String> {
        // With a decimal point after them, commas can only group thousands.
        static GROUPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]{1,2}$"));
        match self {
            Self::Money if GROUPED.is_match(text) => Some(text.replace(',', "")),
            // The zero in `+44 (0)20` is dialled only without the country code, so such a number is left alone.
            Self::Phone if !text.contains("(0)") => Some(text.replace([' ', '-', '(', ')'], "")),
            Self::ChineseId => Some(text.replace(' ', "").to_uppercase()),
            Self::Money | Self::Phone | Self::Date(_) => None,
        }
    }
}

/// GB 11643: the last character is the ISO 7064 MOD 11-2 check of the other seventeen.
fn is_chinese_id(text: &str) -> bool {
    let Some((digits, [check])) = text.as_bytes().split_at_checked(17) else { return false };
    if !digits.iter().all(u8::is_ascii_digit) || digits[0] == b'0' {
        return false;
    }
    let remainder = digits.iter().fold(0, |sum, digit| (sum + usize::from(digit - b'0')) * 2 % 11);
    *check == b"10X98765432"[remainder] && Date::strptime("%Y%m%d", &text[6..14]).is_ok()
}

#[expect(clippy::expect_used, reason = "the patterns are literals, and tests use each of them")]
pub(crate) fn pattern(literal: &str) -> Regex {
    Regex::new(literal).expect("a valid pattern")
}
