//! What stands between a tool's final arguments and its upstream: rules, their lookups, and who must agree.

use std::sync::Arc;

use reach_core::{Arguments, FieldNames};

use crate::chains::Chains;
use crate::problem::Place;
use crate::{Chain, Expression, Fields, Patterns, Scope, Sentence, Setting, Tool};

/// The policy of one tool, beyond its level.
#[derive(Debug, Clone, Default)]
pub struct Safeguards {
    /// Those of the operation, its receptor and the project. All of them apply.
    pub rules: Vec<Arc<Rule>>,
    /// The reads that rules and the summary may use.
    pub lookups: Vec<Arc<Lookup>>,
    /// What an approver reads first.
    pub summary: Option<Arc<Sentence>>,
    /// Who must agree at level `require-confirm`, if not just any approver.
    pub chain: Option<Chain>,
    /// Whether the user's own answer is enough at that level.
    pub user_confirms: bool,
    /// The fields that are masked in the audit log.
    pub sensitive: FieldNames,
    /// Where the operation is described.
    pub(crate) place: Option<Place>,
}

/// A condition on a call, and what follows from it.
#[derive(Debug)]
pub struct Rule {
    /// Its name, or else its file and line.
    pub name: String,
    /// The condition.
    pub when: Expression,
    /// What follows.
    pub effect: Effect,
    pub(crate) place: Place,
}

/// What follows from a rule.
#[derive(Debug)]
pub enum Effect {
    /// The call needs no confirmation for its level's sake.
    Allow,
    /// It is refused, with this message.
    Deny(Sentence),
    /// It waits for these people.
    Approve(Chain),
}

/// A read that the gateway makes in order to judge a call.
#[derive(Debug)]
pub struct Lookup {
    /// The name under which its result is found in `lookups`.
    pub name: String,
    /// The tool that is read.
    pub tool: String,
    /// Its arguments.
    pub arguments: Vec<(String, Expression)>,
    pub(crate) place: Place,
}

impl Safeguards {
    /// These, with what a receptor or an operation adds.
    pub(crate) fn extended_by(&self, fields: &Fields<'_>, chains: &Chains) -> Self {
        let rules = fields.list("rules").into_iter().filter_map(|item| Rule::read(&item.fields()?, chains));
        let lookups = fields.entries("lookups").into_iter().filter_map(Lookup::read).map(Arc::new);
        let sensitive = fields.list("sensitive").into_iter().filter_map(|name| name.field_name());
        let confirmer = fields.get("confirm_by").and_then(|by| by.choice(&[("approver", false), ("user", true)]));
        let inherited = fields.get("confirm_by").filter(|_| self.chain.is_some());
        if let (Some(true), Some(chain)) = (confirmer, fields.get("approve").or(inherited)) {
            chain.error::<()>("a user cannot confirm in place of a chain; choose `approve` or `confirm_by: user`");
        }
        Self {
            rules: rules.chain(self.rules.iter().cloned()).collect(),
            lookups: lookups.chain(self.lookups.iter().cloned()).collect(),
            summary: fields.get("summary").and_then(Sentence::read).map(Arc::new).or_else(|| self.summary.clone()),
            chain: fields.get("approve").and_then(|name| chains.named(name)).or_else(|| self.chain.clone()),
            user_confirms: confirmer.unwrap_or(self.user_confirms),
            sensitive: FieldNames(sensitive.chain(self.sensitive.0.iter().cloned()).collect()),
            place: Some(fields.owner().place()),
        }
    }

    /// The lookup called `name`.
    pub fn lookup(&self, name: &str) -> Option<&Lookup> {
        self.lookups.iter().find(|lookup| lookup.name == name).map(AsRef::as_ref)
    }
}

impl Rule {
    fn read(fields: &Fields<'_>, chains: &Chains) -> Option<Arc<Self>> {
        let (name, when, place) =
            (fields.text("name"), fields.require("when").and_then(Expression::read), fields.owner().place());
        let effect = match (fields.get("allow"), fields.get("deny"), fields.get("approve")) {
            (Some(allow), None, None) => {
                (allow.value() == true).then_some(Effect::Allow).or_else(|| allow.must_be("true"))
            }
            (None, Some(message), None) => Sentence::read(message).map(Effect::Deny),
            (None, None, Some(chain)) => chains.named(chain).map(Effect::Approve),
            _ => fields.owner().error("a rule needs exactly one of `allow`, `deny` and `approve`"),
        };
        fields.finish();
        Some(Arc::new(Self {
            name: name.map_or_else(|| place.to_string(), str::to_owned),
            when: when?,
            effect: effect?,
            place,
        }))
    }

    /// The condition, and the expressions in the message.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let message = if let Effect::Deny(message) = &self.effect { Some(message) } else { None };
        [&self.when].into_iter().chain(message.into_iter().flat_map(Sentence::expressions))
    }
}

impl Lookup {
    /// A map with `tool` and `arguments`; or just a tool's name.
    pub(crate) fn read(entry: Setting<'_>) -> Option<Self> {
        if !entry.is_map() {
            return Some(Self {
                name: entry.name().to_owned(),
                tool: entry.text()?.to_owned(),
                arguments: Vec::new(),
                place: entry.place(),
            });
        }
        let fields = entry.fields()?;
        let lookup = Self::of(&fields, &[]);
        fields.finish();
        lookup
    }

    /// The values of its arguments.
    pub fn arguments_in(&self, scope: &Scope) -> Result<Arguments, String> {
        self.arguments.iter().map(|(name, value)| Ok((name.clone(), value.evaluate(scope)?))).collect()
    }

    /// Its arguments may also use the variables `more`.
    pub(crate) fn of(fields: &Fields<'_>, more: &[&str]) -> Option<Self> {
        let argument =
            |argument: Setting<'_>| Some((argument.name().to_owned(), Expression::read_with(argument, more)?));
        let (tool, arguments) =
            (fields.require("tool"), fields.entries("arguments").into_iter().filter_map(argument).collect());
        Some(Self {
            name: fields.owner().name().to_owned(),
            tool: tool?.text()?.to_owned(),
            arguments,
            place: fields.owner().place(),
        })
    }
}

/// Gives the `rules` of `reach.yaml` to the tools that they name, or to all.
pub(crate) fn add_project_rules(root: &Fields<'_>, chains: &Chains, tool_names: &[String], tools: &mut [Tool]) {
    for fields in root.list("rules").iter().filter_map(Setting::fields) {
        let patterns = fields.get("tools").map(|list| Patterns::read(&list.list(), tool_names));
        let rule = Rule::read(&fields, chains);
        for tool in tools.iter_mut().filter(|tool| patterns.as_ref().is_none_or(|patterns| patterns.cover(tool))) {
            tool.safeguards.rules.extend(rule.clone());
            tool.versions.iter_mut().for_each(|version| version.safeguards.rules.extend(rule.clone()));
        }
    }
}
