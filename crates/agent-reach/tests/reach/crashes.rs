//! Real kills, a real full disk, a real lock, and upstreams and clients that misbehave on real sockets.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn note(text: impl Into<Value>) -> Value {
    json!({ "tool": "api__note", "arguments": { "text": text.into() } })
}

#[test]
fn no_write_is_sent_twice_or_unrecorded_across_twenty_kills() {
    let (project, (arrived, arrivals)) = (Project::with_receptor(SHOP), sync_channel(1));
    project.upstream.script(move |_| {
        _ = arrived.try_send(());
        Answer::json(201, json!({}))
    });
    let (mut chance, told) = (fastrand::Rng::with_seed(7), Mutex::new(HashMap::new()));
    // Each client stays with its write until it has an answer, as an agent does.
    let mut next: [usize; 4] = std::array::from_fn(|client| client * 1_000_000);
    for _ in 0..20 {
        let gateway = project.serve();
        let (url, client) =
            (format!("http://{}/v1/calls", gateway.address), gateway.request(Method::GET, "/").build_split().0);
        std::thread::scope(|scope| {
            for number in &mut next {
                scope.spawn(|| {
                    while let Ok(result) = client
                        .post(&url)
                        .bearer_auth(AGENT)
                        .json(&note(*number))
                        .send()
                        .and_then(|answer| answer.json::<Value>())
                    {
                        told.lock().unwrap().insert(*number, gist(&result));
                        *number += 1;
                    }
                });
            }
            (0..chance.usize(2..12)).for_each(|_| arrivals.recv_timeout(PATIENCE).unwrap());
            drop(gateway);
        });
    }
    let mut sent: Vec<usize> =
        project.upstream.take().iter().map(|seen| seen.json()["text"].as_u64().unwrap() as usize).collect();
    sent.sort_unstable();
    assert!(sent.windows(2).all(|pair| pair[0] != pair[1]));
    let (audit, told) = (project.audit(), told.into_inner().unwrap());
    assert!(sent.iter().all(|number| {
        audit.iter().any(|record| record["event"] == "intent" && record["arguments"]["text"] == *number)
    }));
    assert!(
        told.iter().all(|(number, gist)| {
            gist == "OUTCOME_UNKNOWN" || (["success", "ALREADY_DONE"].contains(&gist.as_str()) && sent.contains(number))
        }),
        "{told:?}"
    );
    assert!(told.values().any(|gist| gist == "OUTCOME_UNKNOWN") && told.values().any(|gist| gist == "success"));
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn plans_jobs_and_callbacks_come_to_their_ends_across_ten_kills() {
    let (receiver, job) = (
        Upstream::start(),
        "  - { id: job, method: POST, path: /jobs, level: execute, job: { every: 50ms }, parameters: { properties: { text: {} } } }",
    );
    let project = Project::with_receptor(&format!("timeout: 2s{SHOP}{job}"))
        .with_settings(&format!("callbacks: [{{ url: {}, secret: {{ env: AGENT_KEY }} }}]\n", receiver.url));
    let arrivals = project.upstream.watch(|seen| match seen.target.as_str() {
        "/jobs" => Answer::json(202, json!({})).with("location", "/jobs/1"),
        _ => Answer::json(200, json!({})),
    });
    receiver.answer(Answer::json(503, json!({})));
    let (mut chance, mut plans) = (fastrand::Rng::with_seed(7), HashMap::new());
    for round in 0..10 {
        let gateway = project.serve();
        arrivals.try_iter().for_each(drop);
        for name in (0..2).map(|number| format!("{round}.{number}")) {
            let step = |id: &str, tool: &str, after: &[&str]| json!({ "id": id, "tool": tool, "arguments": { "text": format!("{name}{id}") }, "after": after });
            let steps = [step("a", "api__note", &[]), step("b", "api__job", &["a"]), step("c", "api__note", &["b"])];
            let plan = gateway
                .post(
                    AGENT,
                    "/v1/plans",
                    &json!({ "steps": steps, "background": true, "context": { "callback": receiver.url } }),
                )
                .1;
            plans.insert(plan["call_id"].as_str().unwrap().to_owned(), name);
        }
        (0..chance.usize(1..3)).for_each(|_| _ = arrivals.recv_timeout(PATIENCE).unwrap());
    }

    let (posts, gateway, started) = (receiver.watch(|_| Answer::json(200, json!({}))), project.serve(), Instant::now());
    let (mut sent, mut ends) = (Vec::new(), HashMap::new());
    while ends.len() < plans.len() {
        assert!(started.elapsed() < 2 * PATIENCE, "only these have ended: {ends:?}");
        if let Ok(post) = posts.recv_timeout(Duration::from_millis(200)) {
            let plan = post.json()["data"].take();
            ends.insert(plans[plan["call_id"].as_str().unwrap()].clone(), plan["data"]["writes"].clone());
            continue;
        }
        // A person settles each doubt by what the upstream has received.
        sent.extend(
            project.upstream.take().iter().filter(|seen| seen.method == "POST").map(|seen| seen.json()["text"].take()),
        );
        for (id, name) in &plans {
            let steps = gateway.get(AGENT, &format!("/v1/calls/{id}")).1["data"]["steps"].take();
            for (step, call) in steps.as_object().unwrap().iter().filter(|(_, call)| call["status"] == "unknown") {
                let took_effect = sent.contains(&json!(format!("{name}{step}")));
                gateway.post(PERSON, &Gateway::path_of(call, "/settle"), &json!({ "took_effect": took_effect }));
            }
        }
    }
    sent.extend(
        project.upstream.take().iter().filter(|seen| seen.method == "POST").map(|seen| seen.json()["text"].take()),
    );
    let said = ends.iter().flat_map(|(name, writes)| {
        writes.as_array().unwrap().iter().map(move |step| json!(format!("{name}{}", step.as_str().unwrap())))
    });
    let [said, sent] =
        [said.collect(), sent].map(|mut texts: Vec<Value>| (texts.sort_by_key(Value::to_string), texts).1);
    assert_eq!(said, sent);
    assert!(ends.values().any(|writes| *writes == json!(["a", "b", "c"])));
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn on_a_full_disk_writes_are_refused_reads_go_on_and_nothing_is_forgotten() {
    let project = Project::with_receptor(SHOP);
    // Past the limit on a file's size, the system refuses a write as it does on a full disk.
    let gateway = project.serve_after("trap '' XFSZ; ulimit -f 600");
    let results: Vec<String> = (0..60).map(|number| gist(&gateway.submit(AGENT, note(number)))).collect();
    assert_eq!((&*results[0], &*results[59]), ("success", "STORE_UNAVAILABLE"));
    let succeeded = results.iter().filter(|gist| *gist == "success").count();
    assert_eq!(project.upstream.take().len(), succeeded);
    assert_eq!(gist(&gateway.call("get", json!({ "id": "1" }))), "success");
    drop(gateway);

    let gateway = project.serve();
    project.upstream.take();
    (0..60).for_each(|number| _ = gateway.submit(AGENT, note(number)));
    assert_eq!(project.upstream.take().len(), 60 - succeeded);
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_locked_store_refuses_new_writes_and_takes_a_finished_ones_outcome_later() {
    let project = Project::with_receptor(SHOP);
    let meeting = project.upstream.meet();
    let gateway = project.serve();
    let lock = rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap();
    let first = std::thread::scope(|scope| {
        let running = scope.spawn(|| gateway.submit(AGENT, note(1)));
        meeting.wait();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        project.upstream.answer(Answer::json(200, json!({})));
        meeting.wait();
        assert_eq!(gist(&gateway.call("get", json!({ "id": "1" }))), "success");
        assert_has(&gateway.submit(AGENT, note(2))["error"], json!({ "code": "STORE_UNAVAILABLE", "retryable": true }));
        running.join().unwrap()
    });
    assert_eq!(gist(&first), "success");
    lock.execute_batch("ROLLBACK").unwrap();
    gateway.stop();
    assert_has(
        &project.serve().submit(AGENT, note(1)),
        json!({ "error": { "code": "ALREADY_DONE" }, "data": first["data"] }),
    );
    assert_eq!(project.upstream.take().len(), 2);
}

#[test]
fn a_client_that_hangs_up_does_not_abandon_its_write() {
    let project = Project::with_receptor(SHOP);
    let (meeting, gateway, body) = (project.upstream.meet(), project.serve(), note(1).to_string());
    let mut client = TcpStream::connect(&gateway.address).unwrap();
    write!(client, "POST /v1/calls HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {AGENT}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    meeting.wait();
    drop(client);
    meeting.wait();
    assert_has(&gateway.submit(AGENT, note(1)), json!({ "status": "success", "replayed": true }));
}

#[test]
fn an_upstream_that_drips_bytes_cannot_outlast_the_time_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::with_receptor(&format!("timeout: 300ms\nretry: false{SHOP}"));
    project.edit("receptors/api.yaml", &project.upstream.url, &format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
            _ = stream.read(&mut [0; 4096]);
            _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\n");
            while stream.write_all(b" ").is_ok() && !matches!(stream.read(&mut [0; 4096]), Ok(0)) {}
        }
    });
    let gateway = project.serve();
    assert_eq!(gist(&gateway.call("get", json!({ "id": "1" }))), "TIMEOUT");
    assert_says(&gateway.submit(AGENT, note(1))["error"]["message"], "did not answer within 300 ms");
}

#[test]
fn a_reply_that_decompresses_past_the_limit_is_refused_and_not_retried() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { reply: 1 MiB }\n");
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&vec![b' '; 8 << 20]).unwrap();
    project
        .upstream
        .answer(Answer::typed(200, "application/json", packer.finish().unwrap()).with("content-encoding", "gzip"));
    let gateway = project.serve();
    assert_eq!(
        [gateway.call("get", json!({ "id": "1" })), gateway.submit(AGENT, note(1))].each_ref().map(gist),
        ["TOO_LARGE", "OUTCOME_UNKNOWN"]
    );
    assert_eq!(project.upstream.take().len(), 2);
}

