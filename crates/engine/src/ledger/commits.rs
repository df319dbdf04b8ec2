//! The only way by which the engine changes stored calls.
//!
//! A change is an [`Event`] that the call's state machine has accepted. It is committed as a compare-and-set, with
//! whatever its [`Transition`] asks for. If it is not stored, the call in memory stays as it was too.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use reach_core::{
    Advice, AuditRecord, Call, Charge, Claim, Clock, Code, Entry, Event, Failure, Head, IllegalMove, LARGE_CALL,
    Message, Opened, Outcome, PlanEntry, Retention, State, Status, Store, StoreError, Transition, json, locked, millis,
};
use reach_observe::Recorder;
use reach_policy::notes;
use tokio::time::Instant;

use crate::error::EngineError;
use crate::ledger::housekeeping::Housekeeping;
use crate::ledger::reader::Reader;
use crate::ledger::watches::{Progress, Watches};
use crate::lifecycle::Lifecycle;
use crate::monitor::Monitor;
use crate::session_memory::SessionMemory;
use crate::settings::CurrentSettings;

pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    current: Arc<CurrentSettings>,
    monitor: Arc<Monitor>,
    recorder: Arc<Recorder>,
    watches: Arc<Watches>,
    /// A large call has been stored since the housekeeping last looked.
    has_grown: Arc<AtomicBool>,
    /// Answers that came while the store was failing. No more calls are begun meanwhile, so they are few.
    backlog: Mutex<Vec<(Call, Event)>>,
}

/// Why a move was not committed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CommitError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The engine has a fault.
    #[error(transparent)]
    Illegal(#[from] IllegalMove),
}

/// A new call could not be stored.
pub(crate) struct Unopened {
    pub(crate) error: CommitError,
    /// The store could not even say whether it has the call.
    pub(crate) may_be_stored: bool,
}

