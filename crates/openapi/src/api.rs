//! Walks a document's paths, and makes an operation of each one that can work.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;
use reach_core::text::{clip, pieces};
use reach_core::{Definitions, Schema, names};
use serde_json::Value;

use crate::document::{Document, flag, items, members};
use crate::inputs::Inputs;
use crate::schemas::{Direction, Schemas};
use crate::{Credential, Encoding, NotOpenApi, Place, Route, Scheme, Template, identifiers, security, servers};

/// The longest description of an operation. OpenAI takes 1,024 characters, and the operator's wording needs room too.
const DESCRIPTION_LENGTH: usize = 1000;

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

/// All that a document offers.
#[derive(Debug)]
pub struct Api {
    /// Where the document says that the API is. It may be relative.
    pub server: Option<String>,
    /// The operations that can work.
    pub operations: Vec<Operation>,
    /// Those that cannot.
    pub skipped: Vec<Skipped>,
    /// What was repaired or left out on the way.
    pub notes: Vec<String>,
}

/// One method of one path.
#[derive(Debug)]
pub struct Operation {
    /// Unique in the document, and short enough for a tool's name.
    pub id: String,
    /// What it does.
    pub description: String,
    /// The document's groups that it is in.
    pub tags: Vec<String>,
    /// Where it is found, if not at the document's server.
    pub server: Option<String>,
    /// Each set of credentials that would satisfy it.
    pub security: Vec<Vec<Scheme>>,
    /// Its arguments.
    pub schema: Schema,
    /// Arguments that are offered under a safe name: the document's name, and that one.
    pub renames: Vec<(String, String)>,
    /// How a call becomes a request.
    pub template: Template,
    /// The schema of a successful JSON reply, if it was asked for and the document has one.
    pub returns: Option<Schema>,
}

/// An operation, or a whole path, that cannot work.
#[derive(Debug)]
pub struct Skipped {
    /// Its method and path.
    pub route: String,
    /// Why.
    pub reason: String,
}

/// What the receptor adds to the reading of its document.
#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// The receptor's id, which takes up a part of each tool's name.
    pub receptor: &'a str,
    /// The parameters that the gateway fills in, which are kept from the model.
    pub supplied: &'a [(Place, String)],
    /// Whether the schemas of replies are needed. They are often most of a document.
    pub with_returns: bool,
}

/// An operation as the document has it.
pub(crate) struct Found<'a> {
    pub(crate) route: Route,
    pub(crate) item: &'a Value,
    pub(crate) operation: &'a Value,
}

fn has_password(value: &Value) -> bool {
    match value {
        Value::Object(members) => {
            members.get("format").is_some_and(|format| format == "password") || members.values().any(has_password)
        }
        Value::Array(items) => items.iter().any(has_password),
        _ => false,
    }
}

impl Api {
    /// Reads a self-contained document.
    pub fn read(root: &Value, options: Options<'_>) -> Result<Self, NotOpenApi> {
        let document = Document::new(root)?;
        // A password in a reply must be known, so that the record can mask it.
        let options = Options { with_returns: options.with_returns || has_password(root), ..options };
        let (found, mut skipped) = find_operations(document);
        let ids = identifiers::assign(&found, names::MAX_LENGTH - names::tool(options.receptor, "").len());
        let mut reader = Reader {
            document,
            options,
            schemes: security::schemes(document),
            requests: Schemas::new(document, Direction::Request),
            replies: Schemas::new(document, Direction::Reply),
            notes: BTreeSet::new(),
        };
        let read: Vec<_> = found.iter().zip(ids).map(|(found, id)| reader.operation(found, id)).collect();

        let Reader { mut requests, mut replies, mut notes, .. } = reader;
        requests.finish();
        replies.finish();
        notes.append(&mut requests.notes);
        let for_requests = Arc::new(std::mem::take(&mut requests.definitions));
        let for_replies = Arc::new(std::mem::take(&mut replies.definitions));
        let mut operations = Vec::new();
        for (found, operation) in found.iter().zip(read) {
            let finished = operation.and_then(|operation| {
                let returns = operation.returns.and_then(|returns| share(returns, &replies, &for_replies).ok());
                Ok(Operation { schema: share(operation.schema, &requests, &for_requests)?, returns, ..operation })
            });
            match finished {
                Ok(operation) => operations.push(operation),
                Err(reason) => skipped.push(Skipped { route: found.route.to_string(), reason }),
            }
        }
        Ok(Self { server: servers::of_document(document), operations, skipped, notes: notes.into_iter().collect() })
    }
}

struct Reader<'a> {
    document: Document<'a>,
    options: Options<'a>,
    schemes: Vec<Scheme>,
    requests: Schemas<'a>,
    replies: Schemas<'a>,
    notes: BTreeSet<String>,
}

