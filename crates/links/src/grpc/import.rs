//! `reach init --source grpc`: keeps a server's descriptors in the project, from files or by reflection.

use std::collections::{BTreeMap, HashSet};

use prost::Message;
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};
use reach_catalog::Receptor;
use serde_json::{Value, json};

use super::schemas::Schemas;
use super::wire::Call;
use super::{Grpc, descriptors};
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::http::Upstream;
use crate::import::{Draft, Entry, Exploration, Found, Import, Source, is_web};
use crate::offers::Offer;

/// Of `ServerReflectionRequest`, the members that are used.
#[derive(Message)]
struct Question {
    #[prost(string, optional, tag = 3)]
    file: Option<String>,
    #[prost(string, optional, tag = 4)]
    symbol: Option<String>,
    #[prost(string, optional, tag = 7)]
    services: Option<String>,
}

#[derive(Message)]
struct Answer {
    #[prost(message, optional, tag = 4)]
    files: Option<Items>,
    #[prost(message, optional, tag = 6)]
    services: Option<Items>,
}

/// A message whose first field repeats: each is a file's descriptor, or a service.
#[derive(Message)]
struct Items {
    #[prost(bytes = "vec", repeated, tag = 1)]
    items: Vec<Vec<u8>>,
}

impl Source for Grpc {
    fn origin_key(&self) -> &'static str {
        "method"
    }

    fn draft(&self, spec: &str, import: &Import) -> Result<Vec<Draft>, String> {
        if !is_web(spec) && spec.contains(':') && !std::path::Path::new(spec).exists() {
            return Err("give a server as http://HOST:PORT, or as https://HOST:PORT if it has TLS".to_owned());
        }
        import.over_http(spec)
    }

    fn explore(&self, receptor: &Receptor<'_>, import: &Import) -> Option<Exploration> {
        let upstream = import.upstream_to_ask(receptor)?;
        let (file, limit) = (import.spec_file().map(ToOwned::to_owned), receptor.limits.document);
        let attempt = Attempt::exploring(receptor, upstream.masker(), import.lender.clone());
        let old = receptor.fields.text("spec").and_then(|path| descriptors::read(&receptor.path(path), limit).ok());
        Some(Box::pin(async move {
            let pool = match file {
                Some(file) => descriptors::read(&file, limit)
                    .map_err(|why| format!("{} cannot be read: {why}", file.display()))?,
                None => attempt.explore(reflect(&upstream, &attempt)).await?,
            };
            let mut found = offered(&attempt.receptor, &pool);
            found = found.after(old.map(|old| offered(&attempt.receptor, &old)));
            found.pinned = Some(("descriptors.pb", pool.encode_to_vec()));
            Ok(found)
        }))
    }
}

fn offered(receptor: &str, pool: &DescriptorPool) -> Found {
    let mut found = Found::default();
    let schemas = Schemas::new(pool);
    for Offer { id, origin, item } in
        descriptors::methods(receptor, pool, |name| found.skip(name, "its client sends a stream"))
    {
        let shape = reach_core::json::digest(json!([
            schemas.description(&item),
            schemas.arguments(&item.input()).full(),
            item.is_server_streaming()
        ]));
        found.offers.push(Offer {
            id,
            origin,
            item: Entry { reads: descriptors::reads(&item), shape: shape.into(), keys: Value::Null },
        });
    }
    if found.offers.iter().all(|offer| !offer.item.reads) {
        found.notes.push("no method is marked NO_SIDE_EFFECTS; give `level: read` to those that only read".to_owned());
    }
    found
}

async fn reflect(upstream: &Upstream, attempt: &Attempt) -> Result<DescriptorPool, Fault> {
    match reflect_in("v1", upstream, attempt).await {
        Err(Fault::Misconfigured(_)) => reflect_in("v1alpha", upstream, attempt).await.map_err(|fault| match fault {
            Fault::Misconfigured(_) => Fault::Misconfigured(
                "it has no reflection; give --spec its .proto files, and --base-url the server".to_owned(),
            ),
            other => other,
        }),
        reflected => reflected,
    }
}

async fn reflect_in(version: &str, upstream: &Upstream, attempt: &Attempt) -> Result<DescriptorPool, Fault> {
    let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
    let listed =
        ask(upstream, &path, Question { services: Some("*".to_owned()), ..Question::default() }, attempt).await?;
    let names = listed
        .services
        .unwrap_or_default()
        .items
        .into_iter()
        .filter_map(|service| String::decode(service.as_slice()).ok());
    let mut questions: Vec<Question> = names
        .filter(|name| !name.starts_with("grpc."))
        .map(|name| Question { symbol: Some(name), ..Question::default() })
        .collect();
    let mut files = BTreeMap::new();
    let mut asked = HashSet::new();
    while let Some(question) = questions.pop() {
        if question.file.as_ref().is_some_and(|name| files.contains_key(name) || !asked.insert(name.clone())) {
            continue;
        }
        for bytes in ask(upstream, &path, question, attempt).await?.files.unwrap_or_default().items {
            let file = FileDescriptorProto::decode(bytes.as_slice()).map_err(|error| nonsense(&error))?;
            questions.extend(
                file.dependency.iter().map(|name| Question { file: Some(name.clone()), ..Question::default() }),
            );
            files.insert(file.name().to_owned(), file);
        }
    }
    DescriptorPool::from_file_descriptor_set(FileDescriptorSet { file: files.into_values().collect() })
        .map_err(|error| nonsense(&error))
}

async fn ask(upstream: &Upstream, path: &str, question: Question, attempt: &Attempt) -> Result<Answer, Fault> {
    let answer = Call::start(upstream, path, &question.encode_to_vec(), attempt).await?.next().await?;
    Answer::decode(answer.unwrap_or_default()).map_err(|error| nonsense(&error))
}

fn nonsense(error: &dyn std::error::Error) -> Fault {
    Fault::Failed(format!("what it says of itself cannot be used ({error}); give --spec its .proto files instead"))
}