impl Ledger {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        current: Arc<CurrentSettings>,
        monitor: Arc<Monitor>,
    ) -> Self {
        let recorder = Arc::new(Recorder::new(store.clone(), clock.clone()));
        Self {
            store,
            clock,
            current,
            monitor,
            recorder,
            watches: Arc::default(),
            has_grown: Arc::default(),
            backlog: Mutex::default(),
        }
    }

    /// What reads the calls that this commits.
    pub(crate) fn reader(&self, lifecycle: Arc<Lifecycle>) -> Reader {
        Reader {
            store: self.store.clone(),
            clock: self.clock.clone(),
            recorder: self.recorder.clone(),
            watches: self.watches.clone(),
            lifecycle,
        }
    }

    /// What keeps its store in order.
    pub(crate) fn housekeeping(&self) -> Housekeeping {
        Housekeeping {
            store: self.store.clone(),
            clock: self.clock.clone(),
            current: self.current.clone(),
            recorder: self.recorder.clone(),
            has_grown: self.has_grown.clone(),
            stripped: Mutex::default(),
        }
    }

    /// What keeps those notes of sessions that belong to no move of a call.
    pub(crate) fn session_memory(&self) -> SessionMemory {
        SessionMemory::new(self.store.clone(), self.recorder.clone())
    }

    /// Stores a new call's first move, with its claim and its charges, unless another call has its id or its claim.
    pub(crate) async fn open(&self, call: &mut Call, event: Event) -> Result<Opened, Unopened> {
        let before = call.life.clone();
        let transition = call.apply(event, self.clock.now());
        let transition = transition.map_err(|illegal| Unopened { error: illegal.into(), may_be_stored: false })?;
        let (entry, record) = self.entry(call, transition);
        let opened = match self.store.open(Entry { charges: call.charges.clone(), ..entry }).await {
            Ok(opened) => Ok(opened),
            Err(error) => self.opened_after_all(call, error).await,
        };
        match opened {
            Ok(Opened::New) => self.announce(call, transition, record.as_ref()),
            _ => call.life = before,
        }
        opened
    }

    /// Asks the store what it has after an `error`, since a commit can be made and its answer lost.
    async fn opened_after_all(&self, call: &Call, error: StoreError) -> Result<Opened, Unopened> {
        match self.store.call_after_commits(&call.id).await {
            Ok(Some(stored)) if is_same_revision(&stored, call) => Ok(Opened::New),
            // A plan that was taken over has closed this id, or another process has taken the call up.
            Ok(Some(stored)) => Ok(Opened::Taken(Box::new(stored))),
            found => Err(Unopened { error: error.into(), may_be_stored: found.is_err() }),
        }
    }

    /// Moves a stored call on unless somebody else has changed it, and says whether it did.
    pub(crate) async fn commit(&self, call: &mut Call, event: Event) -> Result<bool, CommitError> {
        self.commit_turns(call, event, &[]).await
    }

    /// The same together with `charges` that always fit: refunds, and what people have let past a budget.
    pub(crate) async fn commit_charging(
        &self,
        call: &mut Call,
        event: Event,
        charges: Vec<Charge>,
    ) -> Result<bool, CommitError> {
        self.compare_and_set(call, event, &[], charges).await
    }

    /// The same for a plan whose `turns` at these indexes have changed since it was stored.
    pub(crate) async fn commit_turns(
        &self,
        call: &mut Call,
        event: Event,
        turns: &[usize],
    ) -> Result<bool, CommitError> {
        // A call whose answer is in the backlog is one revision ahead of the store.
        self.catch_up_on(|waiting| waiting.id == call.id).await?;
        self.compare_and_set(call, event, turns, Vec::new()).await
    }

    async fn compare_and_set(
        &self,
        call: &mut Call,
        event: Event,
        turns: &[usize],
        charges: Vec<Charge>,
    ) -> Result<bool, CommitError> {
        let before = call.life.clone();
        let transition = call.apply(event, self.clock.now())?;
        let (stored, record) = if call.is_plan_under_way() && !transition.is_recorded {
            (self.store.advance_plan(self.plan_entry(call, turns)).await, None)
        } else {
            let (mut entry, record) = self.entry(call, transition);
            entry.charges.extend(charges);
            (self.store.advance(entry).await, record)
        };
        if matches!(stored, Ok(true)) {
            self.announce(call, transition, record.as_ref());
            self.wake_plan_of(call, transition).await;
        } else {
            call.life = before;
        }
        Ok(stored?)
    }

    /// Ends a call that this process has, and says whether that is on disk. Its cost counts from `started`.
    pub(crate) async fn finish(&self, call: &mut Call, outcome: Outcome, started: Instant) -> bool {
        self.record_answer(call, finished(outcome, started)).await
    }

    /// Commits what an upstream has answered, now or as soon as the store works again, and says whether it is on disk.
    /// The call in memory moves on either way, so that its caller is told the truth.
    pub(crate) async fn record_answer(&self, call: &mut Call, answer: Event) -> bool {
        let Err(error) = self.commit_answer(call, &answer).await else { return true };
        tracing::warn!("the outcome of call {} could not be stored yet: {error}", call.id);
        let unanswered = call.clone();
        if call.apply(answer.clone(), self.clock.now()).is_ok() {
            locked(&self.backlog).push((unanswered, answer));
        }
        // The session cannot remember these values yet, so it is not shown them.
        if self.current.catalog().tool_of(call).is_some_and(|tool| tool.watch.has_guarded_values) {
            call.mask_sensitive_result();
        }
        false
    }

    /// Commits the answers that could not be stored when they came.
    pub(crate) async fn catch_up(&self) -> Result<(), CommitError> {
        self.catch_up_on(|_| true).await
    }

    async fn catch_up_on(&self, is_wanted: impl Fn(&Call) -> bool) -> Result<(), CommitError> {
        let next = || locked(&self.backlog).iter().rfind(|(waiting, _)| is_wanted(waiting)).cloned();
        while let Some((mut call, answer)) = next() {
            // It is boxed, since every commit would otherwise have room for it, and the backlog is nearly always empty.
            Box::pin(self.commit_answer(&mut call, &answer)).await?;
            locked(&self.backlog).retain(|(waiting, _)| waiting.id != call.id);
        }
        Ok(())
    }

    /// If this process was taken for lost meanwhile, its `answer` ends the doubt, unless somebody has acted on that doubt.
    async fn commit_answer(&self, call: &mut Call, answer: &Event) -> Result<(), CommitError> {
        while !self.compare_and_set(call, answer.clone(), &[], Vec::new()).await? {
            let mut answered = call.clone();
            answered.apply(answer.clone(), self.clock.now())?;
            let has_succeeded = answered.status() == Status::Success;
            match self.store.call(&call.id).await? {
                Some(stored) if ends_doubt(&answered, &stored) => {
                    call.life = stored.life;
                    continue;
                }
                Some(stored) if !has_succeeded => *call = stored,
                Some(stored) if stored.status() != Status::Success => {
                    // The stored call has gone another way, so only the audit log can tell of this success.
                    self.record(self.record_of(&answered)).await;
                    *call = answered;
                }
                _ => *call = answered,
            }
            break;
        }
        Ok(())
    }

    /// Ends a call that has not been stored: a read or a refusal. It goes to the store in a batch, unless the audit is
    /// strict or its session must remember it.
    pub(crate) async fn finish_unstored(&self, call: &mut Call, outcome: Outcome, started: Instant) {
        // It claims nothing and has no steps. Its digest stays, by which a `_repeat_of` may name it.
        call.claim = Claim { derived: std::mem::take(&mut call.claim.derived), ..Claim::default() };
        call.plan = None;
        let before = call.life.clone();
        let Some((entry, record)) = self.end_in_memory(call, outcome, started) else { return };
        let is_strict = self.current.catalog().settings.strict_audit;
        if !is_strict && entry.notes.is_empty() {
            return self.add_to_batch(call, entry, record).await;
        }
        let must_be_stored = is_strict || entry.notes.iter().any(|note| note.is_binding);
        let Err(error) = self.store.append(vec![entry], Vec::new()).await else { return self.monitor.signal(&record) };
        // A result that must be stored, and cannot be, is not shown.
        let answered = std::mem::replace(&mut call.life, before).into_outcome().filter(|_| !must_be_stored);
        let outcome = answered.unwrap_or_else(|| Failure::from(error).into());
        if let Some((entry, record)) = self.end_in_memory(call, outcome, started) {
            self.add_to_batch(call, entry, record).await;
        }
    }

    fn end_in_memory(&self, call: &mut Call, outcome: Outcome, started: Instant) -> Option<(Entry, AuditRecord)> {
        let moved = call.apply(finished(outcome, started), self.clock.now());
        let transition = moved.inspect_err(|illegal| tracing::error!("call {}: {illegal}", call.id)).ok()?;
        let (entry, record) = self.entry(call, transition);
        Some((entry, record?))
    }

    async fn add_to_batch(&self, call: &Call, entry: Entry, record: AuditRecord) {
        self.monitor.signal(&record);
        drop(record);
        let bare = (entry.call.len() > LARGE_CALL).then(|| json::compact(&call.without_content()));
        self.recorder.note(entry, bare).await;
    }

    /// Records something that is no move of a call. If that fails, the log shows a gap.
    pub(crate) async fn record(&self, record: AuditRecord) {
        if self.try_to_record(record).await.is_err() {
            self.recorder.count_lost(1);
        }
    }

    pub(crate) async fn try_to_record(&self, record: AuditRecord) -> Result<(), StoreError> {
        self.store.append(Vec::new(), vec![record]).await
    }

    /// Makes all of the charges of a call that is not stored; or none, and gives the one that does not fit.
    pub(crate) async fn charge(&self, charges: Vec<Charge>) -> Result<Option<Charge>, StoreError> {
        self.store.charge(charges).await
    }

    /// Has a waiting call looked at again at `time`.
    pub(crate) async fn look_again_at(&self, call_id: &str, time: Timestamp) -> Result<(), StoreError> {
        self.store.postpone(State::Waiting, vec![call_id.to_owned()], time).await
    }

    /// Puts an overdue call off until `again`, and says whether this process was the first to, and so must see to it.
    pub(crate) async fn take_turn(&self, call: &Head, now: Timestamp, again: Timestamp) -> Result<bool, StoreError> {
        self.store.take_turn(call.state, &call.id, now, again).await
    }

    fn record_of(&self, call: &Call) -> AuditRecord {
        AuditRecord::of(call, self.clock.now(), self.current.catalog().settings.audit_result)
    }

    fn retention(&self, call: &Call) -> Retention {
        let catalog = self.current.catalog();
        let verify = catalog.tool_of(call).and_then(|tool| tool.repeats.verify.as_ref());
        Retention {
            reads: catalog.settings.keep_reads,
            writes: catalog.settings.keep_writes,
            verify_after: verify.map(|verify| verify.delay),
        }
    }

    fn plan_entry(&self, plan: &Call, turns: &[usize]) -> PlanEntry {
        PlanEntry {
            call_id: plan.id.clone(),
            state: plan.state(),
            revision: plan.revision(),
            due_at: plan.due_at(self.retention(plan), self.clock.now()),
            change: json::compact(&plan.plan_change(turns)),
        }
    }

    /// What the store is given for a call that has just made this `transition`, and the record if that has one.
    fn entry(&self, call: &Call, transition: Transition) -> (Entry, Option<AuditRecord>) {
        let retention = self.retention(call);
        let mut record = transition.is_recorded.then(|| self.record_of(call));
        let now = record.as_ref().map_or_else(|| self.clock.now(), |record| record.at);
        // Anybody with a key can be refused, so a refusal must not fill the store with its request.
        let clipped = (call.is_refusal() && call.request_size() > LARGE_CALL).then(|| call.without_request());
        let mut entry = Entry::new(clipped.as_ref().unwrap_or(call), now, call.due_at(retention, now));
        entry.record = record.as_mut().map(AuditRecord::to_text);
        entry.claimed_until = call.claimed_until(retention, now);
        entry.retires_earlier = transition.retires_earlier;
        entry.charges =
            call.charges.iter().filter(|charge| transition.gives_back(charge)).map(Charge::refund).collect();
        if transition.is_recorded {
            entry.notes = notes::of_call(&self.current.catalog(), call, call.context.session.as_deref(), now);
        }
        if entry.call.len() > LARGE_CALL {
            self.has_grown.store(true, Ordering::Relaxed);
        }
        // A write that was sent and has failed claims nothing. The next under its key must still find it, for its id.
        let was_sent_under_key = call.write && call.effort.has_left && call.claim.key.is_some();
        if was_sent_under_key && entry.claimed_until.is_none() {
            entry.claim.holds_derived = false;
            entry.claimed_until = Some(Timestamp::UNIX_EPOCH);
        }
        (entry, record)
    }

    /// Tells those who watch of a move that is on disk.
    fn announce(&self, call: &Call, transition: Transition, record: Option<&AuditRecord>) {
        self.watches.tell(&call.id, Progress::of(call));
        if let Some(record) = record.filter(|_| transition.is_signalled) {
            self.monitor.signal(record);
        }
    }

    /// Makes the plan of a `step` that has just ended due, if it may have been parked for that step.
    /// The plan would find out by itself, but later.
    async fn wake_plan_of(&self, step: &Call, transition: Transition) {
        let Some((plan, _)) = step.step_of() else { return };
        let has_ended = transition.is_recorded && step.state() == State::Ended;
        let has_waited = step.hold().is_some() || step.job().is_some() || step.doubted_at().is_some();
        if has_ended && (has_waited || step.plan.is_some()) {
            _ = self.look_again_at(plan, self.clock.now()).await;
        }
    }
}

impl From<CommitError> for Failure {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Store(error) => error.into(),
            CommitError::Illegal(illegal) => {
                Self::new(Code::Internal, Message::Unrecorded { why: illegal.to_string() }, Advice::TellOperator)
            }
        }
    }
}

impl From<CommitError> for EngineError {
    fn from(error: CommitError) -> Self {
        Self::Unavailable(Message::StoreFailed { why: error.to_string() })
    }
}

/// Whether nothing has become of a call between two looks at it.
pub(crate) fn is_same_revision(one: &Call, other: &Call) -> bool {
    one.revision() == other.revision() && one.state() == other.state()
}

/// Whether what this process knows of the `answered` call replaces the doubt that is `stored`.
/// A failure does so only if nobody has sent the call again since.
fn ends_doubt(answered: &Call, stored: &Call) -> bool {
    let knows_more = stored.state() == State::InDoubt && answered.state() != State::InDoubt;
    let is_untouched = stored.revision() == answered.revision();
    knows_more && (is_untouched || answered.status() == Status::Success)
}

fn finished(outcome: Outcome, started: Instant) -> Event {
    Event::finish(Outcome { cost_ms: millis(started.elapsed()), ..outcome })
}
