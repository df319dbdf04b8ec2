//! Finds the stored calls that a viewer may see.

use std::time::Duration;

use reach_catalog::{Caller, Catalog};
use reach_core::{ActionResult, Call, CallQuery, Context, Status};
use reach_policy::{Access, Standing, standing};
use tokio::time::Instant;

use crate::env::Env;
use crate::error::EngineError;
use crate::stored::sweep::{may_be_overdue, sweep};
use crate::views::result::Audience;
use crate::views::trim::View;

const MAX_WAIT: Duration = Duration::from_secs(60);

const PAGE: u32 = 50;

/// How many pages of other people's calls are passed over before a short page is returned.
const MAX_PAGES_SCANNED: usize = 200;

/// Who is looking.
#[derive(Debug, Clone, Copy)]
pub enum Viewer<'a> {
    /// A caller, with the context of its request.
    Caller(&'a Caller, &'a Context),
    /// Somebody who can read the project folder, and so is an admin.
    Operator,
}

/// Some calls, oldest first.
#[derive(Debug)]
pub struct Page {
    /// The calls.
    pub calls: Vec<ActionResult>,
    /// Where the next page begins, if there may be one.
    pub next: Option<String>,
}

impl<'a> Viewer<'a> {
    /// Refuses a caller whose context claims something that it may not.
    fn check(self, catalog: &Catalog) -> Result<(), EngineError> {
        if let Self::Caller(caller, context) = self {
            Access::new(catalog, caller, context).map_err(EngineError::forbidden)?;
        }
        Ok(())
    }

    /// How the viewer sees `call`, unless it is none of their business.
    pub(super) fn audience(self, catalog: &'a Catalog, call: &Call) -> Option<Audience<'a>> {
        let Self::Caller(caller, context) = self else { return Some(Audience::operator(catalog)) };
        let user = caller.identity.as_ref().map(|(user, _)| user).or(context.user.as_ref());
        match standing(caller, user.map(String::as_str), call, catalog.tool_of(call)) {
            Standing::Stranger => None,
            standing => Some(Audience { standing, ..Audience::owner(catalog, caller) }.reading_in(context)),
        }
    }
}

/// The call `id` and how `viewer` sees it, if they may.
pub(crate) async fn find<'a>(env: &'a Env, viewer: Viewer<'a>, id: &str) -> Result<(Call, Audience<'a>), EngineError> {
    viewer.check(env.catalog())?;
    let mut found = env.reader.find(id).await?;
    if found.as_ref().is_some_and(|call| may_be_overdue(env, call)) {
        end_overdue(env).await;
        found = env.reader.find(id).await?;
    }
    let call = found.ok_or(EngineError::NotFound)?;
    let audience = viewer.audience(env.catalog(), &call).ok_or(EngineError::NotFound)?;
    Ok((call, audience))
}

/// One call, once it has ended or `wait` has passed.
pub(crate) async fn get(
    env: &Env,
    viewer: Viewer<'_>,
    id: &str,
    wait: Duration,
    view: &View,
) -> Result<ActionResult, EngineError> {
    let (call, audience) = find(env, viewer, id).await?;
    let deadline = Instant::now() + wait.min(MAX_WAIT);
    let call = env.reader.wait(call, deadline, |call| call.outcome().is_some()).await;
    audience.present_part(call, view)
}

/// The calls after the one called `after` that the viewer made or oversees.
pub(crate) async fn list(
    env: &Env,
    viewer: Viewer<'_>,
    status: Option<Status>,
    mut after: String,
) -> Result<Page, EngineError> {
    viewer.check(env.catalog())?;
    end_overdue(env).await;
    env.housekeeping.flush().await?;
    let mut calls = Vec::new();
    for _ in 0..MAX_PAGES_SCANNED {
        let found = env.reader.page(CallQuery { status, after: after.clone(), limit: PAGE }).await?;
        let is_last = found.len() < PAGE as usize;
        for call in found {
            after.clone_from(&call.id);
            if let Some(audience) = viewer.audience(env.catalog(), &call) {
                calls.push(audience.present(call));
            }
            if calls.len() == PAGE as usize {
                return Ok(Page { calls, next: Some(after) });
            }
        }
        if is_last {
            return Ok(Page { calls, next: None });
        }
    }
    Ok(Page { calls, next: Some(after) })
}

/// Sweeps before calls are shown. A command that has only just started must not show an overdue call as pending.
pub(super) async fn end_overdue(env: &Env) {
    if let Err(error) = sweep(env).await {
        tracing::warn!("ending overdue calls failed: {error}");
    }
}
