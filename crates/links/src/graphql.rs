//! Receptors of `type: graphql`: each root field of a schema is a tool, and its arguments travel as variables.

mod arguments;
mod errors;
mod import;
mod introspection;
mod query;

use apollo_compiler::Schema;
use apollo_compiler::validation::Valid;
use async_trait::async_trait;
use reach_catalog::{Definition, Fields, Form, Key, Keys, Receptor, ReceptorType, Shape, document};
use reach_core::text::clip;
use reach_core::{
    Arguments, Bounds, Envelopes, Failure, Hints, Link, LinkError, Permit, Principal, Probed, Reply, Services, Ticket,
};
use serde_json::{Value, json};

use self::errors::{Complaints, in_words};
use self::query::{Query, Root, Selection};
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::http::{HTTP_KEYS, Partial, Post, TEXT_KEYS, Upstream, parse_json};
use crate::offers::{chosen, read_spec};
use crate::parameters::Renames;

const FORM: Form = Form {
    description: "A GraphQL server.",
    keys: Keys::new(&[
        Key::new("spec", Shape::Text, "The stored schema, relative to `receptors/`.").required(),
        DEPTH,
        Key::NETWORK,
    ]),
    shared: &[&HTTP_KEYS, &TEXT_KEYS],
    requires: &["base_url"],
    operation_keys: Keys::new(&[
        Key::new("field", Shape::Text, "The field that the operation is pinned to: `query.NAME` or `mutation.NAME`."),
        Key::new("selection", Shape::Text, "The fields to select, in place of `depth`."),
        DEPTH,
    ]),
    shared_by_operations: &[&HTTP_KEYS, &TEXT_KEYS],
    ..Form::PLAIN
};

const DEPTH: Key = Key::new("depth", Shape::Count(1, 20), "How many levels of fields are selected.").default("3");

const NOTE_LENGTH: usize = 2000;

pub(crate) struct GraphQl;

struct GraphQlLink {
    upstream: Upstream,
    field: String,
    query: String,
    renames: Renames,
    /// The lists of errors that a mutation's payload may have.
    complaints: Vec<Complaints>,
}

impl ReceptorType for GraphQl {
    fn name(&self) -> &'static str {
        "graphql"
    }

    fn forms(&self) -> &'static [Form] {
        &[FORM]
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let fields = receptor.fields;
        let shared = Partial::of(receptor);
        let depth = fields.or_default("depth", |depth| depth.capped_count());
        let schema = read_spec(receptor, read_schema).unwrap_or_else(|| Valid::assume_valid(Schema::new()));
        let offers = query::roots(receptor.id, &schema);
        let definitions = arguments::definitions(&schema);
        let settings = |own: Option<&Fields<'_>>| {
            let written = own.and_then(|own| own.text("selection")).map(str::to_owned);
            let own_depth = own.and_then(|own| own.get("depth")?.capped_count());
            if let Some(depth) = own.and_then(|own| own.get("depth"))
                && written.is_some()
            {
                depth.report("`depth` has no effect beside `selection`");
            }
            let selection = written.map_or(Selection::Depth(own_depth.unwrap_or(depth)), Selection::Written);
            let upstream = own.map_or_else(|| shared.clone(), |own| shared.overridden_by(own, receptor));
            (selection, upstream)
        };
        let define = |(id, (selection, upstream), root): (&str, (Selection, Partial), &Root<'_>)| {
            let listed = receptor.operations.iter().flatten().find(|operation| operation.id == id);
            let place = listed.map_or(fields.owner(), |operation| {
                operation.fields.get("selection").unwrap_or(operation.fields.owner())
            });
            let report = |why| match selection {
                Selection::Written(_) => place.report(format!("`selection` cannot be used: {why}")),
                Selection::Depth(_) => place.warn(format!("`{id}` is not offered: {why}")),
            };
            let Query { text: query, complaints } = root.query(&schema, &selection).map_err(report).ok()?;
            let mut arguments = arguments::of(root.field, &schema, &definitions);
            let renames = Renames::apply(&mut arguments);
            let field = root.field.name.to_string();
            Some(Definition {
                id: id.to_owned(),
                description: root.field.description.as_deref().map_or_else(|| root.to_string(), str::to_owned),
                reads: root.is_query,
                schema: arguments,
                imported: true,
                renames: renames.0.clone(),
                returns: None,
                tags: Vec::new(),
                link: Box::new(GraphQlLink {
                    upstream: upstream.complete(receptor.id)?,
                    field,
                    query,
                    renames,
                    complaints,
                }),
            })
        };
        chosen(receptor, "field", &offers, settings).into_iter().filter_map(define).collect()
    }
}

