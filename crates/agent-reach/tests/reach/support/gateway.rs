use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::AGENT;

/// A running `reach serve`, which is killed when this is dropped.
pub(crate) struct Gateway {
    process: Child,
    pub(crate) address: String,
    client: Client,
}

impl Gateway {
    pub(super) fn start(mut command: Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("reach serve ended at once");
        let address = serde_json::from_str::<Value>(&ready.unwrap()).unwrap()["listen"].as_str().unwrap().to_owned();
        Self { process, address, client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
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

    /// The path of the call that gave `result`, with `rest` after it.
    pub(crate) fn path_of(result: &Value, rest: &str) -> String {
        format!("/v1/calls/{}{rest}", result["call_id"].as_str().unwrap())
    }

    /// Stops it as a service manager would, and waits for it.
    pub(crate) fn stop(mut self) {
        Command::new("sh").args(["-c", &format!("kill {}", self.process.id())]).status().unwrap();
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
