//! `reach grants`

use std::sync::Arc;

use anyhow::{Result, ensure};
use reach_core::Grant;
use reach_engine::{Engine, Viewer};
use serde_json::{Value, json};

use super::BY_COMMAND;
use crate::output::{show, show_json, show_table};
use crate::project::{Project, Warnings};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the grants that are in force (the default)
    List,
    /// End a grant at once
    Revoke {
        /// The grant's id
        id: String,
    },
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let work = async |engine: &Arc<Engine>| match args.action.unwrap_or(Action::List) {
        Action::List => list(engine.grants(Viewer::Operator).await?, project.json),
        Action::Revoke { id } => {
            ensure!(engine.revoke_grant(Viewer::Operator, &id, BY_COMMAND).await?, "there is no grant {id}");
            if project.json { show_json(&json!({ "revoked": id })) } else { show("The grant has ended.") }
        }
    };
    project.with_engine(project.catalog(Warnings::Hide).await?, work).await
}

fn list(grants: Vec<Grant>, as_json: bool) -> Result<()> {
    if as_json {
        return show_json(&json!({ "grants": grants }));
    }
    if grants.is_empty() {
        return show("No grant is in force. `reach approvals approve CALL --grant-for 8h` gives one.");
    }
    let row = |grant: Grant| {
        let same = if grant.same.is_empty() { String::new() } else { Value::from(grant.same).to_string() };
        let (user, session) = (grant.user.unwrap_or_default(), grant.session.unwrap_or_default());
        [grant.id, grant.by, grant.tool, grant.caller, user, session, format!("{:.0}", grant.expires_at), same]
    };
    show_table(["GRANT", "BY", "TOOL", "CALLER", "USER", "SESSION", "UNTIL", "ONLY WITH"], grants.into_iter().map(row))
}
