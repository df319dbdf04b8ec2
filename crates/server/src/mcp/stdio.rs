//! MCP over stdio: one message per line, and nothing else on stdout.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use reach_catalog::{CallerKind, Limits};
use reach_core::names;
use reach_core::text::bytes;
use reach_engine::Engine;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdin};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::Handler;
use super::message::{McpError, Request, id_of, response};
use crate::context::Envelope;
use crate::input;
use crate::problem::Problem;

/// Past this many open requests, no more are read until one is answered.
const MAX_OPEN: usize = 256;

/// How much more of a line that is too long is read, in order to find the id under which to refuse it.
const OVERRUN: usize = 64 << 20;

/// How long a `get_call` that only waits may outlast stdin.
const POLL_GRACE: Duration = Duration::from_secs(2);

/// All that is read of a message that is too large or too deep.
#[derive(Deserialize)]
struct Unread {
    #[serde(deserialize_with = "reach_core::json::exact")]
    id: Value,
}

/// Answers as the agent called `agent`, within `scene`, until stdin closes and the open requests are answered.
pub async fn serve_stdio(engine: Arc<Engine>, agent: String, scene: Option<String>) -> io::Result<()> {
    engine.become_worker(Arc::new(crate::courier::Webhooks), Some(agent.clone()));
    let limits = || engine.catalog().settings.limits;
    let answer = |message: Value, notices| {
        // A reload may have changed the agent's roles, or removed it.
        let caller = engine.catalog().caller(&agent).filter(|caller| caller.kind == CallerKind::Agent).cloned();
        let engine = engine.clone();
        let envelope = Envelope::of_scene(scene.clone());
        let id = id_of(&message);
        async move {
            let answer = match (Request::read(message, None).transpose()?, caller) {
                (Ok(request), Some(caller)) => {
                    Handler { engine: &engine, caller: &caller, envelope, notices: Some(notices) }.answer(request).await
                }
                (Ok(_), None) => Err(McpError::internal("This agent is no longer in the project's settings.")),
                (Err(error), _) => Err(error),
            };
            Some(json!(response(id, answer)))
        }
    };
    exchange_lines(limits, input::too_large, answer).await
}

/// Hands each message to `forward`, which passes on notifications, and gives the answer if there is one, or says why it could not.
pub async fn relay_stdio<F>(forward: impl Fn(Value, mpsc::Sender<Value>) -> F) -> io::Result<()>
where
    F: Future<Output = Result<Option<Value>, String>> + Send + 'static,
{
    // The gateway at the other end applies its own limits.
    let limits = || Limits { request: 256 << 20, depth: usize::MAX, ..Limits::default() };
    let answer = |message: Value, notices| {
        let id = id_of(&message);
        let forwarded = forward(message, notices);
        async move {
            match forwarded.await {
                // A gateway that could not read the request does not know its id, but the client is waiting on it.
                Ok(answer) => answer.map(|mut answer| {
                    if let Some(unknown) = answer.get_mut("id") {
                        *unknown = id;
                    }
                    answer
                }),
                Err(_) if id.is_null() => None,
                Err(why) => Some(json!(response(id, Err(McpError::internal(why))))),
            }
        }
    };
    let too_large = |limits: Limits| {
        let detail = format!("The request is larger than {}, the most that is passed on.", bytes(limits.request));
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    exchange_lines(limits, too_large, answer).await
}

async fn exchange_lines<F>(
    limits: impl Fn() -> Limits,
    too_large: fn(Limits) -> Problem,
    answer: impl Fn(Value, mpsc::Sender<Value>) -> F,
) -> io::Result<()>
where
    F: Future<Output = Option<Value>> + Send + 'static,
{
    let (answers, outbox) = mpsc::channel(MAX_OPEN);
    let read = async move {
        let mut stdin = BufReader::new(tokio::io::stdin());
        let mut tasks = JoinSet::new();
        let mut open = HashMap::<String, AbortHandle>::new();
        let mut polls = Vec::<AbortHandle>::new();
        while let Some(line) = read_line(&mut stdin, limits().request.saturating_add(OVERRUN)).await? {
            let limits = limits();
            let message = match line {
                _ if line.len() > limits.request => Err(too_large(limits)),
                _ if line.trim_ascii().is_empty() => continue,
                _ => input::json(&line, limits),
            };
            while tasks.try_join_next().is_some() {}
            if tasks.len() >= MAX_OPEN {
                tasks.join_next().await;
            }
            open.retain(|_, task| !task.is_finished());
            polls.retain(|task| !task.is_finished());
            match message {
                Ok(message) => {
                    // A read is cancelled. Of a write only the answer is dropped: it runs to its end and is recorded.
                    if message["method"] == "notifications/cancelled"
                        && let Some(task) = open.remove(&message["params"]["requestId"].to_string())
                    {
                        task.abort();
                    }
                    let is_poll = message["params"]["name"] == names::GET_CALL;
                    let id = id_of(&message).to_string();
                    let answer = answer(message, answers.clone());
                    let answers = answers.clone();
                    let task = tasks.spawn(async move { answers.send(answer.await?).await.ok() });
                    if is_poll {
                        polls.push(task.clone());
                    }
                    open.insert(id, task);
                }
                Err(problem) => {
                    let id = serde_json::from_slice(&line).map(|Unread { id }| id).unwrap_or_default();
                    _ = answers.send(json!(response(id, Err(McpError::unreadable(problem))))).await;
                }
            }
        }
        _ = tokio::time::timeout(POLL_GRACE, async { while tasks.join_next().await.is_some() {} }).await;
        polls.iter().for_each(AbortHandle::abort);
        while tasks.join_next().await.is_some() {}
        Ok(())
    };
    tokio::try_join!(read, write_lines(outbox)).map(drop)
}

/// The next line, or just over `limit` bytes of it if it is longer.
async fn read_line(stdin: &mut BufReader<Stdin>, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let portion = limit as u64 + 1;
    stdin.take(portion).read_until(b'\n', &mut line).await?;
    if line.pop_if(|last| *last == b'\n').is_some() {
        return Ok(Some(line));
    }
    let mut rest = Vec::new();
    while stdin.take(portion).read_until(b'\n', &mut rest).await? > 0 && !rest.ends_with(b"\n") {
        rest.clear();
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}

async fn write_lines(mut outbox: mpsc::Receiver<Value>) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(answer) = outbox.recv().await {
        stdout.write_all(format!("{answer}\n").as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
