//! `reach key`

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use reach_catalog::Catalog;
use reach_core::{Store, later};
use reach_engine::keys::{self, Key, Keys};
use serde_json::json;

use crate::flags::duration;
use crate::output::{show, show_json, show_table, tell};
use crate::project::{Project, Warnings, caller_named};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key, and print it once
    Create(NewKey),
    /// List the keys, without the keys themselves
    List,
    /// Make a key, and end the caller's other keys
    Rotate {
        #[command(flatten)]
        new: NewKey,
        /// How long the other keys go on working, such as 1h
        #[arg(long, value_name = "TIME", value_parser = duration)]
        grace: Option<Duration>,
    },
    /// End one key, or all of a caller's, at once
    Revoke {
        /// A key's id, or a caller's name
        #[arg(value_name = "ID_OR_CALLER")]
        which: String,
    },
}

#[derive(clap::Args)]
struct NewKey {
    /// The agent or person, as reach.yaml names them
    caller: String,
    /// How long the key works, such as 90d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    expires: Option<Duration>,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let store = project.store().await?;
    let now = store.clock().now();
    // A key that has leaked must be revocable while the settings are broken.
    let catalog = project.catalog(Warnings::Hide).await;
    let stored = Keys::read(&*store).await?;
    let known = match &catalog {
        Ok(catalog) => stored.with_settings(catalog),
        Err(_) => stored,
    };
    match args.action {
        Action::Create(new) => create(&*store, &catalog?, &new, project.json).await,
        Action::Rotate { new, grace } => {
            create(&*store, &catalog?, &new, project.json).await?;
            let ends_at = later(now, grace.unwrap_or_default());
            for key in known.end(&*store, |key| key.caller == new.caller, now, ends_at).await? {
                tell(format!("Key {} is {}.", key.id, state(&key, now)));
            }
            Ok(())
        }
        Action::List => {
            catalog?;
            list(known.all().collect(), now, project.json)
        }
        Action::Revoke { which } => {
            let is_chosen = |key: &Key| key.id == which || key.caller == which;
            if !known.all().any(is_chosen) {
                catalog?;
                bail!("`{which}` is neither a key's id nor a caller who has a key; `reach key list` shows both");
            }
            known.end(&*store, is_chosen, now, now).await?;
            list(Keys::read(&*store).await?.all().filter(|key| is_chosen(key)).collect(), now, project.json)?;
            if catalog.is_err() && known.all().all(|key| key.id != which) {
                bail!("a key of `{which}` in the settings may still work; mend the settings, and revoke again");
            }
            Ok(())
        }
    }
}

async fn create(store: &dyn Store, catalog: &Catalog, new: &NewKey, as_json: bool) -> Result<()> {
    let caller = caller_named(catalog, &new.caller)?;
    let now = store.clock().now();
    let (secret, key) = keys::create(store, &caller, now, new.expires.map(|life| later(now, life))).await?;
    if as_json {
        return show_json(&json!({ "key": secret, "id": key.id, "caller": key.caller, "ends_at": key.ends_at }));
    }
    tell(format!("Made key {} for {}. Only its digest is kept, so copy it now.", key.id, key.caller));
    show(secret)
}

fn list(mut keys: Vec<&Key>, now: Timestamp, as_json: bool) -> Result<()> {
    keys.sort_by_key(|key| (&key.caller, key.created_at));
    if as_json {
        return show_json(&json!({ "keys": keys }));
    }
    let row = |key: &Key| {
        let made = key.created_at.map_or_else(|| "in the settings".to_owned(), |at| format!("{at:.0}"));
        [key.id.clone(), key.caller.clone(), made, state(key, now)]
    };
    show_table(["ID", "CALLER", "MADE", "STATE"], keys.into_iter().map(row))
}

fn state(key: &Key, now: Timestamp) -> String {
    match key.ends_at {
        None => "valid".to_owned(),
        Some(end) if end > now => format!("valid until {end:.0}"),
        Some(end) => format!("ended since {end:.0}"),
    }
}
