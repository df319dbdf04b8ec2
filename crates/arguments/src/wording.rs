//! The sentences of questions, in English and Chinese.

use reach_core::text::clip;
use reach_core::{Language, json};
use serde_json::Value;

use crate::dates::{self, Layout};
use crate::formats::Format;
use crate::shape::{Shape, distinct};

const LISTED_CHOICES: usize = 20;
const LISTED_FORMS: usize = 6;

/// Why the user is asked.
pub(crate) enum Ask<'a> {
    Missing,
    Wrong { given: &'a str },
    Unusable { given: &'a str },
    NoSuchDate { given: &'a str },
    Confirm { given: &'a str, readings: &'a [String] },
    Unknown { near: Option<&'a str> },
}

impl Ask<'_> {
    pub(crate) fn sentence(&self, label: &str, accepts: &str, language: Language) -> String {
        let (english, chinese) = match self {
            Self::Missing => {
                (format!("What should {label} be? It takes {accepts}."), format!("请提供“{label}”，应为{accepts}。"))
            }
            Self::Wrong { given } => (
                format!("{given} does not work for {label}, which takes {accepts}. What should it be?"),
                format!("“{label}”不能是 {given}，应为{accepts}。请问应该填什么？"),
            ),
            Self::Unusable { given } => (
                format!("{given} cannot be used for {label}. What should it be?"),
                format!("{given} 不能用作“{label}”。请问应该填什么？"),
            ),
            Self::NoSuchDate { given } => (
                format!("{given} is not in the calendar. Which date do you mean for {label}?"),
                format!("日历上没有 {given}。请问“{label}”是哪一天？"),
            ),
            Self::Confirm { given, readings } => (
                format!("By {given} for {label}, do you mean {}?", readings.join(" or ")),
                format!(
                    "“{label}”中的 {given} 是指 {}{}？",
                    readings.join(" 还是 "),
                    if readings.len() == 1 { " 吗" } else { "" }
                ),
            ),
            Self::Unknown { near: Some(near) } => (
                format!("{label} cannot be set here. Do you mean {near}?"),
                format!("这里不能设置“{label}”。是指“{near}”吗？"),
            ),
            Self::Unknown { near: None } => (
                format!("{label} cannot be set here. Go on without it?"),
                format!("这里不能设置“{label}”。要去掉它再继续吗？"),
            ),
        };
        language.pick(english, chinese)
    }
}

/// What a shape accepts, as a noun phrase.
pub(crate) fn accepts(shape: &Shape<'_>, language: Language) -> String {
    describe(shape, language, true)
}

pub(crate) fn format(format: &Format, language: Language) -> String {
    let (english, chinese) = match format {
        Format::Money => ("an amount with at most two decimals, such as 19.90", "最多两位小数的金额，例如 19.90"),
        Format::Phone => (
            "an 11-digit Chinese mobile number, or a number with + and its country code",
            "11 位手机号，或以 + 和国家代码开头的电话号码",
        ),
        Format::ChineseId => {
            ("an 18-character Chinese ID number with a correct check digit", "校验位正确的 18 位身份证号码")
        }
        Format::Date(layout) => return date(&Layout::Strftime(layout.clone()), language),
    };
    language.pick(english, chinese).to_owned()
}

fn describe(shape: &Shape<'_>, language: Language, with_items: bool) -> String {
    if let Some(choices) = shape.choices() {
        let mut listed: Vec<String> = choices.iter().take(LISTED_CHOICES).map(|c| clip(&json::plain(c), 60)).collect();
        if choices.len() > LISTED_CHOICES {
            listed.push("…".to_owned());
        }
        return language.pick(format!("one of: {}", listed.join(", ")), format!("以下之一：{}", listed.join("、")));
    }
    let forms = distinct(shape.each().flat_map(|branch| forms(&branch, language, with_items)));
    match &forms[..forms.len().min(LISTED_FORMS)] {
        [] => language.pick("no value", "空").to_owned(),
        forms => forms.join(language.pick(", or ", "，或")),
    }
}

fn forms(branch: &Shape<'_>, language: Language, with_items: bool) -> Vec<String> {
    if branch.choices().is_some() {
        return vec![describe(branch, language, with_items)];
    }
    if let Some(layout) = dates::wanted(branch) {
        return vec![date(&layout, language)];
    }
    if let Some(strict) = branch.keyword("format").and_then(Value::as_str).and_then(Format::from_keyword) {
        return vec![with_limits(format(&strict, language), limits(branch, "number", language), language)];
    }
    let kinds: Vec<&str> =
        branch.branches.iter().flat_map(|only| only.kinds()).filter(|kind| *kind != "null").collect();
    let allows_every_type = kinds.len() >= 5;
    if allows_every_type && branch.property_names().is_empty() {
        return vec![language.pick("any value", "任意值").to_owned()];
    }
    if allows_every_type {
        return vec![object(branch, language)];
    }
    let form = |kind| with_limits(noun(branch, kind, language, with_items), limits(branch, kind, language), language);
    kinds.into_iter().map(form).collect()
}

fn noun(branch: &Shape<'_>, kind: &str, language: Language, with_items: bool) -> String {
    let (english, chinese) = match kind {
        "string" => ("text", "文本"),
        "integer" if branch.keyword("format").is_some_and(|format| format == "int32") => {
            ("a 32-bit whole number", "32 位整数")
        }
        "integer" if branch.keyword("format").is_some_and(|format| format == "int64") => {
            ("a 64-bit whole number", "64 位整数")
        }
        "integer" => ("a whole number", "整数"),
        "number" => ("a number", "数字"),
        "boolean" => ("true or false", "是（true）或否（false）"),
        "array" if with_items => {
            let item = describe(&branch.item(0), language, false);
            return language.pick(format!("a list in which each item is {item}"), format!("列表，每项为{item}"));
        }
        "array" => ("a list", "列表"),
        _ => return object(branch, language),
    };
    language.pick(english, chinese).to_owned()
}

fn object(branch: &Shape<'_>, language: Language) -> String {
    let required = distinct(branch.branches.iter().flat_map(|only| only.required()));
    let member = |name: &&str| match branch.property(name).choices().as_deref() {
        Some([tag]) => format!("{name}={}", json::plain(tag)),
        _ => (*name).to_owned(),
    };
    match required.iter().map(member).collect::<Vec<_>>().as_slice() {
        [] => language.pick("an object", "对象").to_owned(),
        names => language
            .pick(format!("an object with {}", names.join(" and ")), format!("包含 {} 的对象", names.join("、"))),
    }
}

fn date(layout: &Layout, language: Language) -> String {
    let example = layout.example();
    let (english, chinese) = match layout {
        _ if layout.is_month() => ("a month", "月份"),
        _ if layout.has_time() => ("a date and time", "日期和时间"),
        _ => ("a date", "日期"),
    };
    language.pick(format!("{english} such as {example}"), format!("{chinese}，例如 {example}"))
}

fn limits(branch: &Shape<'_>, kind: &str, language: Language) -> Vec<String> {
    let wordings: &[(&str, &str, &str)] = match kind {
        "integer" | "number" => &[
            ("minimum", "at least {}", "不小于 {}"),
            ("exclusiveMinimum", "more than {}", "大于 {}"),
            ("maximum", "at most {}", "不大于 {}"),
            ("exclusiveMaximum", "less than {}", "小于 {}"),
            ("multipleOf", "a multiple of {}", "{} 的倍数"),
        ],
        "string" => &[
            ("format", "in {} format", "{} 格式"),
            ("minLength", "length at least {}", "至少 {} 个字符"),
            ("maxLength", "length at most {}", "最多 {} 个字符"),
            ("pattern", "matching {}", "符合 {}"),
        ],
        "array" => {
            &[("minItems", "at least {} of them", "至少 {} 项"), ("maxItems", "at most {} of them", "最多 {} 项")]
        }
        _ => &[],
    };
    let worded = |(keyword, english, chinese): &(&str, &str, &str)| {
        let limit = clip(&json::plain(branch.keyword(keyword)?), 200);
        Some(language.pick(english, chinese).replace("{}", &limit))
    };
    wordings.iter().filter_map(worded).collect()
}

fn with_limits(noun: String, limits: Vec<String>, language: Language) -> String {
    match limits.as_slice() {
        [] => noun,
        limits => language.pick(format!("{noun} ({})", limits.join(", ")), format!("{noun}（{}）", limits.join("，"))),
    }
}
