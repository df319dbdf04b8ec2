//! Which tools have which terms, weighted as BM25F does.

use std::collections::HashMap;

use reach_catalog::{Catalog, Tool};
use reach_core::Schema;
use serde_json::Value;

use crate::terms::{Kind, each_term, normalized, runs};

/// How soon further occurrences of a term stop counting; BM25's `k1`.
const SATURATION: f32 = 1.2;

const SCHEMA_DEPTH: usize = 4;

/// The most texts that are indexed of one schema. A large body's further members say little about the tool, and
/// would make the index as large as the API.
const SCHEMA_TEXTS: usize = 150;

/// The parts of a tool that are each held to their own usual length.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Name,
    Claims,
    Examples,
    Parameters,
}

const FIELDS: usize = 4;

/// How much a field that is longer than usual is discounted; BM25's `b`.
const LENGTH_PENALTY: [f32; FIELDS] = [0.5, 0.5, 0.5, 0.75];

/// The inverted index. Tools are known by their places in the catalog's order.
pub(crate) struct Index {
    terms: HashMap<String, u32>,
    postings: Vec<Vec<Posting>>,
}

/// One term in one tool.
pub(crate) struct Posting {
    pub(crate) tool: u32,
    pub(crate) strength: f32,
    /// How much of the operation's name the term is.
    pub(crate) name_share: f32,
}

#[derive(Default)]
struct Builder {
    terms: HashMap<String, u32>,
    /// The terms of each run that has been seen. Stemming is slow, and a catalog repeats its words.
    runs: HashMap<String, Vec<(u32, Kind)>>,
}

#[derive(Default)]
struct Document {
    occurrences: Vec<(u32, Field, f32)>,
    lengths: [f32; FIELDS],
    name_words: Vec<u32>,
}

impl Index {
    pub(crate) fn build(catalog: &Catalog) -> Self {
        let mut builder = Builder::default();
        let documents: Vec<Document> = catalog.tools().map(|tool| builder.read(catalog, tool)).collect();
        let usual: [f32; FIELDS] = std::array::from_fn(|field| {
            let lengths = documents.iter().map(|document| document.lengths[field]).filter(|length| *length > 0.0);
            (lengths.clone().sum::<f32>() / lengths.count().max(1) as f32).max(1.0)
        });
        let mut postings: Vec<Vec<Posting>> = builder.terms.iter().map(|_| Vec::new()).collect();
        for (tool, mut document) in (0..).zip(documents) {
            let discounts: [f32; FIELDS] = std::array::from_fn(|field| {
                1.0 + LENGTH_PENALTY[field] * (document.lengths[field] / usual[field] - 1.0)
            });
            document.occurrences.sort_unstable_by_key(|(term, ..)| *term);
            for same in document.occurrences.chunk_by(|one, other| one.0 == other.0) {
                let term = same[0].0;
                let count: f32 = same.iter().map(|(_, field, weight)| weight / discounts[*field as usize]).sum();
                let in_name = document.name_words.iter().filter(|word| **word == term).count();
                postings[term as usize].push(Posting {
                    tool,
                    strength: count * (SATURATION + 1.0) / (count + SATURATION),
                    name_share: in_name as f32 / document.name_words.len().max(1) as f32,
                });
            }
        }
        Self { terms: builder.terms, postings }
    }

    /// The tools that have `term`, in order.
    pub(crate) fn postings(&self, term: &str) -> &[Posting] {
        self.terms.get(term).map_or(&[], |term| &self.postings[*term as usize])
    }
}

impl Builder {
    fn read(&mut self, catalog: &Catalog, tool: &Tool) -> Document {
        let mut document = Document::default();
        let group = catalog.group_of(tool);
        let own_name = tool.own_name();
        for run in runs(own_name) {
            let words = self.terms_of(run).iter().filter(|(_, kind)| *kind == Kind::Word);
            document.name_words.extend(words.map(|(term, _)| *term));
        }
        let mut add = |field, weight, text: &str| self.add(&mut document, field, weight, text);
        add(Field::Name, 2.0, own_name);
        add(Field::Claims, 1.0, &tool.receptor);
        if let Some(group) = group {
            let choice = group.choices.iter().filter(|(_, name)| *name == tool.name).map(|(value, _)| value);
            for name in choice.chain([&group.name]) {
                add(Field::Claims, 1.0, name);
            }
        }
        for wording in group.map(|group| &group.wording).into_iter().chain([&tool.wording]) {
            for claim in wording.claims() {
                add(Field::Claims, 1.0, claim);
            }
            for example in &wording.examples {
                add(Field::Examples, 0.7, example);
            }
        }
        for (weight, text) in parameter_texts(tool.contract.offered()) {
            add(Field::Parameters, weight, text);
        }
        document
    }

    fn add(&mut self, document: &mut Document, field: Field, weight: f32, text: &str) {
        let text = normalized(text);
        // The rest of a URL after `://` is left out, since it leads to a manual and its words are not the tool's.
        let prose = text.split("://").enumerate().map(|(place, part)| match place {
            0 => part,
            _ => part.trim_start_matches(|c: char| c.is_ascii_graphic() && c != ')'),
        });
        for run in prose.flat_map(runs) {
            for (term, kind) in self.terms_of(run) {
                if *kind == Kind::Stop && field != Field::Name {
                    continue;
                }
                document.occurrences.push((*term, field, weight));
                document.lengths[field as usize] += f32::from(kind.has_length());
            }
        }
    }

    fn terms_of(&mut self, run: &str) -> &[(u32, Kind)] {
        if !self.runs.contains_key(run) {
            let mut found = Vec::new();
            each_term(run, |term, kind, _| {
                let next = self.terms.len() as u32;
                found.push((*self.terms.entry(term.to_owned()).or_insert(next), kind));
            });
            self.runs.insert(run.to_owned(), found);
        }
        &self.runs[run]
    }
}

/// The names, descriptions and choices of a tool's arguments, the outermost first, each with its weight.
fn parameter_texts(schema: &Schema) -> Vec<(f32, &str)> {
    let mut texts = Vec::new();
    let mut level = vec![&schema.root];
    for depth in 0..=SCHEMA_DEPTH {
        let mut next = Vec::new();
        for node in level.into_iter().flat_map(|node| [Some(node), schema.target(node)]).flatten() {
            if let Some(properties) = node["properties"].as_object() {
                texts.extend(properties.keys().map(|name| (0.6, name.as_str())));
            }
            if depth > 0
                && let Some(description) = node["description"].as_str()
            {
                texts.push((0.4, description));
            }
            if let Some(choices) = node["enum"].as_array() {
                texts.extend(choices.iter().filter_map(Value::as_str).take(30).map(|choice| (0.6, choice)));
            }
            if texts.len() >= SCHEMA_TEXTS {
                texts.truncate(SCHEMA_TEXTS);
                return texts;
            }
            next.extend(Schema::children(node).into_iter().take(SCHEMA_TEXTS.saturating_sub(next.len())));
        }
        level = next;
    }
    texts
}
