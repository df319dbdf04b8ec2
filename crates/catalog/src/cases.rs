//! Policy cases: calls, each with what should become of it, that `reach check` rehearses.

use jiff::Timestamp;
use reach_core::{ActionRequest, Context};
use serde_json::{Map, Value};

use crate::Setting;
use crate::problem::Place;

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
    /// What should become of the call.
    pub expect: &'static str,
    /// The rule that should decide that.
    pub rule: Option<String>,
}

impl Case {
    pub(crate) fn read(item: Setting<'_>) -> Option<Self> {
        let fields = item.fields()?;
        let [caller, tool] = ["as", "tool"].map(|key| fields.require(key).and_then(|name| name.text()));
        let expect = fields
            .require("expect")
            .and_then(|word| word.choice(&["run", "hold", "deny", "needs_input"].map(|word| (word, word))));
        let context = fields.get("context").and_then(|context| {
            serde_json::from_value::<Context>(context.value()).map_err(|fault| context.error::<()>(fault)).ok()
        });
        let time = fields.get("time").and_then(|time| {
            time.text()?
                .parse()
                .ok()
                .or_else(|| time.must_be("a time with its offset, such as 2025-03-03T09:00:00+08:00"))
        });
        let (arguments, rule) =
            (fields.get("arguments").map(|arguments| arguments.value()).unwrap_or_default(), fields.text("rule"));
        let lookups =
            fields.entries("lookups").iter().map(|lookup| (lookup.name().to_owned(), lookup.value())).collect();
        fields.finish();
        let request = ActionRequest { tool: tool?.to_owned(), arguments, context, ..ActionRequest::default() };
        Some(Self {
            place: item.place(),
            caller: caller?.to_owned(),
            request,
            time,
            lookups,
            expect: expect?,
            rule: rule.map(str::to_owned),
        })
    }
}
