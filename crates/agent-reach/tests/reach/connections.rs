//! Plain HTTP and HTTPS have a client each, which must behave alike.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use flate2::write::GzEncoder;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn with_each_client(check: impl Fn(&Gateway, &Upstream)) {
    let project = Project::with_receptor(SHOP).with_settings("limits: { reply: 1 MiB }\n").sending_every_call();
    check(&project.serve(), &project.upstream);
    let (upstream, certificate) = Upstream::start_tls();
    project.edit("receptors/api.yaml", &project.upstream.url, &upstream.url);
    project.write("trusted.pem", certificate);
    check(&project.with_env("SSL_CERT_FILE", "trusted.pem").serve(), &upstream);
}

#[test]
fn a_reply_is_read_however_it_is_framed_and_a_broken_one_leaves_a_doubt() {
    let whole = [
        "HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n3;a=b\r\n[1,\r\n2\r\n2]\r\n0\r\nsum: 3\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nlink: </a>\r\n\r\nHTTP/1.0 200 OK\r\ncontent-length: 5\r\n\r\n[1,2]",
        "HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: Chunked\r\n\r\n5;signature=0123456789abcdef\r\n[1,2]\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nconnection: a, close\r\ncontent-length: 5, 5\r\n\r\n[1,2]",
        "HTTP/1.1 200\nConnection: Close\nContent-Length: 5\n\n[1,2]",
    ];
    let broken = [
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\n[1,2]\r\n",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nfive\r\n[1,2]\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-length: 5\r\ncontent-length: 4\r\n\r\n[1,2]",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\n[1,2]\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\n[1,2]\r\n\r\n\r\n",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nffffffffffffffff\r\n[1,2]",
        "HTTP/1.0 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\n[1,2]\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-length: +5\r\n\r\n[1,2]",
        "HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n[1,2]",
        "HTTP/1.1 100 Continue\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-le",
        format!("HTTP/1.1 200 OK\r\nlong: {}\r\ncontent-length: 0\r\n\r\n", "x".repeat(2 << 20)).leak(),
    ];
    with_each_client(|gateway, upstream| {
        for reply in whole {
            for answer in [Answer::Raw(reply), Answer::Trickle(reply)] {
                upstream.answer(answer);
                assert_eq!(gateway.call("note", json!({}))["data"], json!([1, 2]), "{reply}");
            }
        }
        for reply in broken {
            upstream.answer(Answer::Raw(reply));
            assert_eq!(gateway.call("note", json!({}))["status"], "unknown", "{reply:.80}");
        }
        assert_eq!(upstream.take().len(), 2 * whole.len() + broken.len());
    });
}

#[test]
fn a_reply_may_end_with_its_connection() {
    let project = Project::with_receptor(SHOP);
    project.upstream.answer(Answer::Raw("HTTP/1.0 200 OK\r\n\r\n[1,2]"));
    assert_eq!(project.serve().call("note", json!({}))["data"], json!([1, 2]));
}

#[test]
fn a_redirect_is_followed_without_waiting_for_its_body() {
    with_each_client(|gateway, upstream| {
        upstream.script(|seen| match seen.target.as_str() {
            "/last" => Answer::json(200, json!([1, 2])),
            "/next" => Answer::Trickle("HTTP/1.1 302 Found\r\nlocation: /last\r\n\r\n"),
            _ => Answer::Trickle("HTTP/1.1 303 See Other\r\nlocation: /next\r\n\r\n"),
        });
        assert_eq!(gateway.call("note", json!({}))["data"], json!([1, 2]));
    });
}

#[test]
fn a_number_is_spelt_alike_in_an_answer_and_in_its_replay() {
    let project = Project::with_receptor(SHOP);
    project.upstream.answer(Answer::typed(200, "application/json", "[1.0E10,2.50,true]"));
    let gateway = project.serve();
    let write = || {
        let request = gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT);
        request.json(&json!({ "tool": "api__note", "arguments": {} })).send().unwrap().text().unwrap()
    };
    [write(), write()].into_iter().for_each(|answer| assert_says(answer, "[1.0e+10,2.50,true]"));
}

#[test]
fn the_codings_that_are_offered_are_undone() {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"[1,2]").unwrap();
    // One block that is stored as it is, and an empty last one.
    let codings = [("gzip", gzip.finish().unwrap()), ("br", b"\x0b\x02\x80[1,2]\x03".to_vec())];
    with_each_client(|gateway, upstream| {
        for (coding, body) in &codings {
            upstream.answer(Answer::typed(200, "application/json", body.clone()).with("content-encoding", coding));
            assert_eq!(gateway.call("get", json!({ "id": "1" }))["data"], json!([1, 2]), "{coding}");
            let headers = upstream.take_one().headers;
            assert!(headers["accept-encoding"].contains(coding) && headers["user-agent"].starts_with("agent-reach/"));
            assert!(upstream.url.ends_with(&headers["host"]));
        }
    });
}

#[test]
fn requests_and_replies_of_any_size_up_to_the_limit_arrive_whole() {
    with_each_client(|gateway, upstream| {
        upstream.script(|seen| Answer::typed(200, "application/json", seen.body.clone()));
        for size in [0, 16_373, 16_374, 60_000] {
            let note = json!({ "text": "x".repeat(size) });
            assert_eq!(gateway.call("note", note.clone())["data"], note, "{size}");
        }
        for (size, outcome) in [(1 << 20, "success"), ((1 << 20) + 1, "TOO_LARGE")] {
            upstream.answer(Answer::typed(200, "text/plain", "x".repeat(size)));
            assert_eq!(gist(&gateway.call("get", json!({ "id": "1" }))), outcome);
        }
    });
}

#[test]
fn a_connection_is_used_again_unless_its_last_reply_left_it_unclear() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { reply: 1 KiB }\n").sending_every_call();
    let gateway = project.serve();
    let forged = "HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\n\"forged\"";
    let cases = [
        (Answer::json(200, json!(1)), true),
        (Answer::json(404, json!(1)), true),
        (Answer::json(200, json!(1)).with("connection", "close"), false),
        (Answer::typed(200, "text/plain", "x".repeat(100_000)), false),
        (Answer::typed(204, "text/plain", forged), false),
    ];
    for (number, (answer, is_kept)) in cases.into_iter().enumerate() {
        project.upstream.answer(answer);
        gateway.call("note", json!({}));
        project.upstream.answer(Answer::json(200, json!("own")));
        assert_eq!(gateway.call("note", json!({}))["data"], "own");
        let seen = project.upstream.take();
        assert_eq!(seen[0].connection == seen[1].connection, is_kept, "case {number}");
    }
}

#[test]
fn a_write_avoids_a_connection_that_the_upstream_has_closed_and_an_idle_one_is_closed_in_time() {
    let (project, listener) = (Project::with_receptor(SHOP), TcpListener::bind("127.0.0.1:0").unwrap());
    project.edit("receptors/api.yaml", &project.upstream.url, &format!("http://{}", listener.local_addr().unwrap()));
    let gateway = project.serve();
    let _opened_at_start = listener.accept().unwrap();
    let write = |text: &str| {
        thread::scope(|scope| {
            let answering = scope.spawn(|| {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                stream.read_until(b'}', &mut Vec::new()).unwrap();
                stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
                stream
            });
            assert_eq!(gist(&gateway.call("note", json!({ "text": text }))), "success");
            answering.join().unwrap()
        })
    };
    drop(write("first"));
    assert_eq!(write("second").read(&mut [0]).unwrap(), 0);
}
