//! Gathers an operation's parameters and body into one flat object of arguments.

use std::collections::{BTreeMap, HashSet};

use http::{HeaderName, Method};
use reach_core::json::plain;
use reach_core::names;
use serde_json::{Value, json};

use crate::api::Found;
use crate::body::{self, Declared};
use crate::document::{Document, flag, items, members};
use crate::flatten::PlainObject;
use crate::keywords::describe;
use crate::layouts::{layout_of, swagger_layout};
use crate::schemas::Schemas;
use crate::{Body, Encoding, Layout, Parameter, Place, Route, Source, Style, is_reserved_header};

/// How many of an optional body's required members each member names. The first of those names them all,
/// so the same arguments are valid, and the schema does not grow with the square of the body.
const NAMED_BY_EACH: usize = 16;

/// An operation's arguments, and where each goes.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) arguments: PlainObject,
    pub(crate) renames: Vec<(String, String)>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Option<Body>,
    pub(crate) notes: Vec<String>,
}

/// A parameter before it has a name among the arguments.
struct Unnamed {
    name: String,
    place: Place,
    layout: Layout,
    required: bool,
    schema: Value,
}

impl Inputs {
    /// `supplied` tells the parameters that the gateway fills in, such as an API key.
    pub(crate) fn read<'a>(
        found: &Found<'a>,
        document: Document<'a>,
        schemas: &mut Schemas<'a>,
        supplied: &dyn Fn(Place, &str) -> bool,
    ) -> Result<Self, String> {
        let mut inputs = Self::default();
        let declared = declared_parameters(found, document)?;
        let mut parameters = Vec::new();
        for source in &declared {
            parameters.extend(inputs.read_parameter(source, &found.route, document, schemas, supplied)?);
        }
        inputs.add_undeclared(&found.route, &mut parameters);
        let body = match found.operation.get("requestBody") {
            Some(body) => body::request_body(body, document, schemas)?,
            None => body::swagger_body(
                &declared,
                found.operation.get("consumes").unwrap_or(&document.root["consumes"]),
                document,
                schemas,
            ),
        };
        let wire_names: HashSet<String> = parameters.iter().map(|parameter| parameter.name.clone()).collect();
        for parameter in parameters {
            inputs.add_parameter(parameter, &wire_names);
        }
        if let Some(body) = body
            && found.route.method != Method::HEAD
        {
            inputs.add_body(body, schemas);
        }
        Ok(inputs)
    }

    /// One parameter, or `None` if it is no argument of its own. An unusable one is an error only if it is required.
    fn read_parameter<'a>(
        &mut self,
        source: &'a Value,
        route: &Route,
        document: Document<'a>,
        schemas: &mut Schemas<'a>,
        supplied: &dyn Fn(Place, &str) -> bool,
    ) -> Result<Option<Unnamed>, String> {
        let required = flag(&source["required"]) == Some(true);
        let name = source.get("name").map(plain).unwrap_or_default();
        let place = source["in"].as_str().and_then(Place::parse);
        let problem = match place {
            _ if source["in"] == "body" || source["in"] == "formData" => return Ok(None),
            Some(Place::Header) if is_reserved_header(&name) => return Ok(None),
            Some(place) if supplied(place, &name) => return Ok(None),
            Some(Place::Query) if route.split().1.split('&').any(|pair| is_fixed(pair, &name)) => return Ok(None),
            Some(Place::Path) if placeholder(route, &name).is_none() => {
                self.notes.push(format!("the path has no place for the parameter `{name}`, so it is left out"));
                return Ok(None);
            }
            _ if name.is_empty() => "a parameter has no name".to_owned(),
            None => format!("the parameter `{name}` is in {}, which is no part of a request", source["in"]),
            Some(Place::Header | Place::Cookie) if HeaderName::try_from(&name).is_err() => {
                format!("`{name}` cannot be the name of a header or a cookie")
            }
            Some(place) => return Ok(Some(describe_parameter(source, name, place, route, document, schemas))),
        };
        if required {
            return Err(problem);
        }
        self.notes.push(format!("{problem}, so it is left out"));
        Ok(None)
    }

    /// Adds each placeholder that the document does not declare as a required parameter, which is all it can be.
    fn add_undeclared(&mut self, route: &Route, parameters: &mut Vec<Unnamed>) {
        for name in route.placeholders() {
            if !parameters.iter().any(|parameter| parameter.place == Place::Path && parameter.name == name) {
                self.notes.push(format!("`{{{name}}}` is not declared, and is taken as text"));
                parameters.push(Unnamed {
                    name: name.to_owned(),
                    place: Place::Path,
                    layout: Layout::default_in(Place::Path),
                    required: true,
                    schema: json!({ "type": "string" }),
                });
            }
        }
    }

    fn add_parameter(&mut self, parameter: Unnamed, wire_names: &HashSet<String>) {
        let Unnamed { name, place, layout, required, schema } = parameter;
        let is_second = self.parameters.iter().any(|earlier| earlier.name == name);
        let argument = if is_second {
            self.offer(&format!("{name}_{}", place.as_str()), wire_names, false)
        } else {
            self.offer(&name, wire_names, true)
        };
        self.arguments.properties.insert(argument.clone(), schema);
        if required {
            self.arguments.required.insert(argument.clone());
        }
        self.parameters.push(Parameter { argument, name, place, layout });
    }

    fn add_body(&mut self, declared: Declared, schemas: &Schemas<'_>) {
        let Declared { media_type, encoding, required, schema, fields } = declared;
        let is_free = |name: &String| {
            self.parameters.iter().all(|parameter| parameter.name != *name && parameter.argument != *name)
        };
        let is_object = matches!(encoding, Encoding::Json | Encoding::Form | Encoding::Multipart);
        let object = PlainObject::of(&schema, &schemas.definitions)
            .filter(|object| is_object && object.properties.keys().all(is_free));
        let source = match object {
            Some(object) => Source::Rest(self.add_members(object, required)),
            None => {
                let name = if is_free(&"body".to_owned()) { "body" } else { "request_body" };
                let name = self.offer(name, &HashSet::new(), false);
                self.arguments.properties.insert(name.clone(), schema);
                if required {
                    self.arguments.required.insert(name.clone());
                }
                Source::Whole(name)
            }
        };
        self.body = Some(Body { media_type, encoding, source, required, fields });
    }

    /// Puts a body's properties beside the parameters, and returns the wire names of those that were renamed.
    fn add_members(&mut self, object: PlainObject, is_required: bool) -> BTreeMap<String, String> {
        let wire_names: HashSet<String> = object.properties.keys().cloned().collect();
        let mut offered = BTreeMap::new();
        for (name, schema) in object.properties {
            let argument = self.offer(&name, &wire_names, true);
            self.arguments.properties.insert(argument.clone(), schema);
            offered.insert(name, argument);
        }
        let required: Vec<&String> = object.required.iter().map(|name| &offered[name]).collect();
        for (name, argument) in &offered {
            let mut needs = indexmap::IndexSet::new();
            if let Some(declared) = object.dependent_required.get(name) {
                needs.extend(items(declared).filter_map(|need| offered.get(need.as_str()?)));
            }
            // A body that may be left out has its required members only once it has any.
            if !is_required {
                let named = if required.first() == Some(&argument) { usize::MAX } else { NAMED_BY_EACH };
                needs.extend(required.iter().copied().take(named));
            }
            needs.shift_remove(argument);
            if !needs.is_empty() {
                self.arguments.dependent_required.insert(argument.clone(), needs.into_iter().cloned().collect());
            }
        }
        if is_required {
            self.arguments.required.extend(required.into_iter().cloned());
        }
        self.arguments.others = object.others;
        offered
            .into_iter()
            .filter(|(name, argument)| name != argument)
            .map(|(name, argument)| (argument, name))
            .collect()
    }

    /// A free name that vendors accept. With `accept_both`, `name` itself goes on working too.
    fn offer(&mut self, name: &str, wire_names: &HashSet<String>, accept_both: bool) -> String {
        let is_taken = |other: &str| {
            self.arguments.properties.contains_key(other) || (other != name && wire_names.contains(other))
        };
        let argument = names::unique(&names::safe_argument(name), names::MAX_LENGTH, is_taken);
        if accept_both && argument != name {
            self.renames.push((name.to_owned(), argument.clone()));
        }
        argument
    }
}

