//! Tools that fail, wait, degrade or are called in circles, and calls in doubt.

use reach_core::{AuditRecord, Call, CallQuery, Code, Detail, State, Status, StoreError};

use super::{EXAMPLES, Evidence, Finding, OFTEN, Severity, tool_of};
use crate::Period;
use crate::counting::Sum;

/// A tool with this share of errors is failing.
const FAILING: f64 = 0.1;

/// A mean wait for a place that users notice.
const LONG_WAIT_MS: i64 = 100;

/// What the record says of a rule, or of its lookup, that came to no verdict.
const UNCHECKED: &str = "could not be checked";

/// How many stored calls are read at a time.
const PAGE: u32 = 250;

impl Evidence<'_> {
    pub(super) async fn of_traffic(&self) -> Result<Vec<Finding>, StoreError> {
        let length = self.period.until.duration_since(self.period.since).unsigned_abs();
        let lately = Period::last(length / 4, self.period.until).tallies(self.store.log(), &Detail::Tools).await?;
        let lately = Sum::by(&lately, |key| &key.tool);
        let mut found = Vec::from_iter(self.in_doubt().await?);
        for (tool, sum) in self.by_tool.iter().filter(|(tool, _)| self.catalog.tool(tool).is_some()) {
            found.extend(self.not_working(tool, sum));
            found.extend(self.long_queue(tool, sum));
            found.extend(lately.get(tool).and_then(|lately| self.degrading(tool, sum, lately)));
        }
        found.extend(self.loops());
        Ok(found)
    }

    async fn in_doubt(&self) -> Result<Option<Finding>, StoreError> {
        let count = self.store.count(State::InDoubt).await?;
        let calls = self.first_in_doubt(count).await?;
        let Some(oldest) = calls.first() else { return Ok(None) };
        let tool = &oldest.tool;
        let since = oldest.received_at.strftime("%F %R UTC");
        let english = [
            "Some writes may or may not have taken effect".to_owned(),
            match count {
                1 => format!("A call of {tool} from {since} is in doubt."),
                _ => format!("{count} calls are in doubt. The oldest is one of {tool} from {since}."),
            },
            "Look each one up at its upstream, and settle it in the inbox or with `reach approvals settle`. \
             A `verify` read does that by itself."
                .to_owned(),
        ];
        let chinese = [
            "有写操作不确定是否已生效".to_owned(),
            format!("存疑 {count} 次，最早的是 {since} 对 {tool} 的调用。"),
            "请到上游逐一核实，再在审批页或用 `reach approvals settle` 了结。配置 `verify` 后可自动核实。".to_owned(),
        ];
        let finding = self.finding("in_doubt", Severity::High, tool, english, chinese);
        Ok(Some(Finding { calls: calls.into_iter().map(|call| call.id).collect(), ..finding }))
    }

    /// The oldest of the `count` calls in doubt. Others have the same status, but need nobody.
    async fn first_in_doubt(&self, count: u64) -> Result<Vec<Call>, StoreError> {
        let wanted = EXAMPLES.min(count as usize);
        let mut calls = Vec::new();
        let mut after = String::new();
        while calls.len() < wanted {
            let page = self.store.calls(CallQuery { status: Some(Status::Unknown), after, limit: PAGE }).await?;
            let Some(last) = page.last() else { break };
            after = last.id.clone();
            for head in page.iter().filter(|head| head.state == State::InDoubt) {
                if calls.len() < wanted {
                    calls.extend(self.store.call(&head.id).await?);
                }
            }
        }
        Ok(calls)
    }

    pub(super) async fn of_unreadable_rows(&self) -> Result<Option<Finding>, StoreError> {
        // Reading the open calls finds those among them that are damaged.
        for status in [Status::Pending, Status::Unknown] {
            for head in self.store.calls(CallQuery { status: Some(status), after: String::new(), limit: PAGE }).await? {
                self.store.call(&head.id).await?;
            }
        }
        let rows = self.store.unreadable();
        if rows.is_empty() {
            return Ok(None);
        }
        let count = rows.len();
        let examples = rows[..count.min(EXAMPLES)].join(", ");
        let english = [
            "Some stored rows cannot be read".to_owned(),
            format!("Lists leave out {count}, such as: {examples}."),
            "Something other than the gateway has changed the store, or its disk is failing. Run `reach audit verify`. \
             A write that equals such a call is refused for as long as the row holds its key."
                .to_owned(),
        ];
        let chinese = [
            "存储中有无法读取的记录".to_owned(),
            format!("列表中略去了 {count} 条，例如：{examples}。"),
            "存储被网关以外的程序改动过，或者磁盘有故障。请运行 `reach audit verify`。只要该记录仍占用幂等键，相同的写操作就会被拒绝。".to_owned(),
        ];
        Ok(Some(self.finding("unreadable_rows", Severity::High, "store", english, chinese)))
    }

    fn not_working(&self, tool: &str, sum: &Sum) -> Option<Finding> {
        let calls = sum.all.calls;
        let errors = sum.errors();
        let faults = self.faults(tool, sum);
        let never = sum.successes() == 0 && faults.iter().map(|(_, count)| count).sum::<i64>() >= OFTEN as i64;
        let is_failing = errors >= OFTEN as i64 && errors as f64 >= FAILING * calls as f64;
        if !never && !is_failing {
            return None;
        }
        let causes = faults.iter().filter(|(code, _)| never || code.is_error());
        let (code, count) = causes.max_by_key(|(_, count)| *count)?;
        let (english_fix, chinese_fix) = fix_for(*code);
        let english = [
            if never { format!("{tool} is chosen, but never works") } else { format!("{tool} fails often") },
            format!("Of {calls} calls, {} succeeded and {count} ended in {code}.", sum.successes()),
            english_fix.to_owned(),
        ];
        let chinese = [
            if never { format!("{tool} 被选中，却从未成功") } else { format!("{tool} 经常失败") },
            format!("共 {calls} 次调用，{} 次成功，{count} 次以 {code} 结束。", sum.successes()),
            chinese_fix.to_owned(),
        ];
        let kind = if never { "never_works" } else { "failing" };
        // Roles that keep a tool from a caller are most likely meant to.
        let severity = if *code == Code::ToolNotAvailable { Severity::Low } else { Severity::High };
        Some(self.finding(kind, severity, tool, english, chinese).shown_by(self.unruled(tool, *code)))
    }

    /// How many calls of `tool` ended in each code, without those that a safeguard stopped as it was meant to.
    fn faults(&self, tool: &str, sum: &Sum) -> Vec<(Code, i64)> {
        let count = |code: Code, tallied: i64| match code {
            Code::Rejected
            | Code::Cancelled
            | Code::Disabled
            | Code::BudgetExceeded
            | Code::RateLimited
            | Code::IrrelevantChoice
            | Code::HandoffLimit
            | Code::LoopDetected => 0,
            // Tallies do not say whether a rule decided, so these are counted in the sample.
            Code::Forbidden | Code::InvalidArguments => self.unruled(tool, code).count() as i64,
            _ => tallied,
        };
        sum.by_code.iter().map(|(code, failures)| (*code, count(*code, failures.calls))).collect()
    }

    /// The sampled calls of `tool` that ended in `code`, other than by the verdict of a rule.
    fn unruled<'a>(&'a self, tool: &'a str, code: Code) -> impl Iterator<Item = &'a AuditRecord> {
        self.troubled_of(tool).filter(move |call| call.code() == Some(code) && !is_stopped_by_rule(call))
    }

    fn long_queue(&self, tool: &str, sum: &Sum) -> Option<Finding> {
        let calls = sum.all.calls;
        let turned_away = sum.with(|code| code == Code::Overloaded);
        let wait = sum.all.queued_ms / calls.max(1);
        if calls < OFTEN as i64 || (wait < LONG_WAIT_MS && turned_away < OFTEN as i64) {
            return None;
        }
        let english = [
            format!("Calls of {tool} queue for a place"),
            format!("{calls} calls waited {wait} ms on average, and {turned_away} were turned away."),
            "Raise its `concurrency` if the upstream can take more. `reach tune` proposes a value.".to_owned(),
        ];
        let chinese = [
            format!("{tool} 的调用在排队"),
            format!("{calls} 次调用平均等待 {wait} 毫秒，{turned_away} 次因过载被拒。"),
            "如果上游承受得住，请调高 `concurrency`。`reach tune` 会给出建议值。".to_owned(),
        ];
        let finding = self.finding("long_queue", Severity::Medium, tool, english, chinese);
        Some(finding.shown_by(
            self.troubled_of(tool).filter(|call| call.queued_ms.is_some() || call.code() == Some(Code::Overloaded)),
        ))
    }

    fn degrading(&self, tool: &str, whole: &Sum, lately: &Sum) -> Option<Finding> {
        let now = lately.all.degraded;
        let of = lately.all.calls;
        let before = whole.all.degraded - now;
        let before_of = whole.all.calls - of;
        // The share of degraded results must have doubled.
        if now < OFTEN as i64 || now * before_of.max(1) < 2 * before * of {
            return None;
        }
        let english = [
            format!("More and more results of {tool} are degraded"),
            format!("{now} of {of} calls in the last quarter of the period, against {before} of {before_of} before."),
            "A fallback or a partial result is hiding a fault from your users. Look at the attempts of these calls."
                .to_owned(),
        ];
        let chinese = [
            format!("{tool} 的降级结果在增多"),
            format!("本时段最后四分之一的 {of} 次调用中有 {now} 次降级，此前 {before_of} 次中有 {before} 次。"),
            "备用工具或部分结果掩盖了故障。请查看这些调用的每次尝试。".to_owned(),
        ];
        let finding = self.finding("degraded_rising", Severity::Medium, tool, english, chinese);
        Some(finding.shown_by(self.troubled_of(tool).filter(|call| call.degraded)))
    }

    fn loops(&self) -> Vec<Finding> {
        let stopped = self.grouped(|call| match call.code() {
            Some(Code::LoopDetected) => Some((call.caller.as_deref().unwrap_or_default(), tool_of(call))),
            _ => None,
        });
        let finding = |((caller, tool), calls): ((&str, &str), Vec<_>)| {
            let english = [
                format!("{caller} calls {tool} in a loop"),
                format!("Calls that the loop guard stopped: {}.", calls.len()),
                "Have the agent show the model each error's `suggestion`, and limit its turns.".to_owned(),
            ];
            let chinese = [
                format!("{caller} 在循环调用 {tool}"),
                format!("循环保护拦下了 {} 次调用。", calls.len()),
                "请让智能体把错误里的 `suggestion` 交给模型，并限制轮数。".to_owned(),
            ];
            self.finding("loop", Severity::Medium, tool, english, chinese).shown_by(calls)
        };
        stopped.into_iter().map(finding).collect()
    }
}

