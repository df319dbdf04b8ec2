//! How a type of receptor declares its keys.

use super::operation::{OPERATION, POLICY, RECEPTOR, RECOVERY, SENDING};
use crate::{Fields, Keys};

/// One way to write a receptor of some type. Most types have one; an MCP server is at a URL or is a program.
///
/// It declares only what the type's own reader asks for. The keys that all types have are added to it.
#[derive(Debug)]
pub struct Form {
    /// What tells it from the type's other forms, such as `at a URL`.
    pub variant: Option<&'static str>,
    /// What such a receptor is.
    pub description: &'static str,
    /// The receptor's own keys.
    pub keys: Keys,
    /// The receptor's keys that some other types have too.
    pub shared: &'static [&'static SharedKeys],
    /// Which of the shared keys, and `operations`, this form must have.
    pub requires: &'static [&'static str],
    /// An operation's own keys.
    pub operation_keys: Keys,
    /// An operation's keys that some other types have too.
    pub shared_by_operations: &'static [&'static SharedKeys],
    /// Whether its calls are sent to an upstream, and so have time-outs, retries and versions. A plan's are not.
    pub sends: bool,
}

/// Keys that several types of receptor have. The reference lists them once.
#[derive(Debug)]
pub struct SharedKeys {
    /// Their heading in the reference.
    pub title: &'static str,
    /// Which types have them, and where.
    pub description: &'static str,
    /// The keys.
    pub keys: Keys,
}

impl Form {
    /// A form with no keys but those that all types have.
    pub const PLAIN: Self = Self {
        variant: None,
        description: "",
        keys: Keys::new(&[]),
        shared: &[],
        requires: &[],
        operation_keys: Keys::new(&[]),
        shared_by_operations: &[],
        sends: true,
    };

    /// The shared keys of the receptor, with those that all types have.
    pub(crate) fn all_shared(&self) -> Vec<&'static SharedKeys> {
        let common: &[&SharedKeys] = if self.sends { &[&RECEPTOR, &POLICY, &SENDING] } else { &[&RECEPTOR, &POLICY] };
        [common, self.shared].concat()
    }

    /// The shared keys of an operation, with those that all types have.
    pub(crate) fn all_shared_by_operations(&self) -> Vec<&'static SharedKeys> {
        let common: &[&SharedKeys] =
            if self.sends { &[&OPERATION, &RECOVERY, &POLICY, &SENDING] } else { &[&OPERATION, &POLICY] };
        [common, self.shared_by_operations].concat()
    }
}

/// Reports the missing keys that all of `forms` require.
pub(super) fn require_keys(forms: &[Form], fields: &Fields<'_>) {
    let Some((first, others)) = forms.split_first() else { return };
    for name in first.requires {
        if others.iter().all(|form| form.requires.contains(name)) {
            fields.require(name);
        }
    }
}

/// The keys that any of `forms` declares for the receptor.
pub(super) fn receptor_keys(forms: &'static [Form]) -> Vec<&'static Keys> {
    let own = forms.iter().map(|form| &form.keys);
    let shared = forms.iter().flat_map(|form| form.shared).map(|shared| &shared.keys);
    own.chain(shared).collect()
}

/// The keys that any of `forms` declares for an operation.
pub(super) fn operation_keys(forms: &'static [Form]) -> Vec<&'static Keys> {
    let own = forms.iter().map(|form| &form.operation_keys);
    let shared = forms.iter().flat_map(|form| form.shared_by_operations).map(|shared| &shared.keys);
    own.chain(shared).collect()
}