impl<'a> Reader<'a> {
    /// The operation, with schemas that still lack their definitions.
    fn operation(&mut self, found: &Found<'a>, id: String) -> Result<Operation, String> {
        check_route(found)?;
        let supplied = |place: Place, name: &str| {
            let keys = self.schemes.iter().filter_map(|scheme| match &scheme.credential {
                Credential::ApiKey(place, name) => Some((place, name)),
                Credential::Bearer | Credential::Basic => None,
            });
            let mut all = self.options.supplied.iter().map(|(place, name)| (place, name)).chain(keys);
            all.any(|(other_place, other)| *other_place == place && place.same_name(name, other))
        };
        let Inputs { arguments, renames, parameters, body, notes } =
            Inputs::read(found, self.document, &mut self.requests, &supplied)?;
        self.notes.extend(notes.into_iter().map(|note| format!("{}: {note}", found.route)));
        let security = security::alternatives(found, self.document, &self.schemes).unwrap_or_else(|names| {
            self.notes.insert(format!("no `auth` could be made for the security scheme {names}"));
            Vec::new()
        });
        let replies = self.successful_replies(found);
        let json_reply = replies
            .iter()
            .find(|(media_type, schema)| Encoding::of(media_type) == Encoding::Json && schema.is_object());
        let alone = |root| Schema { root, definitions: Arc::default() };
        let returns = match json_reply {
            Some((_, schema)) if self.options.with_returns => Some(alone(self.replies.convert(schema))),
            _ => None,
        };
        Ok(Operation {
            id,
            description: describe(found),
            tags: items(&found.operation["tags"]).map(reach_core::json::plain).collect(),
            server: servers::first(found.operation).or_else(|| servers::first(found.item)),
            security,
            schema: alone(arguments.into_schema()),
            renames,
            returns,
            template: Template { route: found.route.clone(), parameters, body, accept: accepted(&replies) },
        })
    }

    /// The media type and the schema of each kind of successful reply.
    fn successful_replies(&self, found: &Found<'a>) -> Vec<(&'a str, &'a Value)> {
        let successes = members(&found.operation["responses"]).filter(|(status, _)| status.starts_with('2'));
        let replies: Vec<&Value> = successes.filter_map(|(_, reply)| self.document.resolve(reply).ok()).collect();
        if !self.document.is_swagger {
            let contents = replies.iter().flat_map(|reply| members(&reply["content"]));
            return contents.map(|(media_type, content)| (media_type.as_str(), &content["schema"])).collect();
        }
        let schema = replies.iter().find_map(|reply| reply.get("schema")).unwrap_or(&Value::Null);
        let produces = found.operation.get("produces").or(self.document.root.get("produces"));
        match produces {
            Some(produces) => {
                items(produces).filter_map(Value::as_str).map(|media_type| (media_type, schema)).collect()
            }
            None => vec![("application/json", schema)],
        }
    }
}

fn find_operations(document: Document<'_>) -> (Vec<Found<'_>>, Vec<Skipped>) {
    let mut found = Vec::new();
    let mut skipped = Vec::new();
    if let Err(reason) = document.resolve(&document.root["paths"]) {
        skipped.push(Skipped { route: "paths".to_owned(), reason });
    }
    for (path, written) in document.section("/paths").filter(|(path, _)| !path.starts_with("x-")) {
        let path = if path.starts_with('/') { path.clone() } else { format!("/{path}") };
        let referred = match document.resolve(written) {
            Ok(referred) => referred,
            Err(reason) => {
                skipped.push(Skipped { route: path.clone(), reason });
                written
            }
        };
        for name in METHODS {
            let Some(item) = [written, referred].into_iter().find(|item| item.get(name).is_some()) else { continue };
            let route = Route {
                method: Method::from_bytes(name.to_uppercase().as_bytes()).unwrap_or_default(),
                path: path.clone(),
            };
            match document.resolve(&item[name]) {
                Ok(operation) => found.push(Found { route, item, operation }),
                Err(reason) => skipped.push(Skipped { route: route.to_string(), reason }),
            }
        }
    }
    (found, skipped)
}

fn check_route(found: &Found<'_>) -> Result<(), String> {
    if !found.operation.is_object() {
        return Err("the operation is not an object".to_owned());
    }
    if found.route.method == Method::TRACE {
        return Err("a TRACE would echo the gateway's credentials".to_owned());
    }
    let (path, _) = found.route.split();
    let has_stray_brace = pieces(path).iter().any(|(literal, name)| {
        literal.contains(['{', '}']) || name.is_some_and(|name| name.is_empty() || name.contains('{'))
    });
    if has_stray_brace {
        return Err("the braces in its path do not pair up".to_owned());
    }
    Ok(())
}

/// Gives `schema` its definitions, unless it needs a broken one.
fn share(schema: Schema, schemas: &Schemas<'_>, definitions: &Arc<Definitions>) -> Result<Schema, String> {
    match Schema::references(&schema.root).into_iter().find_map(|name| schemas.broken.get(name)) {
        Some(reason) => Err(reason.clone()),
        None => Ok(Schema { root: schema.root, definitions: definitions.clone() }),
    }
}

/// The distinct media types of `replies` that can stand in an `Accept` header.
fn accepted(replies: &[(&str, &Value)]) -> Vec<String> {
    let usable = replies.iter().map(|(media_type, _)| *media_type).filter(|media_type| {
        media_type.contains('/') && media_type.is_ascii() && !media_type.contains(char::is_control)
    });
    usable.map(str::to_owned).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn describe(found: &Found<'_>) -> String {
    let text = |key: &str| {
        [found.operation, found.item]
            .iter()
            .filter_map(|owner| owner[key].as_str())
            .map(str::trim)
            .find(|text| !text.is_empty())
    };
    let description = match (text("summary"), text("description")) {
        (Some(summary), Some(details)) if !details.starts_with(summary) => format!("{summary}\n{details}"),
        (_, Some(only)) | (Some(only), None) => only.to_owned(),
        (None, None) => found.route.to_string(),
    };
    let warning = if flag(&found.operation["deprecated"]) == Some(true) { "Deprecated. " } else { "" };
    clip(&format!("{warning}{description}"), DESCRIPTION_LENGTH)
}
