//! Receptors of `type: http`, whose operations a person describes.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_catalog::{Definition, Fields, Form, Key, Keys, Receptor, ReceptorType, Setting, Shape};
use reach_core::Schema;
use reach_core::text::pieces;
use reach_openapi::{
    Body, Encoding, Layout, Parameter, Place, Route, Source, Template, file_schema, is_reserved_header, with_files,
};
use reqwest::Method;
use reqwest::header::HeaderName;
use serde_json::{Value, json};

use super::{HTTP_KEYS, JOB, TEXT_KEYS};
use super::{HttpLink, Job, Partial, Routes, Upstream};
use crate::parameters::{self, Renames, check_declared, require};

const FORM: Form = Form {
    description: "An HTTP API that is described here.",
    keys: Keys::new(&[Key::NETWORK]),
    shared: &[&HTTP_KEYS, &TEXT_KEYS],
    requires: &["base_url", "operations"],
    operation_keys: Keys::new(&[
        Key::new("method", METHOD, "The HTTP method.").required(),
        Key::new("path", Shape::Pattern("^/"), "The path after `base_url`, with `{NAME}` for an argument.")
            .example("/orders")
            .required(),
        Key::PARAMETERS,
        Key::new(
            "in",
            Shape::Entries(&Shape::Choice(&PLACES)),
            "Where single arguments go. The rest go to the query for GET, HEAD and DELETE, and else to the body.",
        ),
        Key::new("body", Shape::Text, "The one argument that is the whole body."),
        Key::new("content_type", Shape::Text, "The body's media type.").default("application/json"),
        Key::new("accept", Shape::TEXTS, "The media types of the reply."),
        JOB,
    ]),
    shared_by_operations: &[&HTTP_KEYS, &TEXT_KEYS],
    ..Form::PLAIN
};

const METHOD: Shape = Shape::Either(&[
    Shape::Words(&METHODS),
    Shape::Refined(
        &Shape::Pattern("^([Gg]et|[Hh]ead|[Pp](ost|ut|atch)|[Dd]elete|[Oo]ptions)$"),
        || json!({ "examples": ["get"] }),
    ),
]);

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// `None` stands for the body.
const PLACES: [(&str, Option<Place>); 4] =
    [("query", Some(Place::Query)), ("header", Some(Place::Header)), ("cookie", Some(Place::Cookie)), ("body", None)];

pub(crate) struct Written;

/// An operation before it has a link.
struct Described {
    schema: Schema,
    renames: Vec<(String, String)>,
    template: Template,
}

impl ReceptorType for Written {
    fn name(&self) -> &'static str {
        "http"
    }

    fn forms(&self) -> &'static [Form] {
        &[FORM]
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let shared = Partial::of(receptor);
        let mut described = Vec::new();
        for operation in receptor.operations.iter().flatten() {
            let upstream = shared.overridden_by(&operation.fields, receptor).complete(receptor.id);
            let mut found = describe(&operation.fields);
            let job = Job::read(&operation.fields, found.as_mut().map(|found| &mut found.schema));
            described.extend(found.zip(upstream).map(|(described, upstream)| (operation.id, described, upstream, job)));
        }
        let routes = Arc::new(Routes::new(described.iter().map(|(_, described, ..)| &described.template.route)));
        let define =
            |(id, Described { schema, renames, template }, upstream, job): (&str, Described, Upstream, Option<Job>)| {
                Definition {
                    id: id.to_owned(),
                    description: template.route.to_string(),
                    reads: template.route.reads(),
                    schema,
                    imported: false,
                    renames,
                    returns: None,
                    tags: Vec::new(),
                    link: Box::new(HttpLink { upstream, template, routes: routes.clone(), job }),
                }
            };
        described.into_iter().map(define).collect()
    }
}

