//! The real engine and the real store's code on tokio's paused clock, with a link that does what a test says.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use jiff::Timestamp;
use reach_catalog::{Catalog, Definition, Receptor, ReceptorType};
use reach_core::*;
use reach_engine::{Courier, Engine, EngineError, Parcel, View, Viewer};
use serde_json::{Value, json};
use tokio::time::Instant;

/// One attempt, as it reaches the upstream.
#[derive(Debug, Clone)]
pub(crate) struct Sent {
    pub(crate) operation: String,
    pub(crate) call_id: String,
    pub(crate) arguments: Value,
}

pub(crate) type Script =
    Arc<dyn Fn(Sent) -> Pin<Box<dyn Future<Output = Result<Value, LinkError>> + Send>> + Send + Sync>;

pub(crate) fn script<F>(act: impl Fn(Sent) -> F + Send + Sync + 'static) -> Script
where
    F: Future<Output = Result<Value, LinkError>> + Send + 'static,
{
    Arc::new(move |sent| Box::pin(act(sent)))
}

pub(crate) fn broken(code: Code, delivery: Delivery) -> LinkError {
    LinkError {
        failure: Failure {
            retryable: code != Code::UpstreamRejected,
            ..Failure::new(code, Message::text("It broke."), Advice::Nothing)
        },
        delivery,
    }
}

/// An operation whose id begins with `get` is a read. One that begins with `job` is only taken, and is over once `get` finds its id.
struct Scripted(Script, String);

impl ReceptorType for Scripted {
    fn name(&self) -> &'static str {
        "scripted"
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let define = |id: &str| Definition {
            id: id.to_owned(),
            description: String::new(),
            reads: id.starts_with("get"),
            schema: Schema {
                root: json!({ "type": "object", "properties": { "ref": {}, "note": {}, "limit": {} } }),
                definitions: Arc::default(),
            },
            imported: true,
            renames: Vec::new(),
            returns: None,
            tags: Vec::new(),
            link: Box::new(Self(self.0.clone(), id.to_owned())),
        };
        receptor.operations.iter().flatten().map(|operation| define(operation.id)).collect()
    }
}

#[async_trait]
impl Link for Scripted {
    fn destination(&self) -> String {
        self.1.clone()
    }

    async fn ready(&self, _: &Principal, _: &Services) -> Result<(), Failure> {
        Ok(())
    }

    fn preview(&self, arguments: &Arguments, _: &Principal) -> Value {
        json!(arguments)
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, _: &Services) -> Result<Reply, LinkError> {
        let sent = Sent {
            operation: self.1.clone(),
            call_id: permit.call_id().to_owned(),
            arguments: json!(permit.arguments()),
        };
        let answer = tokio::time::timeout(bounds.allowed, self.0(sent)).await;
        answer
            .unwrap_or_else(|_| Err(broken(Code::Timeout, Delivery::MayHaveRun)))
            .map(|data| self.reply(data, self.answers_later()))
    }

    fn answers_later(&self) -> bool {
        self.1.starts_with("job")
    }

    async fn follow(
        &self,
        permit: &Permit,
        follow_up: FollowUp<'_>,
        _: Bounds,
        _: &Services,
    ) -> Result<Result<Reply, LinkError>, Failure> {
        let FollowUp::Poll(_) = follow_up else { return Err(broken(Code::Internal, Delivery::NeverSent).failure) };
        let asked =
            Sent { operation: "get".to_owned(), call_id: String::new(), arguments: json!({ "ref": permit.call_id() }) };
        let is_over = self.0(asked).await.map_err(|error| error.failure)?;
        Ok(Ok(self.reply(json!({}), is_over != true)))
    }
}

impl Scripted {
    fn reply(&self, data: Value, is_open: bool) -> Reply {
        let (every, expiry) = (Some(std::time::Duration::from_secs(2)), std::time::Duration::from_secs(60));
        // A script gives as `_page` what a link would have found out about further pages.
        let page = data.get("_page").map(|page| serde_json::from_value(page.clone()).unwrap());
        Reply { later: is_open.then_some(Later { handle: Value::Null, every, expiry }), page, ..data.into() }
    }
}

struct Carrier(Box<dyn Fn(Parcel) -> bool + Send + Sync>);

#[async_trait]
impl Courier for Carrier {
    async fn carry(&self, _: &reach_catalog::Settings, parcel: Parcel) -> Result<(), reach_engine::Undelivered> {
        self.0(parcel).then_some(()).ok_or_else(|| "it is down".to_owned().into())
    }
}

/// Begins at noon on the last day but one of a month.
struct PausedClock(Instant);

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        moment_at(self.0, Instant::now())
    }
}

