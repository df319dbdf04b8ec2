//! `reach init --source mcp`: from a URL, a command line or a client's settings, to pinned tools.

use std::path::Path;
use std::sync::LazyLock;

use reach_catalog::{Catalog, Limits, Receptor, document};
use reach_core::json::plain;
use reach_core::text::clip;
use reach_core::{locked, names};
use regex::Regex;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};
use url::Url;

use super::server::Server;
use super::{Mcp, pinned};
use crate::attempt::Attempt;
use crate::import::{Draft, Entry, Exploration, Found, Import, Source, is_web, matches_any};
use crate::offers::Offer;
use crate::program::names_a_secret;

/// What package runners such as `npx` and `uvx` need.
const INHERITED: [&str; 2] = ["PATH", "HOME"];

const KNOWN_KEYS: [&str; 9] = ["type", "command", "args", "env", "url", "serverUrl", "httpUrl", "headers", "disabled"];

impl Source for Mcp {
    fn origin_key(&self) -> &'static str {
        "tool"
    }

    fn draft(&self, spec: &str, import: &Import) -> Result<Vec<Draft>, String> {
        if is_web(spec) {
            return import
                .over_http(spec)
                .map(|drafts| drafts.into_iter().map(|draft| warn_of_url(draft, spec)).collect());
        }
        if spec.to_lowercase().ends_with(".json") && (Path::new(spec).exists() || !spec.contains(' ')) {
            return from_client_file(spec, import);
        }
        let mut draft = import.blank()?;
        run(&mut draft, import.split_command(spec)?);
        Ok(vec![draft])
    }

    fn explore(&self, receptor: &Receptor<'_>, import: &Import) -> Option<Exploration> {
        let (server, accept) = (Server::read(receptor)?, import.accept.clone());
        if receptor.fields.get("command").is_some() {
            // Only this receptor has been read, and its program must be kept from the files of all others too.
            let whole_project = Catalog::load(&import.config, crate::TYPES, &import.stored);
            locked(&receptor.project_files()).merge(whole_project.files);
        }
        let attempt = Attempt::exploring(receptor, server.masker(), import.lender.clone());
        // Without the old pins, every change would pass as accepted.
        let before = match receptor.fields.get("spec") {
            Some(spec) if accept == ["*"] => pinned::read(receptor, spec.text()?).unwrap_or_default(),
            Some(spec) => pinned::read(receptor, spec.text()?)
                .map_err(|why| spec.error::<()>(format!("{why}; --accept '*' pins all anew")))
                .ok()?,
            None => Vec::new(),
        };
        Some(Box::pin(async move {
            let listed = attempt.explore(async { server.session(&attempt).await?.list(&attempt).await }).await?;
            let mut found = pin(&server.receptor, &before, listed, &accept);
            found.notes.splice(..0, server.shortfall().map(str::to_owned));
            Ok(found)
        }))
    }
}

/// A tool that has changed keeps its old definition, unless its change is accepted.
fn pin(receptor: &str, before: &[Value], listed: Vec<Value>, accept: &[String]) -> Found {
    let shapes = before.iter().map(|tool| (plain(&tool["name"]), pinned::essence(tool).into())).collect();
    let mut found = Found { before: shapes, ..Found::default() };
    let mut kept: Vec<Value> = Vec::new();
    for Offer { id, origin, item } in pinned::offers(receptor, &listed, |name, why| found.skip(name, why)) {
        let mut shape = Value::Object(pinned::essence(&item.definition));
        let changed = found.before.get(&origin).filter(|old| **old != shape);
        let is_accepted = matches_any(accept, &id) || matches_any(accept, &origin);
        if !is_accepted && let Some(old) = changed {
            let keys = pinned::essence(old).into_iter().chain(pinned::essence(&shape)).collect::<Map<_, _>>();
            let differences = keys
                .keys()
                .filter(|key| old[key] != shape[key])
                .map(|key| format!("{id}: `{key}` was {} and is now {}", old[key], shape[key]));
            found.notes.extend(differences);
            found.held.insert(origin.clone());
            shape = old.clone();
        }
        kept.push(shape.clone());
        found.offers.push(Offer { id, origin, item: Entry { shape, ..Entry::default() } });
    }
    let is_idle = |pattern: &&String| {
        !found
            .offers
            .iter()
            .any(|offer| [&offer.id, &offer.origin].iter().any(|name| matches_any(std::slice::from_ref(pattern), name)))
    };
    let idle: Vec<String> =
        accept.iter().filter(is_idle).map(|pattern| format!("--accept {pattern} matches no tool")).collect();
    found.notes.extend(idle);
    // A tool that is gone stays pinned, or it could come back changed and be taken for a new one.
    kept.extend(before.iter().filter(|old| found.offers.iter().all(|offer| old["name"] != *offer.origin)).cloned());
    let reading = found.offers.iter().filter(|offer| {
        offer.item.shape["annotations"]["readOnlyHint"] == true && !found.before.contains_key(&offer.origin)
    });
    let reading: Vec<&str> = reading.map(|offer| offer.id.as_str()).collect();
    if !reading.is_empty() {
        found.notes.push(format!(
            "the server says that these only read, so they count as reads; with `level: read` they need no approval: {}",
            clip(&reading.join(", "), 1000)
        ));
    }
    found.pinned = Some((pinned::FILE, format!("{:#}\n", json!({ "tools": kept })).into()));
    found
}

fn run(draft: &mut Draft, command: Vec<String>) {
    let is_telling = |word: &String| {
        Url::parse(word).is_ok_and(|url| url.password().is_some())
            || (word.starts_with("--") && word.split('=').next().is_some_and(names_a_secret))
    };
    if command.iter().any(is_telling) {
        draft.notes.push(
            "`command` seems to hold a credential; if the server can take it from `env`, name a secret there instead"
                .to_owned(),
        );
    }
    draft.set("command", json!(command));
    draft.set("inherit_env", json!(INHERITED));
}

