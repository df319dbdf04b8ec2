//! Goes through the values that a model has chosen for a call. Those that the operator chose need no origin.

use reach_catalog::{Source, Tool};
use reach_core::work::charge;
use serde_json::Value;

/// One scalar in the arguments, or the name of a member that the schema does not declare.
pub(crate) struct Chosen<'a> {
    /// The argument that has the `origin`; or else the outermost one.
    pub(crate) argument: &'a [&'a str],
    pub(crate) value: &'a Value,
}

/// Calls `visit` for each such value that is not null, with the sources that its argument's `origin` names.
pub(crate) fn each_chosen<'t>(
    tool: &'t Tool,
    arguments: &Value,
    visit: &mut impl FnMut(Chosen<'_>, Option<&'t [Source]>),
) {
    Walk { tool, names: Vec::new(), visit }.enter(arguments, None);
}

struct Walk<'t, 'v, F> {
    tool: &'t Tool,
    /// The names that lead to the present value.
    names: Vec<&'v str>,
    visit: F,
}

/// The names of an argument with an `origin`, and the sources in that.
type Demand<'t> = &'t (Vec<String>, Vec<Source>);

impl<'t, 'v, F: FnMut(Chosen<'_>, Option<&'t [Source]>)> Walk<'t, 'v, F> {
    fn enter(&mut self, value: &'v Value, demand: Option<Demand<'t>>) {
        charge(1);
        match value {
            Value::Null => {}
            Value::Array(items) => items.iter().for_each(|item| self.enter(item, demand)),
            Value::Object(members) => {
                for (name, member) in members {
                    self.names.push(name);
                    if !self.tool.contract.has_chosen(&self.names, member) && !self.is_left_blank(member) {
                        self.enter_member(name, member, demand);
                    }
                    self.names.pop();
                }
            }
            // Where `to.email` has an origin and `to` is given as text, that text is the address.
            scalar => self.report(scalar, demand.or_else(|| self.demand_within())),
        }
    }

    /// Models fill an optional argument that they do not need with empty text, which names nothing.
    fn is_left_blank(&self, value: &Value) -> bool {
        value == "" && matches!(self.names[..], [name] if !self.tool.contract.requires(name))
    }

    fn enter_member(&mut self, name: &str, member: &'v Value, outer: Option<Demand<'t>>) {
        if !self.tool.contract.declares(&self.names) {
            self.report(&name.into(), outer);
        }
        let own = self.tool.safeguards.origins.arguments.iter().find(|(names, _)| *names == self.names);
        self.enter(member, own.or(outer));
    }

    fn demand_within(&self) -> Option<Demand<'t>> {
        let leads_through = |names: &[String]| names.get(..self.names.len()).is_some_and(|lead| lead == self.names);
        self.tool.safeguards.origins.arguments.iter().find(|(names, _)| leads_through(names))
    }

    fn report(&mut self, value: &Value, demand: Option<Demand<'t>>) {
        let depth = demand.map_or(1, |(names, _)| names.len()).min(self.names.len());
        let chosen = Chosen { argument: &self.names[..depth], value };
        (self.visit)(chosen, demand.map(|(_, sources)| sources.as_slice()));
    }
}
