//! What an upstream's own description offers, and which of that a receptor lists.

use std::collections::HashSet;
use std::path::Path;

use reach_catalog::{Fields, Receptor};
use reach_core::names;
use reach_core::text::nearest;

/// One thing that an upstream can do.
pub(crate) struct Offer<T> {
    pub(crate) id: String,
    /// The upstream's full name for it.
    pub(crate) origin: String,
    pub(crate) item: T,
}

/// What `read` makes of the receptor's `spec`, given its path and its limit in bytes. A fault is reported at that key.
pub(crate) fn read_spec<T>(receptor: &Receptor<'_>, read: fn(&Path, usize) -> Result<T, String>) -> Option<T> {
    let spec = receptor.fields.require("spec")?;
    let path = spec.text()?;
    read(&receptor.path(path), receptor.limits.document)
        .map_err(|why| spec.error::<()>(format!("{path} cannot be read: {why}")))
        .ok()
}

/// Makes each offer's wished-for id fit into a tool's name. One that already does is kept by the first that has it.
pub(crate) fn with_ids<T>(receptor: &str, offers: impl IntoIterator<Item = Offer<T>>) -> Vec<Offer<T>> {
    let (mut offers, mut taken) = (Vec::from_iter(offers), HashSet::new());
    let length = id_length(receptor);
    let unfit: Vec<&mut Offer<T>> = offers
        .iter_mut()
        .filter(|Offer { id, .. }| !(names::is_operation(id) && id.len() <= length && taken.insert(id.clone())))
        .collect();
    for offer in unfit {
        let mut wanted = names::clean(&offer.id);
        // A digest, unlike a count, stays the same when other offers come and go.
        if !offer.id.is_ascii() || wanted.is_empty() || taken.contains(&wanted) {
            wanted = names::clean(&format!("{wanted} {}", names::tag(&offer.origin)));
        }
        offer.id = names::unique(&wanted, length, |id| taken.contains(id));
        taken.insert(offer.id.clone());
    }
    offers
}

pub(crate) fn id_length(receptor: &str) -> usize {
    names::MAX_LENGTH - names::tool(receptor, "").len()
}

/// The id, the own settings and the offer of each listed operation, whose `key` names its origin; or, without a list, of all.
pub(crate) fn chosen<'a, T, S>(
    receptor: &'a Receptor<'a>,
    key: &'static str,
    offers: &'a [Offer<T>],
    settings: impl Fn(Option<&'a Fields<'a>>) -> S,
) -> Vec<(&'a str, S, &'a T)> {
    let Some(listed) = &receptor.operations else {
        return offers.iter().map(|offer| (offer.id.as_str(), settings(None), &offer.item)).collect();
    };
    let mut chosen = Vec::new();
    for operation in listed {
        let id = operation.id;
        let place = operation.fields.owner();
        let own = settings(Some(&operation.fields));
        let origin = operation.fields.text(key);
        match (offers.iter().find(|offer| origin.map_or(offer.id == id, |origin| offer.origin == origin)), origin) {
            (Some(offer), _) => chosen.push((id, own, &offer.item)),
            (None, Some(_)) if !operation.enabled => {}
            (None, Some(origin)) => {
                place.warn(format!("`{id}` is not offered, because `spec` has no usable `{origin}`"))
            }
            (None, None) => {
                if let Some(near) = nearest(id, offers.iter().map(|offer| offer.id.as_str())) {
                    place.report(format!("`spec` has no `{id}`; the nearest is `{near}`"));
                }
            }
        }
    }
    chosen
}
