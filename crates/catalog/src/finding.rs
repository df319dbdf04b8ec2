//! The settings `search` and `routing`: how tools are found, and which models help.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use crate::secret::Secrets;
use crate::{Fields, GATEWAY, Patterns, Secret, Setting};

const RELEVANCE: RangeInclusive<f32> = 0.0..=100.0;
const FACTOR: RangeInclusive<f32> = 0.01..=100.0;

/// How tools are ranked and listed.
#[derive(Debug)]
pub struct Search {
    /// The most tools that an MCP caller is listed; one with more must search.
    pub list_up_to: usize,
    /// The tools that are listed even then.
    pub pinned: Patterns,
    /// The relevance from which a tool suits a request.
    pub fits: f32,
    /// What the scores of some tools are multiplied by.
    pub boosts: Vec<(Patterns, f32)>,
    /// The same for a scene's own tools, as against those that it borrows.
    pub scene_boost: f32,
    /// The same for the tool that a session used last.
    pub session_boost: f32,
    /// What tells the meaning of a text.
    pub embeddings: Option<Embeddings>,
}

/// A model that turns texts into vectors.
#[derive(Debug, Clone)]
pub enum Embeddings {
    /// One that runs in this process.
    Local(LocalModel),
    /// One behind an OpenAI-style API.
    Remote(Endpoint),
}

/// Where a local model's files come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocalModel {
    /// The Hugging Face hub, by this name.
    Hub(String),
    /// This folder.
    Folder(PathBuf),
}

/// A model behind an HTTP API.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// The API's base URL.
    pub url: Url,
    /// The model's name there.
    pub model: String,
    /// The API key, if one is needed.
    pub key: Option<Secret>,
    /// How long one answer may take.
    pub timeout: Duration,
}

/// How free text becomes a call, and which choices are refused.
#[derive(Debug, Default)]
pub struct Router {
    /// The model that chooses a tool and fills in its arguments.
    pub model: Option<(ChatApi, Endpoint)>,
    /// The relevance to the user's words below which a choice of tool is refused.
    pub refuse_below: Option<f32>,
}

/// The form of a chat model's API.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChatApi {
    /// Chat Completions.
    OpenAi,
    /// Messages.
    Anthropic,
}

impl Search {
    /// Of `offered_names`, only `tool_names` can be boosted: the rest are groups.
    pub(crate) fn read(
        root: &Fields<'_>,
        tool_names: &[String],
        offered_names: &[String],
        secrets: &Secrets<'_>,
    ) -> Self {
        let read = |fields: &Fields<'_>| {
            let number = |key, range| fields.get(key).and_then(|setting| setting.number(range));
            let boost = |entry: &Setting<'_>| Some((Patterns::of_key(entry, tool_names), entry.number(FACTOR)?));
            Self {
                list_up_to: fields.count("list_up_to", 0).unwrap_or(40) as usize,
                pinned: Patterns::read(&fields.list("pinned"), offered_names),
                fits: number("fits", RELEVANCE).unwrap_or(0.85),
                boosts: fields.entries("boost").iter().filter_map(boost).collect(),
                scene_boost: number("scene_boost", FACTOR).unwrap_or(1.2),
                session_boost: number("session_boost", FACTOR).unwrap_or(1.15),
                embeddings: fields.get("embeddings").and_then(|setting| Embeddings::read(setting, secrets)),
            }
        };
        root.section("search", read).unwrap_or_else(|| read(&Fields::none(root.owner())))
    }
}

impl Embeddings {
    fn read(setting: Setting<'_>, secrets: &Secrets<'_>) -> Option<Self> {
        if !setting.is_map() {
            let is_part = |part: &str| {
                part.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            };
            let is_name =
                |name: &&str| name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model));
            let name =
                setting.value().as_str().filter(is_name).map(|name| Self::Local(LocalModel::Hub(name.to_owned())));
            return name.or_else(|| {
                setting.must_be(
                    "a Hugging Face name such as sentence-transformers/all-MiniLM-L6-v2, \
                     `{ folder: PATH }` or `{ url: URL, model: NAME }`",
                )
            });
        }
        let fields = setting.fields()?;
        let embeddings = match fields.get("folder") {
            Some(folder) => folder.text().map(|name| Self::Local(LocalModel::Folder(secrets.folder.join(name)))),
            None => Endpoint::read(&fields, Duration::from_secs(5), secrets).map(Self::Remote),
        };
        fields.finish();
        embeddings
    }
}

impl Router {
    pub(crate) fn read(root: &Fields<'_>, secrets: &Secrets<'_>) -> Self {
        let read = |fields: &Fields<'_>| {
            let api = fields
                .get("api")
                .and_then(|api| api.choice(&[("openai", ChatApi::OpenAi), ("anthropic", ChatApi::Anthropic)]));
            let has_model =
                ["api", "url", "model", "key", "timeout"].map(|key| fields.get(key)).iter().any(Option::is_some);
            let endpoint = has_model.then(|| Endpoint::read(fields, Duration::from_secs(30), secrets)).flatten();
            Self {
                model: endpoint.map(|endpoint| (api.unwrap_or(ChatApi::OpenAi), endpoint)),
                refuse_below: fields.get("refuse_below").and_then(|setting| setting.number(RELEVANCE)),
            }
        };
        root.section("routing", read).unwrap_or_default()
    }
}

impl Endpoint {
    fn read(fields: &Fields<'_>, default_timeout: Duration, secrets: &Secrets<'_>) -> Option<Self> {
        let (url, model) =
            (fields.require("url").and_then(|url| url.url()), fields.require("model").and_then(|model| model.text()));
        let key = fields.get("key").and_then(|key| {
            Some(
                secrets.optional(key, GATEWAY)?.inspect_err(|why| key.warn(format!("the model cannot be used: {why}"))),
            )
        });
        let timeout = fields.get("timeout").and_then(crate::resilience::read_period).unwrap_or(default_timeout);
        Some(Self { url: url?, model: model?.to_owned(), key, timeout })
    }
}
