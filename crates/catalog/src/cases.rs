//! Policy cases: calls, each with what should become of it, that `reach check` rehearses.

use jiff::Timestamp;
use reach_core::{ActionRequest, Context, Status};
use serde_json::{Map, Value, json};

use crate::json_schema::anchor_keys;
use crate::problem::Place;
use crate::{Key, Keys, Setting, Shape};

pub(crate) const FILE: Shape = Shape::List(&Shape::Refined(&Shape::Map(&CASE), anchor_keys));

const CASE: Keys = Keys::new(&[
    Key::new("as", Shape::Text, "The agent or person who calls.").required(),
    Key::new("tool", Shape::Text, "The tool that is called.").required(),
    Key::new("arguments", Shape::Any, "The call's arguments."),
    Key::new(
        "context",
        Shape::Refined(&Shape::Map(&CONTEXT), || json!({ "type": "object" })),
        "The call's context, as a request gives it.",
    ),
    Key::new("time", Shape::Text, "When the call is made, with an offset; otherwise now.")
        .example("2025-03-03T09:00:00+08:00"),
    Key::new("lookups", Shape::Entries(&Shape::Any), "What each lookup is taken to give, by name."),
    WORDS,
    Key::new("earlier", Shape::List(&Shape::Map(&EARLIER)), "The calls that the session has made before, in order."),
    Key::new("expect", Shape::Words(&OUTCOMES), "What should become of the call.").required(),
    Key::new("rule", Shape::Text, "The rule that should decide that."),
]);

const EARLIER: Keys = Keys::new(&[
    Key::new("tool", Shape::Text, "The tool that was called.").required(),
    Key::new("arguments", Shape::Any, "Its final arguments."),
    WORDS,
    Key::new("status", Shape::Choice(&STATUSES), "What became of it.").default("success"),
    Key::new("result", Shape::Any, "Its data, if it succeeded."),
    Key::new("approved", Shape::Boolean, "Whether a person approved it.").default("false"),
]);

const WORDS: Key = Key::new("words", Shape::Text, "What the user said; short for `context.decision.words`.");

const STATUSES: [(&str, Status); 6] = [
    ("success", Status::Success),
    ("failed", Status::Failed),
    ("unknown", Status::Unknown),
    ("pending", Status::Pending),
    ("denied", Status::Denied),
    ("needs_input", Status::NeedsInput),
];

const OUTCOMES: [&str; 4] = ["run", "hold", "deny", "needs_input"];

/// The members of a [`Context`], which serde reads as it does in a request. A test compares the two.
const CONTEXT: Keys = Keys::new(&[
    Key::new("user", TEXT_OR_NULL, "The person for whom the call is made."),
    Key::new("attributes", Shape::Entries(&Shape::Any), "Facts about that person."),
    Key::new("roles", TEXTS_OR_NULL, "Narrows the caller's roles to these."),
    Key::new("scene", TEXT_OR_NULL, "Narrows the tools to those of this scene."),
    Key::new("session", TEXT_OR_NULL, "The conversation that the call belongs to."),
    Key::new("locale", TEXT_OR_NULL, "The language of questions."),
    Key::new("timezone", TEXT_OR_NULL, "The IANA zone in which dates are read."),
    Key::new("trace_id", TEXT_OR_NULL, "The caller's own trace."),
    Key::new("handoff", COUNT_OR_NULL, "How many hand-offs between agents have led to the call."),
    Key::new("chain", TEXTS_OR_NULL, "The names of those agents, in order."),
    Key::new("callback", TEXT_OR_NULL, "Where the result would be posted."),
    Key::new("decision", Shape::Map(&DECISION), "How the model came to choose the tool."),
]);

const DECISION: Keys = Keys::new(&[
    Key::new("words", TEXT_OR_NULL, "What the user said."),
    Key::new(
        "candidates",
        Shape::Refined(&Shape::Any, || json!({ "type": "array" })),
        "The tools that were considered.",
    ),
    Key::new("reasons", Shape::Array(&Shape::Text), "Why one was chosen."),
    Key::new("confidence", NUMBER_OR_NULL, "How sure the model was."),
]);

