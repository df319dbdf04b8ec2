//! Lists and revokes grants. They are given with an approval, in `stored/approval.rs`.

use reach_core::Grant;
use reach_policy::grants::{is_in_force, oversees};

use crate::controls::grants;
use crate::env::Env;
use crate::error::EngineError;
use crate::views::queries::Viewer;

/// The grants that are in force, of those that `viewer` oversees.
pub(crate) async fn list(env: &Env, viewer: Viewer<'_>) -> Result<Vec<Grant>, EngineError> {
    let mut found = grants::all(&*env.facts).await?;
    found.retain(|grant| is_in_force(env.catalog(), grant, env.now()) && is_overseen(env, viewer, grant));
    Ok(found)
}

/// Ends the grant `id` in the name of `by`, and says whether `viewer` oversees such a one.
pub(crate) async fn revoke(env: &Env, viewer: Viewer<'_>, id: &str, by: &str) -> Result<bool, EngineError> {
    let is_meant = |grant: &Grant| grant.id == id && is_overseen(env, viewer, grant);
    Ok(grants::revoke(&*env.facts, is_meant, by, env.now()).await?)
}

fn is_overseen(env: &Env, viewer: Viewer<'_>, grant: &Grant) -> bool {
    match viewer {
        Viewer::Caller(caller, _) => oversees(env.catalog(), caller, grant),
        Viewer::Operator => true,
    }
}
