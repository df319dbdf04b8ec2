//! What a client can cost without a credential, or by being slow.

use std::io::{Read, Write};
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn head(route: &str, headers: &str) -> String {
    format!("{route} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{headers}\r\n")
}

fn connect(gateway: &Gateway) -> std::net::TcpStream {
    let stream = std::net::TcpStream::connect(&gateway.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// The status with which `request` is answered.
fn status_of(gateway: &Gateway, request: &str) -> u16 {
    let mut stream = connect(gateway);
    stream.write_all(request.as_bytes()).unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

#[test]
fn a_request_without_a_credential_is_refused_before_its_body_comes() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let routes = [
        ("/v1/calls", 401),
        ("/v1/plans", 401),
        ("/v1/handoffs", 401),
        ("/v1/calls/a/approve", 401),
        ("/mcp", 401),
        ("/a2a", 401),
        ("/v1/replies/a/b", 410),
        ("/connect/a", 404),
        ("/console/api/calls", 401),
        ("/console/api/session", 413),
        ("/metrics", 405),
    ];
    for (path, status) in routes {
        let request = head(&format!("POST {path}"), "Reach-Csrf: a\r\nContent-Length: 4000000\r\n");
        assert_eq!(status_of(&gateway, &request), status, "{path}");
    }
}

#[test]
fn a_client_that_sends_everything_first_still_gets_its_refusal() {
    let project = Project::new();
    let gateway = project.serve();
    let body = " ".repeat(16 << 20);
    let upload = head("POST /v1/calls", &format!("Content-Length: {}\r\n", body.len())) + &body;
    assert_eq!(status_of(&gateway, &upload), 401);
    assert_eq!(status_of(&gateway, &head("GET /healthz", &format!("Cookie: {}\r\n", "a".repeat(200_000)))), 431);
}

#[test]
fn strangers_make_room_for_callers_when_connections_or_descriptors_run_out() {
    for (settings, shell) in [("limits: { connections: 8 }\n", "true"), ("", "ulimit -n 96")] {
        let project = Project::with_receptor(SHOP).with_settings(settings);
        let gateway = project.serve_after(shell);
        let mut silent: Vec<_> = (0..if settings.is_empty() { 100 } else { 12 }).map(|_| connect(&gateway)).collect();
        assert_eq!(gist(&gateway.call("note", json!({}))), "success");
        assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
        gateway.await_log("`limits.connections`");
    }
}

/// The real server on the paused clock. Its one agent's key is `AGENT`.
struct Served {
    node: Node,
    address: std::net::SocketAddr,
    _keys: tempfile::TempDir,
}

impl Served {
    async fn start() -> Self {
        let folder = Node::folder("", &[("api", "operations: [{ id: pay }]")]);
        let config = folder.path().join("reach.yaml");
        let settings = std::fs::read_to_string(&config).unwrap();
        std::fs::write(&config, settings.replace("agent: {", "agent: { key: { file: key },")).unwrap();
        std::fs::write(folder.path().join("key"), AGENT).unwrap();
        let store = std::sync::Arc::new(reach_store::Sqlite::in_memory().unwrap());
        let node = Node::start(&config, store, script(async |_| Ok(json!({}))), Instant::now());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(reach_server::serve(listener, node.0.clone(), std::future::pending()));
        // The paused clock jumps to the next timer even while bytes are on their way, so one is always near.
        tokio::spawn(async {
            loop {
                sleep(SECOND / 200).await;
            }
        });
        Self { node, address, _keys: folder }
    }

    /// All that is answered to `request`, and the whole seconds after which the connection was closed.
    async fn exchange(&self, request: &str) -> (String, u64) {
        let began = Instant::now();
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        (answer, began.elapsed().as_secs())
    }
}

#[tokio::test(start_paused = true)]
async fn every_wait_for_a_client_ends_but_a_long_poll_goes_on() {
    let served = Served::start().await;
    let held = served.node.call("api__pay", 1).await;
    let key = format!("Authorization: Bearer {AGENT}\r\n");
    let table = [
        (String::new(), "", 30),
        ("GET /hea".to_owned(), "", 30),
        ("GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".to_owned(), "HTTP/1.1 200", 30),
        (head("POST /v1/calls", &format!("{key}Content-Length: 9\r\n")) + "{", "HTTP/1.1 408", 30),
        (head(&format!("GET {}", Gateway::path_of(&held, "?wait=50s")), &key), "HTTP/1.1 200", 50),
    ];
    let ended = futures_util::future::join_all(table.iter().map(|(request, ..)| served.exchange(request))).await;
    for ((request, start, seconds), (answer, waited)) in table.iter().zip(ended) {
        assert_eq!((answer.get(..12).unwrap_or_default(), waited), (*start, *seconds), "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn guesses_are_slowed_and_a_valid_key_is_not() {
    let served = Served::start().await;
    let with_key = |key: &str| head("GET /v1/tools", &format!("Authorization: Bearer {key}\r\n"));
    let guess = with_key("guess");
    let sign_in = head("POST /console/api/session", "Reach-Csrf: a\r\nContent-Length: 11\r\n") + r#"{"key":"a"}"#;
    for wrong in [guess, sign_in] {
        sleep(5 * SECOND).await;
        assert_eq!(served.exchange(&wrong).await.1, 0);
        let guesses = futures_util::future::join_all((0..50).map(|_| served.exchange(&wrong)));
        let valid = async {
            sleep(SECOND / 2).await;
            served.exchange(&with_key(AGENT)).await
        };
        let (guesses, (answer, waited)) = tokio::join!(guesses, valid);
        assert!(guesses.iter().all(|(answer, _)| answer.starts_with("HTTP/1.1 401")));
        assert_eq!(guesses.iter().map(|(_, waited)| *waited).max(), Some(2));
        assert_eq!((&answer[..12], waited), ("HTTP/1.1 200", 0));
    }
}
