//! `reach init --source graphql`: keeps a schema in the project, from a file or by introspection.

use apollo_compiler::Schema;
use apollo_compiler::validation::Valid;
use reach_catalog::{Receptor, document};
use serde_json::{Value, json};

use super::query::{self, Selection};
use super::{FORM, GraphQl, arguments, in_words, introspection, parse_schema, post, read_schema};
use crate::attempt::Attempt;
use crate::import::{Draft, Entry, Exploration, Found, Import, Source};
use crate::offers::Offer;

impl Source for GraphQl {
    fn origin_key(&self) -> &'static str {
        "field"
    }

    fn draft(&self, spec: &str, import: &Import) -> Result<Vec<Draft>, String> {
        import.over_http(spec)
    }

    fn explore(&self, receptor: &Receptor<'_>, import: &Import) -> Option<Exploration> {
        let upstream = import.upstream_to_ask(receptor)?;
        let (file, limit) = (import.spec_file().map(ToOwned::to_owned), receptor.limits.document);
        let attempt = Attempt::exploring(receptor, upstream.masker(), import.lender.clone());
        let old = receptor.fields.text("spec").and_then(|path| read_schema(&receptor.path(path), limit).ok());
        Some(Box::pin(async move {
            let text = match file {
                Some(file) => {
                    let text = document::read(&file, limit)
                        .map_err(|fault| format!("{} cannot be read: {fault}", file.display()))?;
                    reach_core::json::parse(&text).map_or(Ok(text), |answer| introspected(&answer))?
                }
                None => introspected(
                    &attempt.explore(post(&upstream, &json!({ "query": introspection::QUERY }), &attempt)).await?,
                )?,
            };
            let mut found = offered(
                &attempt.receptor,
                &parse_schema(&text).map_err(|why| format!("its schema cannot be read: {why}"))?,
            );
            found = found.after(old.map(|old| offered(&attempt.receptor, &old)));
            found.pinned = Some(("schema.graphql", text.into()));
            Ok(found)
        }))
    }
}

fn introspected(answer: &Value) -> Result<String, String> {
    introspection::schema_text(answer).ok_or_else(|| {
        let errors = answer["errors"].as_array().map(|errors| format!(" ({})", in_words(errors))).unwrap_or_default();
        format!("it does not tell its schema{errors}; give --spec the schema's file, and --base-url the endpoint")
    })
}

fn offered(receptor: &str, schema: &Valid<Schema>) -> Found {
    let mut found = Found::default();
    let definitions = arguments::definitions(schema);
    let depth = FORM.keys.default_of("depth", |depth| depth.count());
    for Offer { id, origin, item } in query::roots(receptor, schema) {
        match item.query(schema, &Selection::Depth(depth)) {
            Ok(query) => {
                if item.may_be_namespace(schema) {
                    found.notes.push(format!(
                        "{id} may only group other mutations, so it selects nothing until you give it a `selection`"
                    ));
                }
                let shape = json!([
                    query.text,
                    item.field.description.as_deref(),
                    arguments::of(item.field, schema, &definitions).full()
                ]);
                found.offers.push(Offer {
                    id,
                    origin,
                    item: Entry {
                        reads: item.is_query,
                        shape: reach_core::json::digest(shape).into(),
                        keys: Value::Null,
                    },
                });
            }
            Err(why) => found.skip(&origin, why),
        }
    }
    found
}
