//! Shows stored calls to those who may see them.

use std::sync::Arc;
use std::time::Duration;

use reach_catalog::{Caller, Catalog};
use reach_core::{ActionResult, AuditQuery, AuditRecord, Call, CallQuery, Context, Status};
use reach_policy::{Access, Standing, standing};

use crate::result::Audience;
use crate::{Engine, EngineError, View};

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

impl Engine {
    /// One call, once it has ended or `wait` has passed.
    pub async fn get(
        &self,
        viewer: Viewer<'_>,
        id: &str,
        wait: Duration,
        view: &View,
    ) -> Result<ActionResult, EngineError> {
        let catalog = self.admit_viewer(viewer).await?;
        let call = self.ledger.find(id).await?.ok_or(EngineError::NotFound)?;
        let audience = audience(&catalog, viewer, &call).ok_or(EngineError::NotFound)?;
        let call = self.ledger.wait(call, wait.min(MAX_WAIT), |call| call.outcome().is_some()).await;
        audience.present_part(call, view)
    }

    /// The calls after the one called `after` that the viewer made or oversees.
    pub async fn list(
        &self,
        viewer: Viewer<'_>,
        status: Option<Status>,
        mut after: String,
    ) -> Result<Page, EngineError> {
        let catalog = self.admit_viewer(viewer).await?;
        self.ledger.recorder.flush().await?;
        let mut calls = Vec::new();
        for _ in 0..MAX_PAGES_SCANNED {
            let found = self.ledger.store.calls(CallQuery { status, after: after.clone(), limit: PAGE }).await?;
            let is_last = found.len() < PAGE as usize;
            for call in found {
                after.clone_from(&call.id);
                calls.extend(audience(&catalog, viewer, &call).map(|audience| audience.present(call)));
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

    /// A page of the audit log, for an admin.
    pub async fn audit(&self, caller: &Caller, query: AuditQuery) -> Result<Vec<AuditRecord>, EngineError> {
        if !caller.is_admin() {
            return Err(EngineError::Forbidden("Only an admin may read the audit log.".to_owned()));
        }
        self.ledger.recorder.flush().await?;
        Ok(self.ledger.store.audit(query).await?)
    }

    pub(crate) async fn admit_viewer(&self, viewer: Viewer<'_>) -> Result<Arc<Catalog>, EngineError> {
        let catalog = self.catalog();
        if let Viewer::Caller(caller, context) = viewer {
            Access::new(&catalog, caller, context).map_err(|failure| EngineError::Forbidden(failure.message))?;
        }
        // A command that has only just started must not show an overdue call as pending.
        if let Err(error) = self.ledger.sweep().await {
            tracing::warn!("ending overdue calls failed: {error}");
        }
        Ok(catalog)
    }
}

pub(crate) fn audience<'a>(catalog: &'a Catalog, viewer: Viewer<'a>, call: &Call) -> Option<Audience<'a>> {
    let Viewer::Caller(caller, context) = viewer else {
        return Some(Audience { catalog, caller: None, standing: Standing::Overseer });
    };
    let user = caller.identity.as_ref().map(|(user, _)| user).or(context.user.as_ref());
    let standing = standing(caller, user.map(String::as_str), call, catalog.tool_of(call));
    (standing != Standing::Stranger).then_some(Audience { catalog, caller: Some(caller), standing })
}
