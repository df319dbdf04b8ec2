//! Tools whose callers are often asked whether they mean a write again, and the key that would spare the question.

use reach_catalog::Tool;
use reach_core::{AuditRecord, Code, HistoryQuery, StoreError};

use super::{Evidence, Finding, OFTEN, Severity, quoted, tool_of};

/// How many of a tool's latest calls are searched for the answers.
const ANSWERS: u32 = 500;

impl Evidence<'_> {
    pub(super) async fn of_repeats(&self) -> Result<Vec<Finding>, StoreError> {
        let asked = self.grouped(|call| match call.code() {
            Some(Code::AlreadyDone) => Some(tool_of(call)),
            _ => None,
        });
        let mut found = Vec::new();
        for (name, calls) in asked.into_iter().filter(|(_, calls)| calls.len() >= OFTEN) {
            let Some(tool) = self.catalog.tool(name).filter(|tool| is_still_asked_about(tool)) else { continue };
            let latest = HistoryQuery {
                tool: Some(name.to_owned()),
                since: Some(self.period.since),
                limit: ANSWERS,
                ..HistoryQuery::default()
            };
            let made = self.store.log().history(latest).await?;
            let meant = calls.iter().filter(|asked| made.iter().any(|call| answers(call, asked))).count();
            found.push(self.often_repeated(tool, calls.len(), meant).shown_by(calls));
        }
        Ok(found)
    }

    fn often_repeated(&self, tool: &Tool, asked: usize, meant: usize) -> Finding {
        let name = &tool.name;
        let subjects = subjects_of(tool);
        // `identity` suits a tool whose repeats were mostly retries, and which has an argument to name.
        let suits_identity = 2 * meant < asked && !arguments_of(tool).is_empty();
        let (english_fix, chinese_fix, snippet) = if !suits_identity {
            let resource = subjects.iter().map(|name| format!("{{{name}}}")).collect::<Vec<_>>().join("/");
            let resource = if resource.is_empty() { tool.receptor.clone() } else { resource };
            (
                "If a second call has no further effect, set `idempotent`. Or else give this operation and those that undo it \
                 one `resource`, so that a later write makes it a new call.",
                "如果再调用一次不会有额外效果，请设置 `idempotent`；否则请给它和撤销它的操作设置同一个 `resource`，这样之后的写操作会让它成为新调用。",
                format!("idempotent: true\n# or\nresource: {}", quoted(&resource)),
            )
        } else {
            let names = if subjects.is_empty() { arguments_of(tool) } else { subjects };
            let listed = names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
            (
                "Most of these were retries. Name the arguments that make two writes the same in `identity`, and a repeat \
                 gets the first result without a question.",
                "其中大多是重试。请用 `identity` 写明哪些参数相同即为同一次写操作，重复调用就会直接得到第一次的结果。",
                format!("identity: [{listed}]"),
            )
        };
        let english = [
            format!("Callers of {name} are often asked whether they mean it again"),
            format!("{asked} calls ended in ALREADY_DONE, and {meant} of them were then made again."),
            english_fix.to_owned(),
        ];
        let chinese = [
            format!("{name} 的调用方经常被问到是否要再执行一次"),
            format!("{asked} 次调用以 ALREADY_DONE 结束，其中 {meant} 次随后又执行了。"),
            chinese_fix.to_owned(),
        ];
        self.finding("often_repeated", Severity::Low, name, english, chinese).with_snippet(snippet)
    }
}

fn is_still_asked_about(tool: &Tool) -> bool {
    tool.write && tool.goes_by_arguments() && !tool.is_harmless_to_repeat()
}

/// Whether `call` is the write that was `asked` about, made again as meant.
fn answers(call: &AuditRecord, asked: &AuditRecord) -> bool {
    call.repeat_of.is_some()
        && call.call_id > asked.call_id
        && (&call.caller, &call.user, &call.arguments) == (&asked.caller, &asked.user, &asked.arguments)
}

fn arguments_of(tool: &Tool) -> Vec<String> {
    let properties = tool.contract.checked().root["properties"].as_object();
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}

/// The arguments that every call has, and so are likeliest to name what it is about.
fn subjects_of(tool: &Tool) -> Vec<String> {
    let required = tool.contract.checked().root["required"].as_array();
    required.into_iter().flatten().filter_map(|name| Some(name.as_str()?.to_owned())).collect()
}
