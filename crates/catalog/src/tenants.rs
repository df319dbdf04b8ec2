//! Groups of callers that share the gateway, and see nothing of each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_core::text::nearest_hint;

use crate::quotas::read_rate;
use crate::{Coverage, Fields, RateLimit, Setting};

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
    let (mut tenants, mut rate_limits) = (Tenants::new(), Vec::new());
    for (name, fields) in root.entries("tenants").into_iter().filter_map(|entry| Some((entry.name(), entry.fields()?)))
    {
        if !reach_core::names::is_argument(name) {
            fields.owner().error::<()>("a tenant's name is made of letters, digits, `_`, `.` and `-`");
        }
        let read_quota = |quota: &Fields<'_>| {
            let coverage = Coverage {
                name: format!("quota of {name}"),
                tools: None,
                callers: None,
                tenant: Some(name.to_owned()),
                per: Vec::new(),
            };
            if [quota.get("calls"), quota.get("every")].iter().any(Option::is_some) {
                rate_limits.extend(read_rate(quota, coverage));
            }
            quota.count("concurrency", 1).map(|count| count as usize)
        };
        let concurrency = fields.section("quota", read_quota).flatten();
        let priority =
            fields.get("priority").and_then(|priority| priority.choice(&[("high", 1), ("normal", 0), ("low", -1)]));
        let tenant = Tenant {
            name: name.to_owned(),
            weight: fields.count("weight", 1).unwrap_or(1),
            priority: priority.unwrap_or(0),
            concurrency,
        };
        fields.finish();
        tenants.insert(name.to_owned(), Arc::new(tenant));
    }
    (tenants, rate_limits)
}

/// The tenant that a caller or an issuer belongs to.
pub(crate) fn named_tenant(setting: Setting<'_>, tenants: &Tenants) -> Option<String> {
    let name = setting.text()?;
    let hint = || nearest_hint(name, tenants.keys().map(String::as_str));
    tenants
        .contains_key(name)
        .then(|| name.to_owned())
        .or_else(|| setting.error(format!("there is no tenant `{name}`{}", hint())))
}
