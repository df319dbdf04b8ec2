//! What a build says when it is asked for a link whose Cargo feature was turned off.

use reach_catalog::{Definition, Fields, Receptor, ReceptorType};

use crate::http::Partial;
use crate::import::{Draft, Exploration, Import, Source};

/// Takes the place of a receptor type over HTTP that is not built.
pub(crate) struct LeftOut {
    /// The type's name, which is also its feature's.
    pub(crate) name: &'static str,
    /// Its own keys, which would otherwise each be reported as unknown.
    pub(crate) keys: &'static [&'static str],
}

/// Why a link cannot be used.
pub(crate) fn lacks(feature: &str) -> String {
    format!("this program was built without the `{feature}` feature of agent-reach")
}

impl LeftOut {
    /// Asking for a key makes it a known one.
    fn accept_keys(&self, fields: &Fields<'_>) {
        for key in self.keys {
            fields.get(key);
        }
    }
}

impl ReceptorType for LeftOut {
    fn name(&self) -> &'static str {
        self.name
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        if let Some(kind) = receptor.fields.get("type") {
            kind.error::<()>(format!("`type` cannot be used: {}", lacks(self.name)));
        }
        let shared = Partial::with_charset_of(receptor);
        self.accept_keys(receptor.fields);
        for operation in receptor.operations.iter().flatten() {
            shared.overridden_by(&operation.fields, receptor);
            self.accept_keys(&operation.fields);
        }
        Vec::new()
    }
}

impl Source for LeftOut {
    fn origin_key(&self) -> &'static str {
        "id"
    }

    fn draft(&self, _: &str, _: &Import) -> Result<Vec<Draft>, String> {
        Err(lacks(self.name))
    }

    fn explore(&self, receptor: &Receptor<'_>, _: &Import) -> Option<Exploration> {
        self.define(receptor);
        None
    }
}
