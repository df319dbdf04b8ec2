//! Arguments that leave no question meet their schema, report each change, and need no second repair.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use reach_arguments::{Circumstances, Contract, Origin};
use reach_core::{Context, Language, Schema};
use serde_json::{Value, json};

use crate::Tape;

const KEYWORDS: &str = "type object array string integer number boolean null properties items required allOf anyOf oneOf \
    enum const default format date date-time money phone chinese-id month int32 %Y%m%d pattern ^[0-9]+$ minimum maximum \
    multipleOf minItems maxLength uniqueItems additionalProperties prefixItems id count price tags state item Open open";

const VALUES: &str = "id count price tags state item Count Open open OPEN closed true False yes 是 null 5 ５ 5.0 1,000 1.000,5 \
    ¥19.90 1e3 -0 007 +8613800138000 138-0013-8000 11010519491231002X [1,2] {} a,b 2026-02-30 2026/1/2 yesterday 三";

const DATE_WORDS: &str = "0 1 2 12 13 29 30 31 59 60 02 00 2026 9999 0001 20260102 1767225600 - / . : , + t z am pm utc \
    年 月 日 号 点 分 半 周 星期 天 个 前 后 上 下 本 去 明 昨 今 一 二 两 十 〇 上午 下午 晚上 季度 底 初 today yesterday \
    tomorrow last next this in ago at of day days week weeks month months quarter year end noon midnight monday jan march 1st";

const ZONES: &str = "UTC Asia/Shanghai America/New_York Australia/Lord_Howe Pacific/Apia none";

pub(crate) fn repair(tape: &mut Tape<'_>) -> Result<()> {
    let properties = json!({
        "id": { "type": "string" },
        "count": { "type": "integer", "minimum": 0 },
        "price": { "type": ["number", "null"], "format": "money" },
        "tags": { "type": "array", "items": { "type": "boolean" } },
        "state": { "enum": ["open", "closed", 5] },
        "item": { "anyOf": [{ "type": "object", "properties": { "count": { "type": "number" } } }, { "type": "string" }] },
    });
    let contract = contract(tape.edited(properties, KEYWORDS));
    let sent = json!({ "id": "a", "count": 1, "price": 2.5, "tags": [true], "state": "open", "item": { "count": 1 } });
    check(&contract, &circumstances(tape)?, tape.edited(sent, VALUES))
}

pub(crate) fn dates(tape: &mut Tape<'_>) -> Result<()> {
    const FORMATS: &str = "date date-time month %Y%m%d %d/%m/%y %Y-%m-%dT%H:%M:%S %H:%M %s";
    static CONTRACT: LazyLock<Contract> = LazyLock::new(|| {
        contract(FORMATS.split(' ').map(|format| (format, json!({ "type": "string", "format": format }))).collect())
    });
    let circumstances = circumstances(tape)?;
    let format = tape.word(FORMATS);
    let mut text = String::new();
    while !tape.is_empty() {
        text += &tape.text(DATE_WORDS);
        text += if tape.byte() < 128 { "" } else { " " };
    }
    check(&CONTRACT, &circumstances, json!({ format: text }))
}

fn contract(properties: Value) -> Contract {
    let properties = if properties.is_object() { properties } else { json!({}) };
    let root = json!({ "type": "object", "properties": properties, "additionalProperties": false });
    Contract::new(Schema { root, definitions: Default::default() }, Vec::new(), Origin::Written)
}

fn circumstances(tape: &mut Tape<'_>) -> Result<Circumstances<'static>> {
    static CONTEXT: LazyLock<Context> = LazyLock::new(Context::default);
    let hours = i64::from(u16::from_be_bytes([tape.byte(), tape.byte()]));
    Ok(Circumstances {
        caller: "agent",
        context: &CONTEXT,
        language: Language::of(tape.word("en zh")),
        zone: TimeZone::get(tape.word(ZONES)).ok(),
        now: Timestamp::from_second(1_700_000_000 + hours * 3600)?,
    })
}

fn check(contract: &Contract, circumstances: &Circumstances<'_>, sent: Value) -> Result<()> {
    let prepare = |arguments: &Value| contract.prepare(arguments, circumstances, |_| Vec::new());
    let Some(first) = prepare(&sent).ok().filter(|first| first.questions.is_empty()) else { return Ok(()) };
    let last = Value::from(first.arguments);
    let schema = &contract.checked().root;
    ensure!(contract.compile()?.first_fault(&last).is_none(), "{sent} became {last}, which strays from {schema}");
    let is_same = sent.is_null() || reach_core::json::respelled(&sent) == reach_core::json::respelled(&last);
    ensure!(is_same || !first.repairs.is_empty(), "{sent} became {last} in silence, under {schema}");
    let second = prepare(&last)?;
    ensure!(second.questions.is_empty() && last == Value::from(second.arguments), "{last} is not final under {schema}");
    Ok(())
}