/// Whether a rule stopped `call` on its merits. One that cannot be checked denies too, and that is a fault.
fn is_stopped_by_rule(call: &AuditRecord) -> bool {
    let Some(error) = &call.error else { return false };
    let is_refusal = matches!(error.code, Code::Forbidden | Code::InvalidArguments);
    is_refusal && call.rule.is_some() && !error.message.contains(UNCHECKED)
}

/// What to do about calls that end in `code`, in English and in Chinese.
fn fix_for(code: Code) -> (&'static str, &'static str) {
    match code {
        Code::UpstreamAuth => {
            ("Renew its credential; `reach doctor` tries it.", "请更新凭据，`reach doctor` 可以检验。")
        }
        Code::Unreachable => ("Check its address, and that the upstream runs.", "请检查地址，并确认上游在运行。"),
        Code::Timeout => (
            "See whether the upstream is slow or `timeout` is short; `reach tune` tells.",
            "请确认是上游变慢还是 `timeout` 太短，`reach tune` 可以判断。",
        ),
        Code::UpstreamRejected => (
            "Read the upstream's message in one of these calls: a permission may be lacking, or its contract may have changed, \
             which `reach drift` shows.",
            "请查看其中一次调用里上游的说明：可能缺少权限，也可能契约已变，`reach drift` 可以对比。",
        ),
        Code::InvalidArguments => {
            ("Describe its arguments better, or give them defaults.", "请完善参数说明，或设置默认值。")
        }
        Code::AlreadyDone => (
            "Give it an `identity`, a `resource` or `idempotent`.",
            "请为它设置 `identity`、`resource` 或 `idempotent`。",
        ),
        Code::ToolNotAvailable => (
            "This caller's roles or scene do not have it. If that is meant, stop telling the model of it.",
            "调用方的角色或场景中没有它。如果本意如此，请不要再向模型提及它。",
        ),
        Code::Forbidden => (
            "Open one of these calls: its context may lack something, or a rule may be impossible to check.",
            "请打开其中一次调用：可能是上下文缺少信息，也可能是某条规则无法检查。",
        ),
        Code::Expired => (
            "Ask its approvers why, and whether they are told of held calls.",
            "请向审批人了解原因，并确认他们能收到通知。",
        ),
        _ => ("Open one of these calls: its timeline has the cause.", "请打开其中一次调用，时间线上有原因。"),
    }
}