fn warn_of_url(mut draft: Draft, url: &str) -> Draft {
    if Url::parse(url).is_ok_and(|url| url.query_pairs().any(|(name, _)| names_a_secret(&name))) {
        draft
            .notes
            .push("`base_url` seems to hold a credential; move it to `auth: { type: api_key, in: query }`".to_owned());
    }
    draft
}

/// Every server in the file; or the one that `--name` picks, or gives another name.
fn from_client_file(path: &str, import: &Import) -> Result<Vec<Draft>, String> {
    let read = document::read(Path::new(path), Limits::default().document)
        .and_then(|text| document::parse(&without_comments(text)));
    let file = read.map_err(|fault| format!("{path} cannot be read: {fault}"))?;
    let servers = file["mcpServers"].as_object().or(file["servers"].as_object()).filter(|servers| !servers.is_empty());
    let servers = servers.ok_or_else(|| format!("{path} has no `mcpServers`"))?;
    let mut named: Vec<(String, &Value)> = Vec::new();
    for (key, server) in
        servers.iter().filter(|(key, server)| server["disabled"] != true || import.name.as_ref() == Some(key))
    {
        let words: Vec<_> = names::clean(key).split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect();
        let name = Some(words.join("_"))
            .filter(|name| names::is_receptor(name) && named.iter().all(|(other, _)| other != name));
        named.push((name.unwrap_or_else(|| format!("mcp_{}", names::tag(key))), server));
    }
    if let Some(wanted) = &import.name {
        let all = named.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let chosen = named.iter().find(|(name, _)| name == wanted || named.len() == 1);
        named =
            vec![(wanted.clone(), chosen.ok_or_else(|| format!("{path} has no server `{wanted}`; it has {all}"))?.1)];
    }
    Ok(named.into_iter().map(|(name, server)| from_entry(name, server, import)).collect())
}

fn from_entry(name: String, server: &Value, import: &Import) -> Draft {
    let mut draft = Draft { name, ..Draft::default() };
    let entries = |key: &str| {
        server[key].as_object().cloned().unwrap_or_default().into_iter().map(|(name, value)| (name, plain(&value)))
    };
    let key = if server.get("command").is_some() { "env" } else { "headers" };
    let mut values = Map::new();
    match (server["command"].as_str(), ["url", "serverUrl", "httpUrl"].iter().find_map(|key| server[key].as_str())) {
        _ if server["type"] == "sse" => {
            draft.fault = Some("HTTP with SSE is an older transport; give the URL of its Streamable HTTP".to_owned())
        }
        _ if server.get("cwd").is_some() => {
            draft.fault =
                Some("a server runs in the project folder; take out `cwd`, and give its paths in full".to_owned())
        }
        (Some(program), _) => run(
            &mut draft,
            [program.to_owned()]
                .into_iter()
                .chain(server["args"].as_array().into_iter().flatten().map(plain))
                .collect(),
        ),
        (None, Some(url)) => {
            draft.reach_at(url, import);
            draft = warn_of_url(draft, url);
        }
        (None, None) => draft.fault = Some("it has neither `command` nor `url`".to_owned()),
    }
    for (name, value) in entries(key) {
        let is_authorization = key == "headers" && name.eq_ignore_ascii_case("authorization");
        match value.strip_prefix("Bearer ") {
            Some(token) if is_authorization => {
                let token = setting(&mut draft, "token", token);
                draft.set("auth", json!({ "type": "bearer", "token": token }));
            }
            _ => _ = values.insert(name.clone(), setting(&mut draft, &name, &value)),
        }
    }
    if !values.is_empty() {
        draft.set(key, values.into());
    }
    let ignored = server.as_object().into_iter().flat_map(Map::keys).filter(|key| !KNOWN_KEYS.contains(&key.as_str()));
    draft.notes.extend(ignored.map(|key| format!("`{key}` in the client's file was not taken over")));
    let has_placeholder = draft.secrets.values().any(|secret| secret.expose_secret().contains("${"))
        || json!(draft.keys).to_string().contains("${");
    if has_placeholder {
        draft.fault = Some(
            "it has a `${...}` that only its client can fill in; write it out, or make the whole value `${NAME}`"
                .to_owned(),
        );
    }
    // A secret that has been changed in the store since is newer than the file's.
    draft.secrets.retain(|name, _| !import.stored.contains_key(name));
    draft
}

/// Editors keep their settings in JSON with comments.
fn without_comments(mut text: String) -> String {
    _ = json_strip_comments::strip(&mut text);
    text
}

/// A client's file does not say which values are secret, so only one that plainly is not stays in the open.
fn setting(draft: &mut Draft, name: &str, value: &str) -> Value {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let harmless =
            Regex::new(r"^(\d{1,5}|[a-z]{1,12}|[A-Z]{1,7}|(~|\.{1,2})?/[\w./ -]*|https?://[\w.:-]+(/[a-z/]*\d?)?)$")
                .ok()?;
        Some([Regex::new(r"^\$\{(?:env:)?(\w+)\}$").ok()?, harmless])
    });
    match &*PATTERNS {
        Some([reference, ..]) if let Some(variable) = reference.captures(value) => json!({ "env": &variable[1] }),
        Some([_, harmless]) if value.is_empty() || (!names_a_secret(name) && harmless.is_match(value)) => {
            json!(value)
        }
        _ => draft.secret(&name.to_lowercase(), value),
    }
}
