//! `reach secret`. No action prints a secret, or takes one as an argument, where `ps` and the shell's history would have it.

use std::io::{self, IsTerminal, Read};

use anyhow::{Result, anyhow, bail, ensure};
use reach_catalog::{Loaded, document, secret_variable, stored_name};
use reach_core::text::nearest_hint;
use reach_core::{AuditRecord, Change, FactKind, names};
use reach_store::Sqlite;
use serde_json::json;

use crate::backend::{Backend, MASTER_KEY_VARIABLE};
use crate::output::{show, show_json, show_table, tell};
use crate::project::{Project, variable};

const NEXT_MASTER_KEY_VARIABLE: &str = "REACH_NEW_MASTER_KEY";

const SECRET_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a secret, which is read from stdin or typed unseen
    Set(Named),
    /// List the secrets' names
    List,
    /// Remove a secret
    Remove(Named),
    /// Forget the account that a user has connected at a receptor
    Disconnect {
        /// The receptor's id
        receptor: String,
        /// The user, as calls name them
        user: String,
    },
    /// Replace the master key with REACH_NEW_MASTER_KEY, or else with a new one in .reach/
    RotateMaster,
}

#[derive(clap::Args)]
struct Named {
    /// The receptor or caller that it belongs to, or `gateway` for the server settings
    #[arg(value_parser = owner)]
    owner: String,
    /// The NAME in `{ secret: NAME }`
    name: String,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let store = project.store().await?;
    let now = store.clock().now();
    let done = match args.action {
        Action::Set(Named { owner, name }) => {
            let stored = stored_name(&owner, &name);
            let overriding = secret_variable(&owner, &name);
            let change = Change::set(FactKind::Secret, &stored, &read_value(&stored)?);
            store.change(change.recorded(format!("secret {stored} set"), now)).await?;
            if variable(&overriding).is_some() {
                tell(format!("{overriding} is set too, and is used instead wherever it is."));
            }
            tell_if_unused(project, &stored).await;
            project.backend().await?.warn_if_unprotected();
            format!("Stored {stored}.")
        }
        Action::Remove(Named { owner, name }) => {
            let stored = stored_name(&owner, &name);
            let change = Change::remove(FactKind::Secret, &stored).recorded(format!("secret {stored} removed"), now);
            ensure!(store.change(change).await?, "there is no secret {stored}; `reach secret list` shows all");
            format!("Removed {stored}.")
        }
        Action::List => {
            let stored = store.facts(FactKind::Secret).await?;
            let names = stored.iter().filter_map(|secret| secret.name.split_once('/'));
            if project.json {
                let secrets: Vec<_> = names.map(|(owner, name)| json!({ "owner": owner, "name": name })).collect();
                return show_json(&json!({ "secrets": secrets }));
            }
            return show_table(["OWNER", "NAME"], names.map(|(owner, name)| [owner.to_owned(), name.to_owned()]));
        }
        Action::Disconnect { receptor, user } => {
            let mut tokens = store.facts(FactKind::Token).await?;
            let prefix = names::tokens_of(&receptor, &user);
            tokens.retain(|token| token.name.starts_with(&prefix));
            ensure!(!tokens.is_empty(), "`{user}` has no account connected at `{receptor}`");
            for token in tokens {
                let what = format!("account at {receptor} disconnected for {user}");
                store.change(Change::remove(FactKind::Token, token.name).recorded(what, now)).await?;
            }
            format!("Disconnected {user} at {receptor}.")
        }
        Action::RotateMaster => {
            let done = rotate_master_key(project).await?;
            store.append(Vec::new(), vec![AuditRecord::change("master key replaced".to_owned(), now)]).await?;
            done
        }
    };
    if project.json { show_json(&json!({ "done": done })) } else { show(done) }
}

/// Says so if no setting names the secret `stored`, since a misspelt name would otherwise show only when a call fails.
async fn tell_if_unused(project: &Project, stored: &str) {
    let Ok(Loaded { catalog, secret_names, .. }) = project.load().await else { return };
    if secret_names.contains(stored) {
        return;
    }
    let hint = nearest_hint(stored, secret_names.iter().map(String::as_str));
    let scope = if catalog.is_some() { "the settings" } else { "the settings, as far as they can be read," };
    tell(format!("Nothing in {scope} uses the secret `{stored}`{hint}."));
}

async fn rotate_master_key(project: &Project) -> Result<String> {
    let present = variable(MASTER_KEY_VARIABLE);
    let next = variable(NEXT_MASTER_KEY_VARIABLE);
    // Whoever keeps the master key out of the folder would not expect it to land there.
    if present.is_some() && next.is_none() {
        bail!("the master key is in {MASTER_KEY_VARIABLE}; put the next one in {NEXT_MASTER_KEY_VARIABLE}");
    }
    match project.backend().await? {
        Backend::Sqlite(_) => Sqlite::rotate_master_key(&project.state_folder(), present.as_deref(), next.as_deref())?,
        Backend::Postgres(_) if next.is_none() => {
            bail!("every node needs the next master key, so give it in {NEXT_MASTER_KEY_VARIABLE}")
        }
        Backend::Postgres(store) => store.rotate_master_key(&project.state_folder(), next.as_deref()).await?,
    }
    Ok(match next {
        Some(_) => format!("Replaced the master key. From now on, set {MASTER_KEY_VARIABLE} to the new one."),
        None => "Replaced the master key in .reach/master.key. Back it up again.".to_owned(),
    })
}

fn read_value(name: &str) -> Result<String> {
    let text = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("{name}: "))?
    } else {
        let mut bytes = Vec::new();
        io::stdin().take(SECRET_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= SECRET_BYTES, "a secret can have at most 1 MiB");
        document::decode(&bytes).map_err(|_| anyhow!("the secret is not UTF-8 text"))?
    };
    ensure!(!text.trim().is_empty(), "the secret is empty; give it on stdin");
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

fn owner(name: &str) -> Result<String, &'static str> {
    if name.contains('/') { Err("no receptor or caller has a `/` in its name") } else { Ok(name.to_owned()) }
}
