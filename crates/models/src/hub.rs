//! Downloads a model's files from the Hugging Face hub, once.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reach_outbound::{Network, cause};
use reqwest::{Client, StatusCode, redirect};
use url::Url;

use crate::local::{self, CONFIG, LENGTHS, POOLING, TOKENIZER, WEIGHTS};
use crate::progress::Progress;

const HUB: &str = "https://huggingface.co";
const SILENCE: Duration = Duration::from_secs(60);
const FILE_LIMIT: u64 = 4 << 30;

/// Smaller files arrive at once.
const PROGRESS_FROM: u64 = 1 << 20;

struct Hub<'a> {
    client: Client,
    url: Url,
    name: &'a str,
    folder: PathBuf,
}

/// The folder under `models` that has the model called `name`.
pub(crate) async fn fetch(name: &str, models: &Path, network: &Network) -> Result<PathBuf, String> {
    let folder = models.join(name);
    // The weights come last, so they show that all is there.
    if folder.join(WEIGHTS).exists() {
        return Ok(folder);
    }
    let url: Url = variable("HF_ENDPOINT").as_deref().unwrap_or(HUB).parse().map_err(|_| "HF_ENDPOINT is no URL")?;
    // Large files lie on other hosts. The client takes the token off a request that is sent on to one.
    let client = network
        .anonymous()
        .client(&url)
        .redirect(redirect::Policy::limited(5))
        .connect_timeout(SILENCE)
        .read_timeout(SILENCE);
    let hub = Hub { client: client.build().map_err(cause)?, url, name, folder };
    hub.require(CONFIG).await?;
    local::read_config(&hub.folder)?;
    hub.download(POOLING).await?;
    hub.download(LENGTHS).await?;
    hub.require(TOKENIZER).await?;
    hub.require(WEIGHTS).await?;
    Ok(hub.folder)
}

impl Hub<'_> {
    async fn require(&self, file: &str) -> Result<(), String> {
        if !self.download(file).await? {
            return Err(format!("the hub has no model {} with a file {file}", self.name));
        }
        Ok(())
    }

    /// Says whether the hub has the file.
    async fn download(&self, file: &str) -> Result<bool, String> {
        let broken = |error| format!("{file} of {} cannot be downloaded: {}", self.name, cause(error));
        let url = format!("{}/{}/resolve/main/{file}", self.url.as_str().trim_end_matches('/'), self.name);
        let mut request = self.client.get(url);
        if let Some(token) = variable("HF_TOKEN") {
            request = request.bearer_auth(token);
        }
        let mut response = request.send().await.map_err(broken)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(false),
            status => {
                return Err(format!(
                    "the hub answered {status} for {file} of {}; check the name, or set HF_TOKEN",
                    self.name
                ));
            }
        }

        let path = self.folder.join(file);
        let unwritable = |error| format!("{} cannot be written: {error}", path.display());
        let parent = path.parent().unwrap_or(&self.folder);
        // The file has no name while it is downloaded, so nothing is left of it if the process is killed.
        let mut partial =
            fs::create_dir_all(parent).and_then(|()| tempfile::tempfile_in(parent)).map_err(unwritable)?;
        let size = response.content_length().filter(|size| *size >= PROGRESS_FROM);
        let mut progress =
            size.map(|size| Progress::start(format!("downloading {file} of {} ({} MiB)", self.name, size >> 20), size));
        let mut written = 0;
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            written += chunk.len() as u64;
            if written.max(size.unwrap_or(0)) > FILE_LIMIT {
                return Err(format!("{file} of {} is larger than the limit of {} GiB", self.name, FILE_LIMIT >> 30));
            }
            partial.write_all(&chunk).map_err(unwritable)?;
            if let Some(progress) = &mut progress {
                progress.advance(chunk.len());
            }
        }
        keep_as(partial, &path, parent).map_err(unwritable)?;
        Ok(true)
    }
}

/// Gives the content of `file` the name `path` in `folder`, whole or not at all.
fn keep_as(mut file: fs::File, path: &Path, folder: &Path) -> std::io::Result<()> {
    let mut named = tempfile::NamedTempFile::new_in(folder)?;
    file.rewind()?;
    std::io::copy(&mut file, named.as_file_mut())?;
    named.as_file().sync_all()?;
    named.persist(path)?;
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