/// What a clock that began at `origin` shows at `instant`.
pub(crate) fn moment_at(origin: Instant, instant: Instant) -> Timestamp {
    static NOON: LazyLock<Timestamp> = LazyLock::new(|| "2025-01-30T12:00:00Z".parse().unwrap());
    later(*NOON, instant - origin)
}

/// One gateway process.
#[derive(Clone)]
pub(crate) struct Node(pub(crate) Arc<Engine>);

impl Node {
    /// Nodes that share a store must have the same `origin` of time.
    pub(crate) fn start(config: &std::path::Path, store: Arc<dyn Store>, script: Script, origin: Instant) -> Self {
        let loaded = Catalog::load(config, &[&Scripted(script, String::new())], &Default::default());
        Self(Engine::start(
            loaded.catalog.unwrap_or_else(|| panic!("{:#?}", loaded.problems)),
            store,
            Arc::new(PausedClock(origin)),
        ))
    }

    /// A node with these further settings, and one receptor for each id and its keys.
    pub(crate) fn with(settings: &str, receptors: &[(&str, &str)], script: Script) -> Self {
        let folder = Self::folder(settings, receptors);
        Self::start(
            &folder.path().join("reach.yaml"),
            Arc::new(reach_store::Sqlite::in_memory().unwrap()),
            script,
            Instant::now(),
        )
    }

    pub(crate) fn folder(settings: &str, receptors: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let callers = "version: 1
agents: { agent: { roles: [worker], may: [name_users] }, other: { roles: [worker] }, chat: { roles: [worker], may: [relay_confirmation] } }
people: { lead: { roles: [operations] }, boss: { roles: [managers] } }
roles: { worker: { allow: ['*'], deny: ['*hidden'] }, operations: { approve: ['*'], admin: true }, managers: { approve: ['*'] } }\n";
        std::fs::write(folder.path().join("reach.yaml"), format!("{callers}{settings}")).unwrap();
        std::fs::create_dir(folder.path().join("receptors")).unwrap();
        for (id, keys) in receptors {
            std::fs::write(
                folder.path().join(format!("receptors/{id}.yaml")),
                format!("id: {id}\ntype: scripted\n{keys}"),
            )
            .unwrap();
        }
        folder
    }

    pub(crate) async fn submit(&self, caller: &str, request: Value) -> Value {
        let caller = self.0.catalog().caller(caller).unwrap().clone();
        match request.get("steps") {
            Some(_) => json!(
                self.0.plan(&caller, reach_server::plan_request(request.as_object().unwrap().clone()).unwrap()).await
            ),
            None => json!(self.0.call(&caller, serde_json::from_value(request).unwrap()).await),
        }
    }

    /// Makes it take up waiting calls, as a server does. `carry` gets each result for a callback, and says whether it was taken.
    pub(crate) fn attending(self, carry: impl Fn(Parcel) -> bool + Send + Sync + 'static) -> Self {
        self.0.become_worker(Arc::new(Carrier(Box::new(carry))), None);
        self
    }

    /// The call once it has ended, or after a minute.
    pub(crate) async fn ended(&self, call: &Value) -> Value {
        json!(
            self.0
                .get(Viewer::Operator, call["call_id"].as_str().unwrap(), std::time::Duration::MAX, &View::default())
                .await
                .unwrap()
        )
    }

    pub(crate) async fn call(&self, tool: &str, reference: impl Into<Value>) -> Value {
        self.submit("agent", json!({ "tool": tool, "arguments": { "ref": reference.into() } })).await
    }

    /// Makes a call in the background.
    pub(crate) fn begin(&self, tool: &'static str, reference: usize) -> tokio::task::JoinHandle<Value> {
        let node = self.clone();
        tokio::spawn(async move { node.call(tool, reference).await })
    }

    pub(crate) async fn say(&self, caller: &str, verdict: Verdict, call: &Value) -> Result<Value, EngineError> {
        self.answer(caller, reach_engine::Answer::new(verdict, Context::default()), call).await
    }

    pub(crate) async fn answer(
        &self,
        caller: &str,
        answer: reach_engine::Answer,
        call: &Value,
    ) -> Result<Value, EngineError> {
        Ok(json!(
            self.0.decide(self.0.catalog().caller(caller).unwrap(), call["call_id"].as_str().unwrap(), answer).await?
        ))
    }

    pub(crate) async fn get(&self, call: &Value) -> Value {
        json!(
            self.0
                .get(Viewer::Operator, call["call_id"].as_str().unwrap(), std::time::Duration::ZERO, &View::default())
                .await
                .unwrap()
        )
    }

    pub(crate) async fn audit(&self) -> Vec<Value> {
        let records = self
            .0
            .audit(self.0.catalog().caller("lead").unwrap(), AuditQuery { limit: u32::MAX, ..AuditQuery::default() })
            .await;
        records.unwrap().0.iter().map(|record| json!(record)).collect()
    }
}
