use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::AGENT;

/// A running `reach serve`, which is killed when this is dropped.
pub(crate) struct Gateway {
    process: Child,
    pub(crate) address: String,
    client: Client,
    log: Arc<(Mutex<String>, Condvar)>,
}

/// Only a test that fails waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

impl Gateway {
    pub(super) fn start(mut command: Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (log, stderr) = (Arc::new((Mutex::new(String::new()), Condvar::new())), process.stderr.take().unwrap());
        let shared = log.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                eprintln!("{line}");
                *shared.0.lock().unwrap() += &(line + "\n");
                shared.1.notify_all();
            }
        });
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("reach serve ended at once");
        let address = serde_json::from_str::<Value>(&ready.unwrap()).unwrap()["listen"].as_str().unwrap().to_owned();
        Self { process, address, log, client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    /// The status and the JSON of the answer.
    pub(crate) fn send(request: RequestBuilder) -> (u16, Value) {
        let response = request.send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    pub(crate) fn get(&self, key: &str, path: &str) -> (u16, Value) {
        Self::send(self.request(Method::GET, path).bearer_auth(key))
    }

    pub(crate) fn post(&self, key: &str, path: &str, body: &Value) -> (u16, Value) {
        Self::send(self.request(Method::POST, path).bearer_auth(key).json(body))
    }

    #[track_caller]
    pub(crate) fn submit(&self, key: &str, request: Value) -> Value {
        let (status, result) = self.post(key, "/v1/calls", &request);
        assert_eq!(status, 200, "{result}");
        result
    }

    /// Calls an operation of the receptor `api` as the agent.
    #[track_caller]
    pub(crate) fn call(&self, operation: &str, arguments: Value) -> Value {
        self.submit(AGENT, json!({ "tool": format!("api__{operation}"), "arguments": arguments }))
    }

    /// Searches as the agent.
    #[track_caller]
    pub(crate) fn search(&self, query: &str) -> Value {
        self.search_with(AGENT, json!({ "query": query }))
    }

    #[track_caller]
    pub(crate) fn search_with(&self, key: &str, request: Value) -> Value {
        let (status, found) = self.post(key, "/v1/search", &request);
        assert_eq!(status, 200, "{found}");
        found
    }

    /// The response to one MCP request by the agent.
    pub(crate) fn mcp(&self, method: &str, params: Value) -> Value {
        self.post(AGENT, "/mcp", &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).1
    }

    /// The path of the call that gave `result`, with `rest` after it.
    pub(crate) fn path_of(result: &Value, rest: &str) -> String {
        format!("/v1/calls/{}{rest}", result["call_id"].as_str().unwrap())
    }

    /// The agent's call that gave `result`, once it is no longer pending.
    #[track_caller]
    pub(crate) fn ended(&self, result: &Value) -> Value {
        let (path, started) = (Self::path_of(result, "?wait=5s"), std::time::Instant::now());
        loop {
            let result = self.get(AGENT, &path).1;
            if result["status"] != "pending" {
                return result;
            }
            assert!(started.elapsed() < PATIENCE, "it does not end: {result}");
        }
    }

    /// Approves or rejects the call that gave `held`.
    pub(crate) fn decide(&self, key: &str, held: &Value, verdict: &str) -> (u16, Value) {
        self.post(key, &Self::path_of(held, &format!("/{verdict}")), &json!({}))
    }

    /// Approves it with these further keys.
    pub(crate) fn approve_with(&self, key: &str, held: &Value, body: Value) -> (u16, Value) {
        self.post(key, &Self::path_of(held, "/approve"), &body)
    }

    /// The inbox of the person who signs in to the console with `key`. `rest` is a query, or leads to one call.
    pub(crate) fn inbox(&self, key: &str, rest: &str) -> Value {
        self.console(key, "en", &format!("inbox{rest}")).1
    }

    /// What the console reads at `path` for the person with `key`, on a page in the language of `locale`.
    pub(crate) fn console(&self, key: &str, locale: &str, path: &str) -> (u16, Value) {
        let sign_in = self.request(Method::POST, "/console/api/session").header("reach-csrf", "");
        let signed_in = sign_in.json(&json!({ "key": key })).send().unwrap();
        let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
        let read = self.request(Method::GET, &format!("/console/api/{path}"));
        Self::send(read.header("cookie", cookie).header("reach-locale", locale))
    }

    /// Waits until `phrase` is logged, and gives what has been logged since the last time.
    #[track_caller]
    pub(crate) fn await_log(&self, phrase: &str) -> String {
        let (mut log, waited) =
            self.log.1.wait_timeout_while(self.log.0.lock().unwrap(), PATIENCE, |log| !log.contains(phrase)).unwrap();
        assert!(!waited.timed_out(), "{phrase:?} was not logged");
        std::mem::take(&mut log)
    }

    pub(crate) fn has_logged(&self, phrase: &str) -> bool {
        self.log.0.lock().unwrap().contains(phrase)
    }

    /// How many bytes it has handed to the system so far.
    pub(crate) fn bytes_written(&self) -> u64 {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", self.process.id())).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
    }

    pub(crate) fn terminate(&self) {
        Command::new("sh").args(["-c", &format!("kill {}", self.process.id())]).status().unwrap();
    }

    pub(crate) fn exit_code(mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }

    /// Stops it as a service manager would, and waits for it.
    pub(crate) fn stop(self) {
        self.terminate();
        assert_eq!(self.exit_code(), Some(0));
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
