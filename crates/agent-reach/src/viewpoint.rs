//! The flags that narrow the catalog to what one caller sees in one scene.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use reach_catalog::{Caller, Catalog};
use reach_core::Context;
use reach_policy::Access;

use crate::project::caller_named;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Only the tools that this agent or person may use
    #[arg(long = "as", value_name = "CALLER")]
    caller: Option<String>,
    /// Only the tools of this scene
    #[arg(long)]
    scene: Option<String>,
}

pub(crate) struct Viewpoint {
    pub(crate) caller: Arc<Caller>,
    pub(crate) context: Context,
}

impl Viewpoint {
    pub(crate) fn new(flags: &Flags, catalog: &Catalog) -> Result<Self> {
        let caller =
            flags.caller.as_ref().map_or_else(|| Ok(Arc::new(Caller::owner())), |name| caller_named(catalog, name))?;
        if let Some(name) = flags.scene.as_ref().filter(|name| catalog.scene(name).is_none()) {
            return Err(anyhow!("there is no scene `{name}`"));
        }
        Ok(Self { caller, context: Context { scene: flags.scene.clone(), ..Context::default() } })
    }

    pub(crate) fn access<'a>(&'a self, catalog: &'a Catalog) -> Result<Access<'a>> {
        Access::new(catalog, &self.caller, &self.context).map_err(|failure| anyhow!(failure.message))
    }
}
