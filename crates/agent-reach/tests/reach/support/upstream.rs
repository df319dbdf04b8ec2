use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use serde_json::Value;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

/// One request as it arrived.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    pub(crate) method: String,
    pub(crate) target: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
    /// Which connection it came on.
    pub(crate) connection: usize,
}

impl Seen {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

#[derive(Clone)]
pub(crate) enum Answer {
    Reply(u16, Vec<(String, String)>, Vec<u8>),
    /// These bytes, and then the connection is closed.
    Raw(&'static str),
    /// These bytes one by one, and then nothing until the gateway hangs up.
    Trickle(&'static str),
    /// Nothing, until the gateway hangs up.
    Silence,
}

impl Answer {
    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self::typed(status, "application/json", body.to_string())
    }

    pub(crate) fn typed(status: u16, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::Reply(status, Vec::new(), body.into()).with("content-type", media_type)
    }

    pub(crate) fn redirect(status: u16, location: &str) -> Self {
        Self::Reply(status, Vec::new(), Vec::new()).with("location", location)
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        if let Self::Reply(_, headers, _) = &mut self {
            headers.push((name.to_owned(), value.to_owned()));
        }
        self
    }
}

type Script = Arc<dyn Fn(&Seen) -> Answer + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    script: Arc<Mutex<Script>>,
}

impl Upstream {
    pub(crate) fn start() -> Self {
        Self::listen(None)
    }

    /// An HTTPS upstream, and its self-signed certificate.
    pub(crate) fn start_tls() -> (Self, String) {
        Self::start_verifying(WebPkiClientVerifier::no_client_auth())
    }

    fn start_verifying(verifier: Arc<dyn ClientCertVerifier>) -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![made.cert.der().clone()], key);
        (Self::listen(Some(Arc::new(config.unwrap()))), made.cert.pem())
    }

    /// An HTTPS upstream that serves only clients with the self-signed certificate `client`, and its own certificate.
    pub(crate) fn start_mutual_tls(client: &rcgen::Certificate) -> (Self, String) {
        let mut roots = RootCertStore::empty();
        roots.add(client.der().clone()).unwrap();
        Self::start_verifying(
            WebPkiClientVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into())
                .build()
                .unwrap(),
        )
    }

    pub(crate) fn script(&self, script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    pub(crate) fn answer(&self, answer: Answer) {
        self.script(move |_| answer.clone());
    }

    /// From now on answers as `script` says, and hands each request over.
    pub(crate) fn watch(
        &self,
        script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> std::sync::mpsc::Receiver<Seen> {
        let (arrived, arrivals) = std::sync::mpsc::sync_channel(4096);
        self.script(move |seen| (script(seen), arrived.try_send(seen.clone())).0);
        arrivals
    }

    /// From now on the upstream meets the test once when a request has arrived, and again before it answers.
    pub(crate) fn meet(&self) -> Arc<Barrier> {
        let meeting = Arc::new(Barrier::new(2));
        let other_side = meeting.clone();
        self.script(move |_| {
            other_side.wait();
            other_side.wait();
            Answer::json(200, serde_json::json!({}))
        });
        meeting
    }

    /// The requests since the last time.
    pub(crate) fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }

    #[track_caller]
    pub(crate) fn take_one(&self) -> Seen {
        let [only] = self.take().try_into().expect("exactly one request");
        only
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let script: Script = Arc::new(|_| Answer::json(200, serde_json::json!({ "ok": true })));
        let upstream = Self { url, seen: Arc::default(), script: Arc::new(Mutex::new(script)) };
        let shared = upstream.clone();
        thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let (upstream, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(config) => {
                        upstream.converse(StreamOwned::new(ServerConnection::new(config).unwrap(), stream), number)
                    }
                    None => upstream.converse(stream, number),
                });
            }
        });
        upstream
    }

    fn converse(&self, mut stream: impl Read + Write, connection: usize) -> Option<()> {
        loop {
            let seen = read_request(&mut stream, connection)?;
            self.seen.lock().unwrap().push(seen.clone());
            let script = self.script.lock().unwrap().clone();
            match script(&seen) {
                Answer::Reply(status, headers, body) => {
                    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
                    stream.write_all(&[head.as_bytes(), &body].concat()).ok()?;
                }
                Answer::Raw(bytes) => return stream.write_all(bytes.as_bytes()).ok(),
                Answer::Trickle(bytes) => {
                    bytes.bytes().try_for_each(|byte| stream.write_all(&[byte])).ok()?;
                    return stream.read_to_end(&mut Vec::new()).ok().map(drop);
                }
                Answer::Silence => return stream.read_to_end(&mut Vec::new()).ok().map(drop),
            }
        }
    }
}

fn read_request(stream: &mut impl Read, connection: usize) -> Option<Seen> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).ok()?;
        head.extend(byte);
    }
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut fields);
    request.parse(&head).ok()?;
    let headers: BTreeMap<_, _> = request
        .headers
        .iter()
        .map(|h| (h.name.to_lowercase(), String::from_utf8_lossy(h.value).into_owned()))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    Some(Seen { method: request.method?.to_owned(), target: request.path?.to_owned(), headers, body, connection })
}
