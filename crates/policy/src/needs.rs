//! What a ruling needs from outside. Policy does no I/O, so it names these, and is asked again once they are there.

use jiff::Timestamp;
use reach_catalog::{Expression, Safeguards, Scope};
use reach_core::{Arguments, Message};
use serde_json::{Map, Value};

use crate::history;

/// What a ruling depends on, besides the call.
#[derive(Debug, Clone)]
pub struct Evidence {
    /// The present.
    pub now: Timestamp,
    /// The results of the lookups that have been made.
    pub lookups: Map<String, Value>,
    /// The histories that have been read.
    pub histories: Map<String, Value>,
    /// Whether the call's `origins` are up to date.
    pub has_origins: bool,
}

/// Something that must be added to the [`Evidence`].
#[derive(Debug)]
pub enum Need {
    /// The origins of the call's values.
    Origins,
    /// The session's calls of one `kind`.
    History {
        /// The history's name.
        name: String,
        /// See [`history`].
        kind: String,
    },
    /// The results of some reads.
    Lookup {
        /// The lookup's name.
        name: String,
        /// The arguments of each read.
        reads: Vec<Arguments>,
        /// The rule that waits for it, unless the summary does.
        rule: Option<String>,
    },
}

/// The lookups and histories that are missing, and that need no other which is.
pub(crate) struct Gaps<'a> {
    safeguards: &'a Safeguards,
    evidence: &'a Evidence,
    /// Each by its name, with the first rule that waits for it.
    lookups: Vec<(&'a str, Option<&'a str>)>,
    histories: Vec<(&'a str, Option<&'a str>)>,
}

impl Evidence {
    /// Nothing but the time.
    pub fn at(now: Timestamp) -> Self {
        Self { now, lookups: Map::new(), histories: Map::new(), has_origins: false }
    }
}

impl<'a> Gaps<'a> {
    pub(crate) fn new(safeguards: &'a Safeguards, evidence: &'a Evidence) -> Self {
        Self { safeguards, evidence, lookups: Vec::new(), histories: Vec::new() }
    }

    /// Notes what `expressions` lack, and says whether they lack anything. The settings allow no circle of lookups.
    pub(crate) fn note(&mut self, expressions: impl Iterator<Item = &'a Expression>, rule: Option<&'a str>) -> bool {
        let Self { safeguards, evidence, .. } = *self;
        let mut lacks_any = false;
        for expression in expressions {
            for name in expression.members_of("lookups").filter(|name| !evidence.lookups.contains_key(*name)) {
                lacks_any = true;
                let own: Vec<&Expression> =
                    safeguards.lookup(name).into_iter().flat_map(|lookup| lookup.expressions()).collect();
                if !self.note(own.into_iter(), rule) {
                    add(&mut self.lookups, name, rule);
                }
            }
            for name in expression.members_of("history").filter(|name| !evidence.histories.contains_key(*name)) {
                lacks_any = true;
                let own: Vec<&Expression> =
                    safeguards.history(name).into_iter().flat_map(|history| history.expressions()).collect();
                if !self.note(own.into_iter(), rule) {
                    add(&mut self.histories, name, rule);
                }
            }
        }
        lacks_any
    }

    /// What to get next, if anything is missing. Histories come first, since one may deny the call without any read.
    ///
    /// One whose arguments cannot be made is an error, with the rule that waits for it. That is put off while there
    /// is anything else to get, since another rule may give a better reason.
    pub(crate) fn into_needs(self, scope: &mut Scope) -> Result<Vec<Need>, (Option<&'a str>, Message)> {
        let mut needs = Vec::new();
        let mut fault = None;
        for (name, rule) in &self.histories {
            match self.need_of_history(name, scope) {
                Ok(need) => needs.push(need),
                Err(why) => {
                    _ = fault.get_or_insert((*rule, Message::HistoryUnread { history: (*name).to_owned(), why }))
                }
            }
        }
        if !needs.is_empty() {
            return Ok(needs);
        }
        for (name, rule) in &self.lookups {
            let name = (*name).to_owned();
            match self.safeguards.lookup(&name).map_or(Ok(Vec::new()), |lookup| lookup.reads_in(scope)) {
                Ok(reads) => needs.push(Need::Lookup { name, reads, rule: rule.map(str::to_owned) }),
                Err(why) => _ = fault.get_or_insert((*rule, Message::LookupUnmade { lookup: name, why })),
            }
        }
        fault.filter(|_| needs.is_empty()).map_or(Ok(needs), Err)
    }

    fn need_of_history(&self, name: &str, scope: &Scope) -> Result<Need, String> {
        let history = self.safeguards.history(name).ok_or("there is none of that name")?;
        Ok(Need::History { name: name.to_owned(), kind: history::kind(history, &history.arguments_in(scope)?) })
    }
}

fn add<'a>(gaps: &mut Vec<(&'a str, Option<&'a str>)>, name: &'a str, rule: Option<&'a str>) {
    if gaps.iter().all(|(known, _)| *known != name) {
        gaps.push((name, rule));
    }
}
