//! Origins for the arguments that have none: where their values came from in the record, or else what the schemas suggest.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use reach_catalog::{Catalog, Level, Tool};
use reach_core::{AuditRecord, Language, MASK, Schema, Status, Verdict};
use reach_policy::origins::Survey;
use serde_json::{Map, Value, json};

use super::arguments::{Kind, is_text, kind_of, properties, words_of};
use super::{Proposal, Replies, has_verdict};

const USER: &str = "user";

/// How many results are proposed as sources for one argument.
const MOST_SOURCES: usize = 3;

/// How many values a source must have given to be taken for more than an accident.
const FEWEST_VALUES: usize = 2;

/// How many tools get a proposal although the record has no call of theirs.
const MOST_UNCALLED: usize = 10;

/// How deep in a reply's schema a field is looked for.
const DEPTH: usize = 4;

/// One recorded call.
struct Observation {
    is_rejected: bool,
    /// By argument, for each of its values, the sources that would have given it an origin.
    sources: BTreeMap<String, Vec<BTreeSet<String>>>,
}

/// The origins that are proposed for one tool, by argument.
type Origins = BTreeMap<String, Vec<String>>;

pub(super) fn propose(
    catalog: &Catalog,
    replies: &Replies,
    calls: &[AuditRecord],
    language: Language,
) -> Vec<Proposal> {
    let observed = observe(catalog, calls);
    let observations = |tool: &Tool| observed.get(tool.name.as_str()).map_or(&[][..], Vec::as_slice);
    let mut tools: Vec<&Tool> =
        catalog.tools().map(AsRef::as_ref).filter(|tool| open_arguments(tool).next().is_some()).collect();
    // The most called come first, and then those that run unattended and can send something away.
    tools.sort_by_cached_key(|tool| {
        let riskiest = open_arguments(tool).map(|(_, kind)| kind).min();
        (std::cmp::Reverse(observations(tool).len()), tool.level == Level::RequireConfirm, riskiest)
    });
    let called = tools.partition_point(|tool| !observations(tool).is_empty());
    tools.truncate(called + MOST_UNCALLED);

    let proposal = |tool: &Tool| {
        let seen = observations(tool);
        let sources_for = |(name, kind): (&String, Kind)| {
            let mut sources = from_record(name, seen);
            if sources.is_empty() {
                sources = from_schemas(catalog, replies, tool, name, kind);
            }
            (name.clone(), [vec![USER.to_owned()], sources].concat())
        };
        let origins: Origins = open_arguments(tool).map(sources_for).collect();
        let name = &tool.name;
        Proposal {
            name: format!("origins:{name}"),
            tool: name.clone(),
            loosens: false,
            title: language.pick(
                format!("Hold {name} if a value has no known origin"),
                format!("当值的来源不明时，让 {name} 等待审批"),
            ),
            evidence: evidence(tool, &origins, seen, language),
            change: change(tool, &origins),
        }
    };
    tools.into_iter().map(proposal).collect()
}

/// The risky arguments of `tool` that have no origin. Of a read, only a web address carries anything away.
fn open_arguments(tool: &Tool) -> impl Iterator<Item = (&String, Kind)> {
    let origins = &tool.safeguards.origins;
    let is_open = move |(name, kind): &(&String, Kind)| {
        let has_origin = origins.arguments.iter().any(|(names, _)| names.first() == Some(name));
        let is_covered = has_origin || (*kind == Kind::Url && origins.urls.is_some());
        !is_covered && tool.link.plan().is_none() && (tool.write || *kind == Kind::Url)
    };
    properties(tool).filter_map(|(name, schema)| Some((name, kind_of(name, schema)?))).filter(is_open)
}

/// Goes through each session in order, and notes for each call where its values could have come from.
fn observe<'a>(catalog: &'a Catalog, calls: &[AuditRecord]) -> HashMap<&'a str, Vec<Observation>> {
    let mut sessions = HashMap::<_, Survey>::new();
    let mut observed = HashMap::<&str, Vec<Observation>>::new();
    for call in calls.iter().filter(|call| call.incomplete.is_none()) {
        let survey = sessions.entry((&call.caller, &call.user, &call.session)).or_default();
        let is_believed = call
            .caller
            .as_ref()
            .and_then(|name| catalog.caller(name))
            .is_some_and(|caller| caller.may_relay_confirmation);
        if let Some(words) = call.routing.as_ref().and_then(|routing| routing.words.as_ref()).filter(|_| is_believed) {
            survey.hear(words);
        }
        let Some(tool) = call.tool.as_ref().and_then(|name| catalog.tool(name)) else { continue };
        if call.held || call.attempts.is_some() {
            let sources_of = |(name, _): (&String, Kind)| {
                let given =
                    call.arguments[name].as_array().map_or(std::slice::from_ref(&call.arguments[name]), Vec::as_slice);
                let values = given.iter().filter(|value| !value.is_null());
                (
                    name.clone(),
                    values
                        .map(|value| if value == MASK { BTreeSet::new() } else { survey.sources_of(value) })
                        .collect(),
                )
            };
            let observation = Observation {
                is_rejected: has_verdict(call, Verdict::Rejected),
                sources: open_arguments(tool).map(sources_of).collect(),
            };
            observed.entry(&tool.name).or_default().push(observation);
        }
        if let Some(result) =
            call.result.as_ref().filter(|_| call.status == Some(Status::Success) && tool.link.plan().is_none())
        {
            survey.see(tool, &call.arguments, result);
        }
    }
    observed
}

