//! Shows stored calls to those who may see them.

use std::time::Duration;

use reach_catalog::Caller;
use reach_core::{ActionResult, Call, CallQuery, Context, Status};
use reach_policy::{Access, Standing, standing};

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
        check(viewer)?;
        self.sweep_first().await;
        let call = self.ledger.find(id).await?.ok_or(EngineError::NotFound)?;
        let standing = Some(self.standing(viewer, &call))
            .filter(|standing| *standing != Standing::Stranger)
            .ok_or(EngineError::NotFound)?;
        let call = self.ledger.wait(call, wait.min(MAX_WAIT), |call| call.outcome().is_some()).await;
        self.present_part(call, standing, view)
    }

    /// The calls after the one called `after` that the viewer made or oversees.
    pub async fn list(
        &self,
        viewer: Viewer<'_>,
        status: Option<Status>,
        mut after: String,
    ) -> Result<Page, EngineError> {
        check(viewer)?;
        self.sweep_first().await;
        self.ledger.recorder.flush().await?;
        let mut calls = Vec::new();
        for _ in 0..MAX_PAGES_SCANNED {
            let found = self.ledger.store.calls(CallQuery { status, after: after.clone(), limit: PAGE }).await?;
            let is_last = found.len() < PAGE as usize;
            for call in found {
                after.clone_from(&call.id);
                let standing = self.standing(viewer, &call);
                calls.extend((standing != Standing::Stranger).then(|| self.present(call, standing)));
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

    /// A command that has only just started must not show an overdue call as pending.
    async fn sweep_first(&self) {
        if let Err(error) = self.ledger.sweep().await {
            tracing::warn!("ending overdue calls failed: {error}");
        }
    }

    fn standing(&self, viewer: Viewer<'_>, call: &Call) -> Standing {
        match viewer {
            Viewer::Caller(caller, context) => {
                standing(caller, context.user.as_deref(), call, self.catalog.tool(&call.tool).map(AsRef::as_ref))
            }
            Viewer::Operator => Standing::Overseer,
        }
    }
}

fn check(viewer: Viewer<'_>) -> Result<(), EngineError> {
    match viewer {
        Viewer::Caller(caller, context) => {
            Access::new(caller, context).map(drop).map_err(|failure| EngineError::Forbidden(failure.message))
        }
        Viewer::Operator => Ok(()),
    }
}
