//! Arguments that are often missing, wrong or repaired, and the aliases that answered questions suggest.

use std::collections::BTreeMap;

use reach_core::text::clip;
use reach_core::{AuditRecord, Code, MASK, Schema, StoreError};

use super::{Evidence, Finding, OFTEN, Severity, quoted, tool_of};

/// Something is not often if it happens in fewer than one call in this many.
const ONE_IN: i64 = 20;

/// For how many different wrong values the next call is looked up.
const FOLLOWED: usize = 20;

/// The aliases that are proposed for one argument.
#[derive(Default)]
struct Aliases<'a> {
    /// The other spellings of each value.
    spellings: BTreeMap<String, Vec<String>>,
    /// The calls that had them.
    calls: Vec<&'a AuditRecord>,
}

impl Evidence<'_> {
    pub(super) async fn of_arguments(&self) -> Result<Vec<Finding>, StoreError> {
        let mut found = self.often_asked();
        found.extend(self.aliases().await?);
        found.extend(self.often_repaired());
        Ok(found)
    }

    /// How often `tool` was called, if `count` of those is often.
    fn if_often(&self, tool: &str, count: usize) -> Option<i64> {
        self.catalog.tool(tool)?;
        let calls = self.sampled.get(tool)?.all.calls.max(count as i64);
        let is_often = count >= OFTEN && count as i64 * ONE_IN >= calls;
        if is_often { Some(calls) } else { None }
    }

    fn often_asked(&self) -> Vec<Finding> {
        let asked = self.grouped(|call| {
            let questions = if call.code() == Some(Code::AlreadyDone) { &[][..] } else { &call.questions };
            questions.iter().map(|asked| (tool_of(call), asked.field.as_str()))
        });
        let finding = |((tool, field), calls): ((&str, &str), Vec<&AuditRecord>)| {
            let count = calls.len();
            let of = self.if_often(tool, count)?;
            let problem = &calls.first()?.questions.iter().find(|asked| asked.field == field)?.problem;
            let english = [
                format!("`{field}` of {tool} is often missing or wrong"),
                format!("It was asked for in {count} of {of} calls. The latest: {problem}"),
                "Say in its `description` where the value comes from, or give it a `default` or a `bind`.".to_owned(),
            ];
            let chinese = [
                format!("{tool} 的 `{field}` 经常缺失或有误"),
                format!("{of} 次调用中有 {count} 次追问了它。最近一次：{problem}"),
                "请在 `description` 里说明这个值从哪里来，或者设置 `default` 或 `bind`。".to_owned(),
            ];
            Some(self.finding("argument_asked", Severity::Medium, tool, english, chinese).shown_by(calls))
        };
        asked.into_iter().filter_map(finding).collect()
    }

    fn often_repaired(&self) -> Vec<Finding> {
        let repaired = self.grouped(|call| {
            call.repairs
                .iter()
                .filter(|repair| !repair.from.is_null())
                .map(|repair| (tool_of(call), repair.field.as_str()))
        });
        let finding = |((tool, field), calls): ((&str, &str), Vec<&AuditRecord>)| {
            let count = calls.len();
            let of = self.if_often(tool, count)?;
            let repair = calls.first()?.repairs.iter().find(|repair| repair.field == field)?;
            let [from, to] = [&repair.from, &repair.to].map(|value| clip(&value.to_string(), 60));
            let english = [
                format!("`{field}` of {tool} is often repaired"),
                format!("In {count} of {of} calls. The latest turned {from} into {to}."),
                "Show the form that it takes in its `description`.".to_owned(),
            ];
            let chinese = [
                format!("{tool} 的 `{field}` 经常被修正"),
                format!("{of} 次调用中有 {count} 次。最近一次把 {from} 改成了 {to}。"),
                "请在 `description` 里写明它的格式。".to_owned(),
            ];
            Some(self.finding("argument_repaired", Severity::Low, tool, english, chinese).shown_by(calls))
        };
        repaired.into_iter().filter_map(finding).collect()
    }

    /// Proposes an alias for a value that was none of the choices, and was followed at once by the same call with
    /// one that is.
    async fn aliases(&self) -> Result<Vec<Finding>, StoreError> {
        let wrong = self.grouped(|call| {
            call.questions.iter().filter_map(|asked| {
                let tool = tool_of(call);
                let given = call.arguments[&asked.field].as_str()?;
                if given.contains(MASK) || given.len() > 100 || !self.is_still_wrong(tool, &asked.field, given) {
                    return None;
                }
                Some((tool, asked.field.as_str(), given))
            })
        });
        let mut proposed = BTreeMap::<(&str, &str), Aliases<'_>>::new();
        for ((tool, field, given), calls) in wrong.into_iter().take(FOLLOWED) {
            let mut answers = Vec::new();
            for call in calls.iter().take(OFTEN) {
                let next = self.following(call).await?.into_iter().find(|next| next.tool == call.tool);
                let answered = next.filter(|next| next.code() != Some(Code::InvalidArguments));
                answers.extend(answered.and_then(|next| next.arguments[field].as_str().map(str::to_owned)));
            }
            answers.dedup();
            // A word that was answered in two ways has no one meaning.
            if let [meant] = &answers[..] {
                let aliases = proposed.entry((tool, field)).or_default();
                aliases.spellings.entry(quoted(meant)).or_default().push(quoted(given));
                aliases.calls.extend(calls);
            }
        }
        let finding = |((tool, field), Aliases { spellings, calls }): ((&str, &str), Aliases<'_>)| {
            let pairs: Vec<String> =
                spellings.iter().map(|(meant, given)| format!("{} → {meant}", given.join(", "))).collect();
            let english = [
                format!("Aliases would spare questions about `{field}` of {tool}"),
                format!("After being asked, the agent called again with: {}.", pairs.join("; ")),
                "If they mean the same, add them to the operation.".to_owned(),
            ];
            let chinese = [
                format!("别名可以省去对 {tool} 的 `{field}` 的追问"),
                format!("追问之后，智能体这样改正了调用：{}。", pairs.join("；")),
                "如果含义相同，请把它们加到该操作中。".to_owned(),
            ];
            let lines: String =
                spellings.iter().map(|(meant, given)| format!("\n      {meant}: [{}]", given.join(", "))).collect();
            let snippet = format!("arguments:\n  {field}:\n    aliases:{lines}");
            self.finding("alias", Severity::Low, tool, english, chinese).shown_by(calls).with_snippet(snippet)
        };
        Ok(proposed.into_iter().map(finding).collect())
    }

    /// Whether `field` is a choice, and `given` is none that today's settings know.
    fn is_still_wrong(&self, tool: &str, field: &str, given: &str) -> bool {
        let Some(contract) = self.catalog.tool(tool).map(|tool| &tool.contract) else { return false };
        let schema = contract.offered();
        let own = &schema.root["properties"][field];
        let mut forms = Schema::children(own).into_iter().chain([own]).map(|form| schema.target(form).unwrap_or(form));
        let choices = forms.find_map(|form| form["enum"].as_array());
        choices.is_some_and(|choices| !choices.iter().any(|choice| choice == given))
            && !contract.has_alias(field, given)
    }
}
