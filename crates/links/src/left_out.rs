//! What a build says when it is asked for a link whose Cargo feature was turned off.

use reach_catalog::{Definition, Form, Receptor, ReceptorType};

use crate::import::{Draft, Exploration, Import, Source};

/// Takes the place of a receptor type that is not built.
pub(crate) struct LeftOut {
    /// The type's name, which is also its feature's.
    pub(crate) name: &'static str,
}

/// Why a link cannot be used.
pub(crate) fn lacks(feature: &str) -> String {
    format!("this program was built without the `{feature}` feature of agent-reach")
}

impl ReceptorType for LeftOut {
    fn name(&self) -> &'static str {
        self.name
    }

    fn forms(&self) -> &'static [Form] {
        &[]
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        if let Some(kind) = receptor.fields.get("type") {
            kind.report(format!("`type` cannot be used: {}", lacks(self.name)));
        }
        // The type's own keys are not known to this build, and would each be reported.
        receptor.fields.ignore_unknown_keys();
        for operation in receptor.operations.iter().flatten() {
            operation.fields.ignore_unknown_keys();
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