#[test]
fn retry_after_is_read_as_seconds_or_as_a_date() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    for written in ["120", "Mon, 03 Mar 2025 09:02:00 GMT"] {
        project.upstream.answer(
            Answer::json(429, json!({})).with("retry-after", written).with("date", "Mon, 03 Mar 2025 09:00:00 GMT"),
        );
        assert_has(
            &gateway.call("get", json!({ "id": "1" }))["error"],
            json!({ "retryable": true, "retry_after_ms": 120_000 }),
        );
        project.upstream.take_one();
    }
}

#[test]
fn neither_a_silent_upstream_nor_a_stalled_client_keeps_the_gateway_from_stopping() {
    let project = Project::with_receptor(&format!("timeout: 1h{SHOP}")).with_settings("stop_timeout: 200ms\n");
    let (meeting, gateway) = (project.upstream.meet(), project.serve());
    let mut stalled = TcpStream::connect(&gateway.address).unwrap();
    stalled.write_all(b"POST /v1/calls HTTP/1.1\r\n").unwrap();
    let request = gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT).json(&note(1));
    let call = std::thread::spawn(|| Gateway::send(request).1);
    meeting.wait();
    gateway.stop();
    assert_eq!([gist(&call.join().unwrap()), gist(&project.audit()[1])], ["OUTCOME_UNKNOWN"; 2]);
}
