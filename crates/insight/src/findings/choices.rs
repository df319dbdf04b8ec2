//! Tools that are asked for and missing, tools that are confused, and the examples that feedback suggests.

use std::collections::{BTreeMap, BTreeSet};

use reach_core::text::{clip, nearest};
use reach_core::{AuditRecord, Code, MASK, Rating, Status, StoreError};

use super::{EXAMPLES, Evidence, Finding, OFTEN, Severity, quoted, tool_of};
use crate::score::{missing, needs};

/// For how many failed choices the next calls are looked up.
const FOLLOWED: usize = 40;

impl Evidence<'_> {
    pub(super) async fn of_choices(&self) -> Result<Vec<Finding>, StoreError> {
        let mut found = self.uncovered();
        found.extend(self.unknown_tools());
        found.extend(self.confused().await?);
        found.extend(self.examples());
        Ok(found)
    }

    fn uncovered(&self) -> Vec<Finding> {
        let finding = |(name, scene): (&String, _)| {
            let needs = needs(self.catalog, scene);
            let missing = missing(&needs);
            if missing.is_empty() {
                return None;
            }
            let english = [
                format!("The scene `{name}` lacks tools that it needs"),
                format!("It needs {}, and lacks {}.", needs.len(), missing.join(", ")),
                "Import or enable them, and list them in the scene's `tools`.".to_owned(),
            ];
            let chinese = [
                format!("场景 {name} 缺少所需的工具"),
                format!("需要 {} 个，其中未接入：{}。", needs.len(), missing.join("、")),
                "请导入或启用它们，并列入该场景的 `tools`。".to_owned(),
            ];
            Some(self.finding("not_covered", Severity::Medium, name, english, chinese))
        };
        self.catalog.scenes().filter_map(finding).collect()
    }

    fn unknown_tools(&self) -> Vec<Finding> {
        let is_unknown = |name: &str| self.catalog.tool(name).is_none() && self.catalog.group(name).is_none();
        let asked = self.grouped(|call| match call.code() {
            Some(Code::ToolNotAvailable) if is_unknown(tool_of(call)) => Some(tool_of(call)),
            _ => None,
        });
        let finding = |(name, calls): (&str, Vec<&AuditRecord>)| {
            let near = nearest(name, self.catalog.tools().map(|tool| tool.name.as_str())).unwrap_or("-");
            let english = [
                format!("Agents ask for {name}, which does not exist"),
                format!("{} calls. The nearest name is {near}.", calls.len()),
                "Connect such a tool, or correct the prompt that names it.".to_owned(),
            ];
            let chinese = [
                format!("智能体在调用不存在的 {name}"),
                format!("共 {} 次。最接近的名称是 {near}。", calls.len()),
                "请接入这样的工具，或者改正提到它的提示词。".to_owned(),
            ];
            self.finding("unknown_tool", Severity::Medium, name, english, chinese).shown_by(calls)
        };
        asked.into_iter().filter(|(_, calls)| calls.len() >= OFTEN).take(EXAMPLES).map(finding).collect()
    }

    /// Finds tools that are chosen in place of others: feedback names the right tool, or another one succeeds with
    /// the same words after the first did not.
    async fn confused(&self) -> Result<Vec<Finding>, StoreError> {
        let mut pairs = BTreeMap::<(&str, String), BTreeMap<&Option<String>, &AuditRecord>>::new();
        for record in &self.feedback {
            if let Some(right) = record.feedback.as_ref().and_then(|feedback| feedback.expected_tool.clone()) {
                pairs.entry((tool_of(record), right)).or_default().insert(&record.call_id, record);
            }
        }
        let is_miss = |call: &&AuditRecord| {
            words(call).is_some()
                && matches!(call.code(), Some(Code::InvalidArguments | Code::UpstreamRejected | Code::IrrelevantChoice))
        };
        for call in self.troubled.iter().filter(is_miss).take(FOLLOWED) {
            let next = self.following(call).await?.into_iter().next();
            if let Some(next) = next.filter(|next| words(next) == words(call) && next.status == Some(Status::Success)) {
                pairs.entry((tool_of(call), tool_of(&next).to_owned())).or_default().insert(&call.call_id, call);
            }
        }
        pairs.retain(|(wrong, right), calls| {
            calls.len() >= 2
                && wrong != right
                && [*wrong, right].into_iter().all(|name| self.catalog.tool(name).is_some())
        });
        let finding = |((wrong, right), calls): ((&str, String), BTreeMap<_, &AuditRecord>)| {
            let english = [
                format!("{wrong} is chosen where {right} is meant"),
                format!("It happened in {} calls.", calls.len()),
                format!("Say in `not_for` of {wrong}, and in `use_when` of {right}, what tells them apart."),
            ];
            let chinese = [
                format!("该用 {right} 时选了 {wrong}"),
                format!("共出现 {} 次。", calls.len()),
                format!("请在 {wrong} 的 `not_for` 和 {right} 的 `use_when` 里写明两者的区别。"),
            ];
            self.finding("confused_tools", Severity::Medium, wrong, english, chinese)
                .shown_by(calls.into_values().rev())
        };
        Ok(pairs.into_iter().map(finding).collect())
    }

    /// Proposes, as a tool's examples, the words that were meant for it and led to another tool first.
    fn examples(&self) -> Vec<Finding> {
        let mut proposed = BTreeMap::<&str, Vec<(&str, &AuditRecord)>>::new();
        for record in &self.feedback {
            let Some(tool) = overlooked_tool(record).and_then(|name| self.catalog.tool(name)) else { continue };
            let Some(words) = words(record) else { continue };
            let is_usable = !words.contains(MASK) && clip(words, 200) == words;
            let is_known = tool.wording.examples.iter().any(|known| quoted(known) == quoted(words));
            if is_usable && !is_known {
                proposed.entry(&tool.name).or_default().push((words, record));
            }
        }
        let finding = |(tool, taught): (&str, Vec<(&str, &AuditRecord)>)| {
            let examples: BTreeSet<String> =
                taught.iter().take(EXAMPLES).map(|(words, _)| format!("\n  - {}", quoted(words))).collect();
            let english = [
                format!("Examples would help {tool} to be found"),
                format!(
                    "Requests that were meant for it by their feedback, and led elsewhere first: {}.",
                    taught.len()
                ),
                "Add them to the operation, once you have taken out anything personal.".to_owned(),
            ];
            let chinese = [
                format!("示例可以让 {tool} 更容易被找到"),
                format!("根据反馈，有 {} 个请求本该用它，却先指向了别的工具。", taught.len()),
                "请去掉个人信息后，把它们加到该操作中。".to_owned(),
            ];
            let finding = self.finding("example", Severity::Low, tool, english, chinese);
            finding
                .shown_by(taught.iter().map(|(_, record)| *record))
                .with_snippet(format!("examples:{}", String::from_iter(examples)))
        };
        proposed.into_iter().map(finding).collect()
    }
}

/// The right tool by the feedback in `record`, unless it was both the first candidate and the one that was called.
fn overlooked_tool(record: &AuditRecord) -> Option<&str> {
    let feedback = record.feedback.as_ref()?;
    let called = tool_of(record);
    let first = record.routing.as_ref().and_then(|routing| routing.candidate_names().next()).unwrap_or(called);
    let right = match &feedback.expected_tool {
        Some(expected) => expected,
        None if feedback.verdict == Some(Rating::Good) => called,
        None => return None,
    };
    if right == first && right == called { None } else { Some(right) }
}

/// What the user said, if it is recorded.
fn words(call: &AuditRecord) -> Option<&str> {
    call.routing.as_ref()?.words.as_deref().map(str::trim).filter(|words| !words.is_empty())
}