/// The few results that gave most of the values of the argument `name`, but for those that the user gave.
fn from_record(name: &str, seen: &[Observation]) -> Vec<String> {
    let accepted = seen.iter().filter(|observation| !observation.is_rejected);
    let mut unexplained: Vec<&BTreeSet<String>> =
        accepted.flat_map(|observation| &observation.sources[name]).filter(|sources| !sources.contains(USER)).collect();
    let mut chosen = Vec::new();
    while chosen.len() < MOST_SOURCES {
        let mut counts = BTreeMap::<&String, usize>::new();
        for source in unexplained.iter().copied().flatten() {
            *counts.entry(source).or_default() += 1;
        }
        // Small numbers stand in many fields by chance, so of two that gave as many, the likelier name wins.
        let best = counts.into_iter().max_by_key(|(source, count)| (*count, is_namesake(source, name)));
        let Some((best, _)) = best.filter(|(_, count)| *count >= FEWEST_VALUES) else { break };
        unexplained.retain(|sources| !sources.contains(best));
        chosen.push(best.clone());
    }
    chosen
}

fn is_namesake(source: &str, argument: &str) -> bool {
    words_of(source).last() == words_of(argument).last()
}

/// The reads of the same receptor whose replies have a field for the argument `name` of `tool`.
fn from_schemas(catalog: &Catalog, replies: &Replies, tool: &Tool, name: &str, kind: Kind) -> Vec<String> {
    let wanted = words_of(name);
    // `order_id` is about orders, and a bare `id` is about whatever its tool is.
    let things = if wanted.len() > 1 {
        wanted[..wanted.len() - 1].to_vec()
    } else {
        words_of(tool.own_name()).into_iter().skip(1).collect()
    };
    let source_in = |read: &Tool| {
        let is_about_thing = words_of(read.own_name()).iter().any(|word| things.contains(word));
        let is_directory = words_of(read.own_name())
            .iter()
            .any(|word| ["contact", "user", "member", "customer"].contains(&word.as_str()));
        let schema = read.returns.as_ref().map(|returns| &returns.schema).or(replies.get(&read.name))?;
        let suits = |field: &&String| match kind {
            Kind::Id if words_of(field) == wanted => wanted.len() > 1 || is_about_thing,
            Kind::Id => is_about_thing && words_of(field)[..] == wanted[wanted.len() - 1..],
            Kind::Address => is_directory && (words_of(field) == wanted || words_of(field) == ["email"]),
            Kind::Url => false,
        };
        let field = fields_of(schema).into_iter().find(suits)?;
        Some((!is_about_thing, format!("{}.{field}", read.name)))
    };
    // A read that needs this very value could only echo it.
    let takes_it = |read: &Tool| properties(read).any(|(own, _)| words_of(own) == wanted);
    let reads = catalog.tools().filter(|read| !read.write && read.receptor == tool.receptor && !takes_it(read));
    let mut sources: Vec<(bool, String)> = reads.filter_map(|read| source_in(read)).collect();
    sources.sort_by_key(|(is_indirect, source)| (*is_indirect, source.len()));
    sources.into_iter().take(MOST_SOURCES).map(|(_, source)| source).collect()
}

/// The names of the fields in a reply with this `schema`, the outer ones first.
fn fields_of(schema: &Schema) -> Vec<&String> {
    let mut fields = Vec::new();
    let mut entered = HashSet::new();
    let mut level = vec![&schema.root];
    for _ in 0..DEPTH {
        let targets = level.iter().filter(|node| Schema::reference(node).is_some_and(|name| entered.insert(name)));
        let targets: Vec<&Value> = targets.filter_map(|node| schema.target(node)).collect();
        level.extend(targets);
        fields.extend(level.iter().filter_map(|node| node["properties"].as_object()).flat_map(Map::keys));
        level = level.into_iter().flat_map(Schema::children).collect();
    }
    fields
}

fn evidence(tool: &Tool, origins: &Origins, seen: &[Observation], language: Language) -> String {
    let arguments = origins.keys().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if seen.is_empty() {
        return language.pick(
            format!("By the schema, a misled model could do harm through {arguments}. The record has no call to try this on."),
            format!("从 schema 看，被误导的模型可以通过 {arguments} 造成损害。记录中还没有可供验证的调用。"),
        );
    }
    let would_pass = |observation: &&Observation| {
        let is_known =
            |name: &String, sources: &BTreeSet<String>| origins[name].iter().any(|source| sources.contains(source));
        observation.sources.iter().all(|(name, values)| values.iter().all(|sources| is_known(name, sources)))
    };
    let (total, passed) = (seen.len(), seen.iter().filter(would_pass).count());
    let rejected = seen.iter().filter(|observation| observation.is_rejected).count();
    let missed = seen.iter().filter(would_pass).filter(|observation| observation.is_rejected).count();
    let mut text = language.pick(
        format!(
            "In {passed} of the last {total} calls, the record shows such an origin for each value of {arguments}."
        ),
        format!("最近 {total} 次调用中有 {passed} 次，记录显示 {arguments} 的每个值都有这样的来源。"),
    );
    if tool.level == Level::RequireConfirm {
        text += &language.pick(
            format!(" With `level: execute` as well, those would have run, and among them {missed} of the {rejected} that were rejected."),
            format!("如果再设置 `level: execute`，这些调用就会直接执行，其中包括被拒绝的 {rejected} 次中的 {missed} 次。"),
        );
    }
    text
}

fn change(tool: &Tool, origins: &Origins) -> Map<String, Value> {
    let arguments: Value = origins.iter().map(|(name, sources)| (name.clone(), json!({ "origin": sources }))).collect();
    let mut change = Map::from_iter([("arguments".to_owned(), arguments)]);
    let has_text = properties(tool).any(|(name, schema)| is_text(name, schema));
    if has_text && tool.safeguards.origins.urls.is_none() {
        change.insert("url_origin".to_owned(), json!([USER]));
    }
    change
}
