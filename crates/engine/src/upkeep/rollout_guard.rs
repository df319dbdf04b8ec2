//! Rolls back a version that fails too often.

use std::collections::HashSet;

use reach_core::{HistoryQuery, Rollout, Stage, StoreError};

use crate::controls::rollouts::roll_back_failing;
use crate::env::Env;

/// Looks at the tools that have failed in this process. Their calls in all processes together decide.
pub(crate) async fn guard_rollouts(env: &Env) -> Result<(), StoreError> {
    let suspects = env.monitor.take_failing();
    if suspects.is_empty() {
        return Ok(());
    }
    let guarded = guard_each(env, &suspects).await;
    if guarded.is_err() {
        env.monitor.note_failing(suspects);
    }
    guarded
}

async fn guard_each(env: &Env, tools: &HashSet<String>) -> Result<(), StoreError> {
    let controls = env.controls.read().await?;
    for name in tools {
        let rollout = env.catalog().tool(name).and_then(|tool| controls.rollouts.0.get(&tool.canonical_name));
        if let Some(rollout) = rollout.filter(|rollout| rollout.stage != Stage::RolledBack) {
            guard(env, name, rollout).await?;
        }
    }
    Ok(())
}

async fn guard(env: &Env, name: &str, rollout: &Rollout) -> Result<(), StoreError> {
    let Some(max_rate) = rollout.max_error_rate else { return Ok(()) };
    let query = HistoryQuery {
        tool: Some(name.to_owned()),
        version: Some(rollout.version.clone()),
        since: Some(rollout.since),
        limit: rollout.window,
        ..HistoryQuery::default()
    };
    let calls = env.reader.indexed().await?.log().history(query).await?;
    let errors = calls.iter().filter(|call| call.has_failed()).count();
    if errors as f64 <= max_rate * f64::from(rollout.window) {
        return Ok(());
    }
    let reason = format!("{errors} of its latest {} calls failed", calls.len());
    if roll_back_failing(&*env.facts, rollout, &reason, env.now()).await? {
        tracing::warn!("version {} of {name} was rolled back: {reason}", rollout.version);
    }
    Ok(())
}