/// The parameters of the path and of the operation, which wins where both have the same one.
fn declared_parameters<'a>(found: &Found<'a>, document: Document<'a>) -> Result<Vec<&'a Value>, String> {
    let mut parameters: Vec<&Value> = Vec::new();
    for parameter in items(&found.item["parameters"]).chain(items(&found.operation["parameters"])) {
        let parameter = document.resolve(parameter)?;
        let place = parameter["in"].as_str().and_then(Place::parse).unwrap_or(Place::Query);
        let same_name = |other: &Value| place.same_name(&plain(&other["name"]), &plain(&parameter["name"]));
        match parameters
            .iter_mut()
            .find(|other| other["in"] == parameter["in"] && (same_name(other) || other["in"] == "body"))
        {
            Some(earlier) => *earlier = parameter,
            None => parameters.push(parameter),
        }
    }
    Ok(parameters)
}

fn describe_parameter<'a>(
    source: &'a Value,
    name: String,
    place: Place,
    route: &Route,
    document: Document<'a>,
    schemas: &mut Schemas<'a>,
) -> Unnamed {
    let mut layout = if document.is_swagger { swagger_layout(source, place) } else { layout_of(source, place) };
    let mut schema = match members(&source["content"]).next() {
        Some((media_type, content)) => {
            if Encoding::of(media_type) == Encoding::Json {
                layout.style = Style::Json;
            }
            schemas.convert(&content["schema"])
        }
        // Swagger 2 has the keywords on the parameter itself, and some later documents still do.
        None => schemas.convert(source.get("schema").unwrap_or(source)),
    };
    if let Some(description) = describe(source) {
        schema["description"] = description;
    }
    let required = place == Place::Path || flag(&source["required"]) == Some(true);
    let name = match placeholder(route, &name) {
        Some(written) if place == Place::Path => written.to_owned(),
        _ => name,
    };
    Unnamed { name, place, layout, required, schema }
}

/// The placeholder that stands for `name`. Some tools mark one as `{+name}` or `{name+}`.
fn placeholder<'a>(route: &'a Route, name: &str) -> Option<&'a str> {
    let all = route.placeholders();
    all.iter()
        .find(|written| **written == name)
        .or_else(|| all.iter().find(|written| written.trim_matches(['+', '*']) == name))
        .copied()
}

/// Whether a `pair` that is written into the path gives the query parameter `name` its value.
fn is_fixed(pair: &str, name: &str) -> bool {
    !pair.is_empty() && pair.split('=').next() == Some(name) && !pair.contains('{')
}