#[async_trait]
impl Link for GraphQlLink {
    fn destination(&self) -> String {
        format!("{} {}", self.upstream.base_url, self.query)
    }

    async fn ready(&self, principal: &Principal, services: &Services) -> Result<(), Failure> {
        self.upstream.ready(principal, services).await
    }

    fn ways(&self) -> Vec<(String, Option<String>)> {
        self.upstream.ways()
    }

    fn listener(&self) -> Option<String> {
        self.upstream.listener()
    }

    async fn probe(&self, principal: &Principal, bounds: Bounds, services: &Services) -> Result<Probed, Failure> {
        self.upstream.probe(false, principal, bounds, services).await
    }

    fn preview(&self, arguments: &Arguments, principal: &Principal) -> Value {
        self.upstream.preview("", self.body(arguments), principal)
    }

    fn hints(&self) -> Hints {
        Hints { envelopes: Envelopes::OfWrites, ..Hints::default() }
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError> {
        let attempt = Attempt::new(&self.upstream.receptor, self.upstream.masker(), permit, bounds, services);
        let work = async { self.reply(post(&self.upstream, &self.body(permit.arguments()), &attempt).await?, bounds) };
        attempt.run(work).await
    }

    async fn connect(&self, ticket: &Ticket, code: &str, services: &Services) -> Result<(), Failure> {
        self.upstream.connect(ticket, code, services).await
    }
}

impl GraphQlLink {
    fn body(&self, arguments: &Arguments) -> Value {
        json!({ "query": self.query, "variables": self.renames.restore(arguments) })
    }

    fn reply(&self, mut response: Value, bounds: Bounds) -> Result<Reply, Fault> {
        let data = response.get_mut("data").and_then(|data| data.get_mut(&self.field)).map(Value::take);
        let mut reply = match (data, response["errors"].as_array().filter(|errors| !errors.is_empty())) {
            (Some(data), None) => Reply::from(data),
            (None, None) => return Err(Fault::Failed("its answer has neither data nor errors".to_owned())),
            (None | Some(Value::Null), Some(errors)) => {
                return Err(errors::fault(errors, response.get("data").is_some()));
            }
            (Some(data), Some(errors)) => {
                let note = format!("A part of the result is missing: {}", clip(&in_words(errors), NOTE_LENGTH));
                Reply { note: Some(note), is_partial: true, ..data.into() }
            }
        };
        let complaints = Complaints::take_all(&self.complaints, &mut reply.data);
        if complaints.is_empty() || !bounds.heeds_envelopes {
            return Ok(reply);
        }
        if !reply.is_partial && !Complaints::leave_a_result(&self.complaints, &reply.data) {
            return Err(errors::refusal(&complaints));
        }
        // Some servers give the thing as it stands beside their refusal, and others what they did manage.
        Err(Fault::Declined(format!("{}. Beside that it gave {}", in_words(&complaints), *reply.data)))
    }
}

async fn post(upstream: &Upstream, body: &Value, attempt: &Attempt) -> Result<Value, Fault> {
    let response =
        upstream.post(&Post::json(body, "application/graphql-response+json, application/json"), attempt).await?;
    let response = upstream.read(response, attempt).await?;
    // A server may give any status to an operation that failed while it ran. Only the body shows that it did run.
    let has_begun = |body: &Value| {
        body.get("data").is_some_and(Value::is_object)
            || body["errors"].as_array().is_some_and(|errors| errors.iter().any(|error| error["path"].is_array()))
    };
    if response.status.is_client_error()
        && let Ok(text) = str::from_utf8(&response.body)
        && let Ok(body) = parse_json(text)
        && has_begun(&body)
    {
        return Ok(body);
    }
    Ok(upstream.interpret(response, attempt).await?.data.into())
}

fn read_schema(path: &std::path::Path, limit: usize) -> Result<Valid<Schema>, String> {
    parse_schema(&document::read(path, limit).map_err(|fault| fault.to_string())?)
}

/// The schema is not validated as a whole: real ones use directives that they do not declare.
fn parse_schema(text: &str) -> Result<Valid<Schema>, String> {
    let built =
        Schema::builder().adopt_orphan_extensions().ignore_builtin_redefinitions().parse(text, "schema").build();
    built.map(Valid::assume_valid).map_err(|failed| query::first_fault(&failed.errors))
}