fn describe(fields: &Fields<'_>) -> Option<Described> {
    let method = fields.require("method").and_then(read_method);
    let path = fields.require("path");
    let schema = parameters::read(fields);
    let placed: Vec<_> =
        fields.entries("in").into_iter().filter_map(|entry| Some((entry, entry.choice(&PLACES)?))).collect();
    let media_type = fields.or_default("content_type", read_media_type);
    let accept = fields.list("accept").into_iter().filter_map(read_media_type).collect();
    let whole_body = fields.get("body");

    let route = Route { path: read_path(path?)?, method: method? };
    let mut schema = schema?;
    let names: Vec<String> = schema.root["properties"].as_object()?.keys().cloned().collect();
    let placeholders = route.placeholders();
    let named = placeholders
        .iter()
        .map(|name| (*name, path))
        .chain(placed.iter().map(|(entry, _)| (entry.name(), Some(*entry))));
    let whole_body_name = whole_body.and_then(|body| body.text());
    let named = named.chain(whole_body_name.map(|name| (name, whole_body)));
    if named
        .filter(|(name, setting)| setting.and_then(|setting| check_declared(&schema, name, setting)).is_none())
        .count()
        > 0
    {
        return None;
    }

    let has_body_by_default = !matches!(route.method, Method::GET | Method::HEAD | Method::DELETE);
    let place_of = |name: &str| match placed.iter().find(|(entry, _)| entry.name() == name) {
        _ if placeholders.contains(&name) => Some(Place::Path),
        _ if whole_body_name == Some(name) => None,
        Some((_, place)) => *place,
        None => (!has_body_by_default || whole_body.is_some()).then_some(Place::Query),
    };
    for (entry, place) in &placed {
        if matches!(place, Some(Place::Header | Place::Cookie))
            && (HeaderName::try_from(entry.name()).is_err() || is_reserved_header(entry.name()))
        {
            return entry.error(format!("`{}` is no header that an argument may set", entry.name()));
        }
        if place_of(entry.name()) != *place {
            return entry.error(format!("`path` or `body` already says where `{}` goes", entry.name()));
        }
        if place.is_none() && whole_body.is_some() {
            return entry.error("no argument can join a body that `body` gives whole");
        }
    }
    if let Some(body) = whole_body
        && schema.root["additionalProperties"] != false
    {
        return body.error("beside `body`, an argument that `parameters` does not list would be sent nowhere");
    }
    for name in &placeholders {
        require(&mut schema.root, name);
    }

    let renames = Renames::apply(&mut schema);
    let offered = |name: &str| renames.offered(name).to_owned();
    let parameter = |name: &String| {
        place_of(name).map(|place| Parameter {
            argument: offered(name),
            name: name.clone(),
            place,
            layout: Layout::default_in(place),
        })
    };
    let in_body: Vec<&String> = names.iter().filter(|name| place_of(name).is_none()).collect();
    let takes_others = has_body_by_default && schema.root["additionalProperties"] != false;
    let encoding = Encoding::of(&media_type);
    let source = match whole_body_name {
        Some(name) => Source::Whole(offered(name)),
        None if matches!(encoding, Encoding::Text | Encoding::Binary) => {
            return fields.owner().error(format!("a body of {media_type} needs `body` to name its argument"));
        }
        None => Source::Rest(renames.0.iter().map(|(wire, offered)| (offered.clone(), wire.clone())).collect()),
    };
    let mut files = BTreeMap::new();
    for name in &in_body {
        let property = &mut schema.root["properties"][offered(name)];
        if encoding == Encoding::Binary {
            *property = file_schema();
        } else if encoding == Encoding::Multipart && whole_body_name.is_some() {
            with_files(property, &Value::Null, &mut files, &schema.definitions);
        } else if encoding == Encoding::Multipart {
            let mut alone = json!({ "properties": { *name: property } });
            with_files(&mut alone, &Value::Null, &mut files, &schema.definitions);
            *property = alone["properties"][name].take();
        }
    }
    let body = (!in_body.is_empty() || takes_others).then_some(Body {
        media_type,
        encoding,
        source,
        required: has_body_by_default,
        fields: files,
    });
    if let Some(idle) = fields.get("content_type")
        && body.is_none()
    {
        return idle.error("`content_type` has no effect, since no argument goes to a body");
    }
    let parameters = names.iter().filter_map(parameter).collect();
    Some(Described {
        schema,
        renames: renames.0.clone(),
        template: Template { route: route.clone(), parameters, body, accept },
    })
}

fn read_method(setting: Setting<'_>) -> Option<Method> {
    let name = setting.text()?.to_uppercase();
    let method = Method::from_bytes(name.as_bytes()).ok().filter(|_| METHODS.contains(&name.as_str()));
    method.or_else(|| setting.must_be(format!("one of {}", METHODS.join(", "))))
}

fn read_path(setting: Setting<'_>) -> Option<String> {
    let text = setting.text()?;
    let (path, query) = text.split_once('?').unwrap_or((text, ""));
    let is_paired = pieces(path).iter().all(|(literal, _)| !literal.contains(['{', '}']));
    match path.starts_with('/') && is_paired && !query.contains('{') && !text.contains('#') {
        true => Some(text.to_owned()),
        false => setting.must_be("a path such as /orders/{id}, with no placeholder in a query"),
    }
}

fn read_media_type(setting: Setting<'_>) -> Option<String> {
    let text = setting.text()?;
    text.parse::<mime::Mime>()
        .ok()
        .map(|_| text.to_owned())
        .or_else(|| setting.must_be("a media type such as application/json"))
}
