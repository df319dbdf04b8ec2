//! Turns texts into vectors, with a local model or a remote one.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reach_catalog::{Embeddings, LocalModel};
use reach_core::text::clip;
use reach_outbound::Network;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;

use crate::ModelError;
use crate::cache::Cache;
use crate::endpoint::{Api, BEARER};
use crate::local::Local;
use crate::progress::Progress;

/// Within what every endpoint takes at once, and short work for a local model.
const BATCH: usize = 10;
const BATCH_TIME: Duration = Duration::from_secs(120);
const LOCAL_QUERY_TIME: Duration = Duration::from_secs(10);
const TEXT_LENGTH: usize = 2000;

/// One embedding model.
pub struct Embedder {
    source: Source,
    state_folder: PathBuf,
}

enum Source {
    Local(Arc<Host>, Network),
    Remote(Box<Api>),
}

/// Runs a local model, which is loaded when it is first needed.
struct Host {
    model: LocalModel,
    loaded: OnceCell<Arc<Local>>,
    /// Half the cores are left to calls.
    cores: Arc<Semaphore>,
}

/// What a model makes of one text.
#[derive(Debug)]
pub struct Embedding {
    /// Of length one.
    pub vector: Vec<f32>,
    /// The share of the text that the model has words for. An English one has few for Chinese.
    pub legibility: f32,
}

#[derive(Deserialize)]
struct RemoteVector {
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Embedding {
    pub(crate) fn new(vector: Vec<f32>, legibility: f32) -> Result<Self, String> {
        let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt();
        if !length.is_normal() {
            return Err("it gave a vector that has no direction".to_owned());
        }
        Ok(Self { vector: vector.into_iter().map(|number| number / length).collect(), legibility })
    }
}

impl Embedder {
    /// Does no work yet. A local model that `earlier` has loaded is not loaded again.
    pub fn new(settings: &Embeddings, state_folder: &Path, network: &Network, earlier: Option<&Self>) -> Self {
        let source = match (settings, earlier.map(|earlier| &earlier.source)) {
            (Embeddings::Remote(endpoint), _) => {
                Source::Remote(Box::new(Api::new(endpoint, "/embeddings", BEARER, network)))
            }
            (Embeddings::Local(model), Some(Source::Local(host, _))) if host.model == *model => {
                Source::Local(host.clone(), network.clone())
            }
            (Embeddings::Local(model), _) => {
                let cores =
                    Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2)));
                Source::Local(Arc::new(Host { model: model.clone(), loaded: OnceCell::new(), cores }), network.clone())
            }
        };
        Self { source, state_folder: state_folder.to_owned() }
    }

    /// Makes the model ready, downloading it if need be, and gives what tells it from any other.
    pub async fn load(&self) -> Result<String, ModelError> {
        match &self.source {
            Source::Local(host, network) => Ok(self.loaded(host, network).await?.identity().to_owned()),
            Source::Remote(api) => Ok(format!("{} {}", api.url, api.endpoint.model)),
        }
    }

    /// The embeddings of a few texts that somebody is waiting for.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Embedding>, ModelError> {
        let timeout = match &self.source {
            Source::Local(..) => LOCAL_QUERY_TIME,
            Source::Remote(api) => api.endpoint.timeout,
        };
        let batches = async {
            let mut embeddings = Vec::new();
            for batch in texts.chunks(BATCH) {
                embeddings.extend(self.embed_batch(batch).await?);
            }
            Ok(embeddings)
        };
        tokio::time::timeout(timeout, batches).await.map_err(|_| ModelError::Slow(timeout))?
    }

    /// The vectors of many texts, of `width` numbers each, end to end. Each is made once, and kept on disk.
    pub async fn embed_all(&self, texts: &[String], width: usize) -> Result<Vec<f32>, ModelError> {
        let mut cache = Cache::open(&self.state_folder.join("vectors"), &self.load().await?, width);
        let mut kept = cache.tidy(texts);
        let mut missing: Vec<String> = texts.iter().filter(|text| cache.get(text).is_none()).cloned().collect();
        missing.sort();
        missing.dedup();
        let mut progress = None;
        if missing.len() > 10 * BATCH {
            progress = Some(Progress::start(format!("embedding {} tools", missing.len()), missing.len() as u64));
        }
        for batch in missing.chunks(BATCH) {
            let embeddings = self.embed_batch(batch).await?;
            if embeddings.iter().any(|embedding| embedding.vector.len() != width) {
                return Err("it gave vectors of different lengths".to_owned().into());
            }
            kept = kept.and(cache.add(batch, embeddings.into_iter().map(|embedding| embedding.vector)));
            if let Some(progress) = &mut progress {
                progress.advance(batch.len());
            }
        }
        if let Err(error) = kept {
            tracing::warn!("the tools' vectors cannot be kept for the next start: {error}");
        }
        Ok(texts.iter().filter_map(|text| cache.get(text)).flatten().copied().collect())
    }

    async fn embed_batch(&self, texts: &[String]) -> Result<Vec<Embedding>, ModelError> {
        let texts: Vec<String> = texts.iter().map(|text| clip(text, TEXT_LENGTH)).collect();
        match &self.source {
            Source::Remote(api) => embed_remotely(api, &texts).await,
            Source::Local(host, network) => {
                let model = self.loaded(host, network).await?.clone();
                let core = host.cores.clone().acquire_owned().await;
                let work = move || {
                    // The work keeps its core even if nobody waits for it any more.
                    let _core = core;
                    model.embed(&texts)
                };
                Ok(spawn_blocking(work).await.map_err(|error| error.to_string())??)
            }
        }
    }

    async fn loaded<'a>(&self, host: &'a Host, network: &Network) -> Result<&'a Arc<Local>, String> {
        let downloads = self.state_folder.join("models");
        let load = || async { Local::open(&host.model, &downloads, network).await.map(Arc::new) };
        host.loaded.get_or_try_init(load).await
    }
}

async fn embed_remotely(api: &Api, texts: &[String]) -> Result<Vec<Embedding>, ModelError> {
    let request = api.request(&json!({ "model": api.endpoint.model, "input": texts }))?;
    let reply = api.send(request, BATCH_TIME.max(api.endpoint.timeout)).await?;
    let vectors = Vec::<RemoteVector>::deserialize(&reply["data"]).ok().filter(|vectors| vectors.len() == texts.len());
    let mut vectors = vectors.ok_or_else(|| "its answer does not hold one vector for each text".to_owned())?;
    vectors.sort_by_key(|vector| vector.index);
    Ok(vectors.into_iter().map(|vector| Embedding::new(vector.embedding, 1.0)).collect::<Result<_, _>>()?)
}
