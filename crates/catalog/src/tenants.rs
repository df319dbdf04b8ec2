//! Groups of callers that share the gateway, and see nothing of each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_core::text::nearest_hint;

use crate::quotas::{CALLS, EVERY, read_rate};
use crate::values::PLAIN_NAME;
use crate::{Coverage, Fields, Key, Keys, RateLimit, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[Key::new(
    "tenants",
    Shape::NamedEntries(PLAIN_NAME, &Shape::Map(&TENANT)),
    "Groups of callers that see nothing of each other, by name.",
)]);

const TENANT: Keys = Keys::new(&[
    Key::new("weight", Shape::at_least(1), "Its part of the places when others of its priority want them too.")
        .default("1"),
    Key::new("priority", Shape::Choice(&PRIORITIES), "Calls of a higher priority get a free place first.")
        .default("normal"),
    Key::new("quota", Shape::Map(&QUOTA), "The most that it may use."),
]);

const PRIORITIES: [(&str, i8); 3] = [("high", 1), ("normal", 0), ("low", -1)];

const QUOTA: Keys = Keys::new(&[
    CALLS.needs(&["every"]),
    EVERY.needs(&["calls"]),
    Key::new("concurrency", Shape::at_least(1), "How many of its calls are sent at once."),
]);

pub(crate) type Tenants = BTreeMap<String, Arc<Tenant>>;

/// One tenant.
#[derive(Debug)]
pub struct Tenant {
    /// Its name.
    pub name: String,
    /// Its part of the places, when others of its priority want them too.
    pub weight: u32,
    /// Calls of a higher one get a free place first; 0 is normal.
    pub priority: i8,
    /// How many of its calls are sent at once, at most.
    pub concurrency: Option<usize>,
}

/// The tenants, and the rate limits in their quotas.
pub(crate) fn read_tenants(root: &Fields<'_>) -> (Tenants, Vec<RateLimit>) {
    let mut tenants = Tenants::new();
    let mut rate_limits = Vec::new();
    for fields in root.entries("tenants").iter().filter_map(Setting::fields) {
        let name = fields.owner().name();
        if !reach_core::names::is_argument(name) {
            fields.owner().report("a tenant's name is made of letters, digits, `_`, `.` and `-`");
        }
        let quota = fields.fields_or_empty("quota");
        if quota.has_any(&["calls", "every"]) {
            rate_limits.extend(read_rate(&quota, whole_tenant(name)));
        }
        let tenant = Tenant {
            name: name.to_owned(),
            priority: fields.or_default("priority", |priority| priority.choice(&PRIORITIES)),
            weight: fields.count_or_default("weight"),
            concurrency: quota.count("concurrency").map(|count| count as usize),
        };
        quota.finish();
        fields.finish();
        tenants.insert(name.to_owned(), Arc::new(tenant));
    }
    (tenants, rate_limits)
}

/// The tenant that a caller or an issuer belongs to.
pub(crate) fn named_tenant(setting: Setting<'_>, tenants: &Tenants) -> Option<String> {
    let name = setting.text()?;
    if !tenants.contains_key(name) {
        let hint = nearest_hint(name, tenants.keys().map(String::as_str));
        return setting.error(format!("there is no tenant `{name}`{hint}"));
    }
    Some(name.to_owned())
}

/// What the quota of the tenant `name` covers: all of its calls, counted together.
fn whole_tenant(name: &str) -> Coverage {
    Coverage {
        name: format!("quota of {name}"),
        tools: None,
        callers: None,
        tenant: Some(name.to_owned()),
        per: Vec::new(),
    }
}