const TEXT_OR_NULL: Shape = Shape::Refined(&Shape::Any, || json!({ "type": ["string", "null"] }));
const NUMBER_OR_NULL: Shape = Shape::Refined(&Shape::Any, || json!({ "type": ["number", "null"] }));
const COUNT_OR_NULL: Shape = Shape::Refined(&Shape::Any, || json!({ "type": ["integer", "null"], "minimum": 0 }));
const TEXTS_OR_NULL: Shape = Shape::Refined(&Shape::Array(&Shape::Text), || json!({ "type": ["array", "null"] }));

/// One item of a file under `cases/`.
#[derive(Debug)]
pub struct Case {
    /// Where it is written.
    pub place: Place,
    /// Who calls.
    pub caller: String,
    /// The call.
    pub request: ActionRequest,
    /// When.
    pub time: Option<Timestamp>,
    /// What each lookup is taken to give.
    pub lookups: Map<String, Value>,
    /// What the session has done before.
    pub earlier: Vec<EarlierCall>,
    /// What should become of the call.
    pub expect: &'static str,
    /// The rule that should decide that.
    pub rule: Option<String>,
}

/// A call that a case takes to have been made.
#[derive(Debug)]
pub struct EarlierCall {
    /// Its tool.
    pub tool: String,
    /// Its final arguments.
    pub arguments: Value,
    /// What the user had said.
    pub words: Option<String>,
    /// What became of it.
    pub status: Status,
    /// Its data.
    pub result: Value,
    /// Whether a person approved it.
    pub is_approved: bool,
}

impl EarlierCall {
    fn read(item: Setting<'_>) -> Option<Self> {
        let fields = item.fields()?;
        let tool = fields.require("tool").and_then(|name| name.string());
        let arguments = fields.get("arguments").map_or_else(|| json!({}), |arguments| arguments.value());
        let words = fields.text("words").map(str::to_owned);
        let status = fields.or_default("status", |status| status.choice(&STATUSES));
        if status != Status::Success {
            fields.refuse("result", "is only for a call that has succeeded");
        }
        let result = fields.get("result").map(|result| result.value()).unwrap_or_default();
        let is_approved = fields.boolean_or_default("approved");
        fields.finish();
        Some(Self { tool: tool?, arguments, words, status, result, is_approved })
    }
}

impl Case {
    pub(crate) fn read(item: Setting<'_>) -> Option<Self> {
        let fields = item.fields()?;
        let caller = fields.require("as").and_then(|name| name.string());
        let tool = fields.require("tool").and_then(|name| name.string());
        let expect = fields.require("expect").and_then(|outcome| outcome.word(&OUTCOMES));
        let mut context = fields.get("context").and_then(read_context);
        if let Some(words) = fields.text("words") {
            context.get_or_insert_default().decision.get_or_insert_default().words = Some(words.to_owned());
        }
        let earlier = fields.list("earlier").into_iter().filter_map(EarlierCall::read).collect();
        let time = fields.get("time").and_then(read_time);
        let arguments = fields.get("arguments").map(|arguments| arguments.value()).unwrap_or_default();
        let rule = fields.text("rule").map(str::to_owned);
        let lookups =
            fields.entries("lookups").iter().map(|lookup| (lookup.name().to_owned(), lookup.value())).collect();
        fields.finish();
        let request = ActionRequest { tool: tool?, arguments, context, ..ActionRequest::default() };
        Some(Self { place: item.place(), caller: caller?, request, time, lookups, earlier, expect: expect?, rule })
    }
}

fn read_context(setting: Setting<'_>) -> Option<Context> {
    match serde_json::from_value(setting.value()) {
        Ok(context) => Some(context),
        Err(fault) => setting.error(fault),
    }
}

fn read_time(setting: Setting<'_>) -> Option<Timestamp> {
    let time = setting.text()?.parse().ok();
    time.or_else(|| setting.must_be("a time with its offset, such as 2025-03-03T09:00:00+08:00"))
}
