//! What stands between a tool's final arguments and its upstream: rules, their lookups, and who must agree.

use std::sync::Arc;

use reach_core::{Arguments, FieldNames};

use crate::chains::{APPROVERS, Chains};
use crate::problem::Place;
use crate::{Chain, Expression, Fields, Key, Keys, Patterns, Scope, Sentence, Setting, Shape, Tool};

/// The keys of a receptor or an operation that [`Safeguards`] are read from.
pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new(
        "rules",
        Shape::List(&Shape::Map(&RULE)),
        "Conditions on calls, each with exactly one of `allow`, `deny` and `approve`. \
         An operation's add to its receptor's.",
    ),
    Key::new("lookups", Shape::Entries(&LOOKUP), "The reads that rules and the summary may use, by name."),
    Key::new("summary", Shape::SENTENCE, "What an approver reads first."),
    Key::new(
        "approve",
        APPROVERS,
        "The chain or role that decides at level `require-confirm`; `true` stands for any approver.",
    ),
    Key::new("confirm_by", Shape::Choice(&USER_CONFIRMS), "Whose answer is enough at level `require-confirm`.")
        .default("approver"),
    Key::new(
        "sensitive",
        Shape::TEXTS,
        "Fields that are masked in the audit log. An operation's add to its receptor's.",
    ),
]);

const USER_CONFIRMS: [(&str, bool); 2] = [("approver", false), ("user", true)];

/// The key of `reach.yaml` that [`add_project_rules`] reads.
pub(crate) const PROJECT_KEYS: Keys = Keys::new(&[Key::new(
    "rules",
    Shape::List(&Shape::Map(&PROJECT_RULE)),
    "Conditions on calls, each with exactly one of `allow`, `deny` and `approve`.",
)]);

const PROJECT_RULE: Keys =
    Keys::new(&[Key::new("tools", Shape::PATTERNS, "The tools that the rule applies to; otherwise all.")])
        .including(&[&RULE]);

const RULE: Keys = Keys::new(&[
    Key::new("name", Shape::Text, "What records and cases call the rule; otherwise its file and line."),
    Key::new("when", Shape::EXPRESSION, "The condition under which the rule applies.").required(),
    Key::new("allow", Shape::Only(true), "Run the call without the confirmation that its level asks for."),
    Key::new("deny", Shape::SENTENCE, "Refuse the call with this message."),
    Key::new("approve", APPROVERS, "Hold the call for this chain or role; `true` stands for any approver."),
])
.exactly_one_of(&["allow", "deny", "approve"]);

/// What [`Lookup::read`] reads.
pub(crate) const LOOKUP: Shape = Shape::Titled {
    title: "lookup",
    description: "A read that the gateway makes: a tool's name, or these keys.",
    shape: &Shape::Either(&[Shape::Text, Shape::Map(&LOOKUP_KEYS)]),
};

pub(crate) const LOOKUP_KEYS: Keys = Keys::new(&[
    Key::new("tool", Shape::Text, "The read tool that is called.").required(),
    Key::new("arguments", Shape::Entries(&Shape::EXPRESSION), "The expression for each of its arguments."),
]);

/// The policy of one tool, beyond its level.
#[derive(Debug, Clone)]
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

impl Default for Safeguards {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            lookups: Vec::new(),
            summary: None,
            chain: None,
            user_confirms: KEYS.default_of("confirm_by", |by| by.choice(&USER_CONFIRMS)),
            sensitive: FieldNames::default(),
            place: None,
        }
    }
}

impl Safeguards {
    /// These, with what a receptor or an operation adds.
    pub(crate) fn extended_by(&self, fields: &Fields<'_>, chains: &Chains) -> Self {
        let rules = fields.list("rules").into_iter().filter_map(|item| Rule::read(&item.fields()?, chains));
        let lookups = fields.entries("lookups").into_iter().filter_map(Lookup::read).map(Arc::new);
        let sensitive = fields.list("sensitive").into_iter().filter_map(|name| name.field_name());
        let user_confirms = fields.get("confirm_by").and_then(|by| by.choice(&USER_CONFIRMS));
        if user_confirms == Some(true) {
            self.refuse_chain(fields);
        }
        Self {
            rules: rules.chain(self.rules.iter().cloned()).collect(),
            lookups: lookups.chain(self.lookups.iter().cloned()).collect(),
            summary: fields.get("summary").and_then(Sentence::read).map(Arc::new).or_else(|| self.summary.clone()),
            chain: fields.get("approve").and_then(|name| chains.named(name)).or_else(|| self.chain.clone()),
            user_confirms: user_confirms.unwrap_or(self.user_confirms),
            sensitive: FieldNames(sensitive.chain(self.sensitive.0.iter().cloned()).collect()),
            place: Some(fields.owner().place()),
        }
    }

    /// Reports a chain, own or inherited, in a map that has `confirm_by: user`.
    fn refuse_chain(&self, fields: &Fields<'_>) {
        let inherited = if self.chain.is_some() { fields.get("confirm_by") } else { None };
        if let Some(place) = fields.get("approve").or(inherited) {
            place.report("a user cannot confirm in place of a chain; choose `approve` or `confirm_by: user`");
        }
    }

    /// The lookup called `name`.
    pub fn lookup(&self, name: &str) -> Option<&Lookup> {
        self.lookups.iter().find(|lookup| lookup.name == name).map(AsRef::as_ref)
    }

    /// The paths that the rules and the summary use in the result of the lookup `name`.
    pub fn fields_used(&self, name: &str) -> Vec<Vec<String>> {
        let of_rules = self.rules.iter().flat_map(|rule| rule.expressions());
        let of_summary = self.summary.iter().flat_map(|summary| summary.expressions());
        let paths = of_rules.chain(of_summary).flat_map(|expression| expression.paths_within(&["lookups", name]));
        paths.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

impl Rule {
    fn read(fields: &Fields<'_>, chains: &Chains) -> Option<Arc<Self>> {
        let name = fields.text("name");
        let when = fields.require("when").and_then(Expression::read);
        let place = fields.owner().place();
        let effect = match (fields.get("allow"), fields.get("deny"), fields.get("approve")) {
            (Some(allow), None, None) if allow.value() == true => Some(Effect::Allow),
            (Some(allow), None, None) => allow.must_be("true"),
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
        let value_of = |expression: &Expression| expression.evaluate(scope).map_err(|error| error.to_string());
        self.arguments.iter().map(|(name, expression)| Ok((name.clone(), value_of(expression)?))).collect()
    }

    /// The lookup in a map that may have other keys too. Its arguments may also use the variables `more`.
    pub(crate) fn of(fields: &Fields<'_>, more: &[&str]) -> Option<Self> {
        let argument =
            |argument: Setting<'_>| Some((argument.name().to_owned(), Expression::read_with(argument, more)?));
        let tool = fields.require("tool");
        let arguments = fields.entries("arguments").into_iter().filter_map(argument).collect();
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
        let Some(rule) = Rule::read(&fields, chains) else { continue };
        for tool in tools.iter_mut().filter(|tool| patterns.as_ref().is_none_or(|patterns| patterns.cover(tool))) {
            tool.safeguards.rules.push(rule.clone());
            for version in &mut tool.versions {
                version.safeguards.rules.push(rule.clone());
            }
        }
    }
}
