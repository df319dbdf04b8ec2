//! `reach demo`: a shop, a project and a gateway, all on loopback and gone at the end.

mod day;
mod shop;
mod tour;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use reach_catalog::{Catalog, Level, Limits, key_digest};
use reach_engine::Engine;
use reach_links::openapi::{DocumentImport, Filters};
use reach_outbound::Network;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::commands::init;
use crate::commands::init::welcome::{FirstKeys, client_snippet};
use crate::commands::serve::listen;
use crate::output::{show, show_json, tell};
use crate::project::Project;
use crate::reload::Reloader;
use crate::signals;
use shop::Shop;

const REFUND_POLICY: &str = r#"    identity: [order_id]
    arguments:
      order_id: { origin: [user, shop__get_ticket.order_id, shop__list_orders.order_id] }
    lookups:
      order: { tool: shop__get_order, arguments: { order_id: args.order_id } }
    summary: "Refund {args.amount} for order {args.order_id} ({lookups.order.item}, paid {lookups.order.total})."
    rules:
      - name: within-the-price
        when: args.amount > lookups.order.total
        deny: "Order {args.order_id} cost {lookups.order.total}, so {args.amount} cannot be refunded."
      - { name: small, when: args.amount <= 100, allow: true }
"#;

const LISTING_KEYS: &str = "    arguments: { region: { aliases: { east_china: [华东, 华东区, East China] } } }
    versions: { v2: { arguments: { limit: { default: 10 } } } }
";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep running afterwards, with a console full of calls, and for your own MCP client
    #[arg(long)]
    serve: bool,
    /// Where to listen with --serve
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7800", requires = "serve")]
    listen: SocketAddr,
}

pub(crate) async fn run(args: Args, as_json: bool) -> Result<()> {
    let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let shop = Shop::new();
    let shop_listener = TcpListener::bind(any_port).await?;
    let spec = format!("http://{}/openapi.yaml", shop_listener.local_addr()?);
    tokio::spawn(axum::serve(shop_listener, shop.router()).into_future());

    let folder = tempfile::Builder::new().prefix("reach-demo-").tempdir()?;
    let keys = FirstKeys::new();
    let project = Project::new(folder.path().join("reach.yaml"), as_json);
    set_up(&project, spec, &keys, if args.serve { args.listen } else { any_port }).await?;
    if args.serve {
        tell("Playing a day of calls on a fast clock, to fill the console");
        day::play(&project).await?;
    }
    let (reloader, mut catalog) = Reloader::start(&project).await?;
    let listener = listen(&mut catalog).await?;
    let interrupted = signals::catch()?;

    let work = async |engine: &Arc<Engine>| {
        let (done, stop) = oneshot::channel::<()>();
        let server = tokio::spawn(reach_server::serve(listener, engine.clone(), async { _ = stop.await }));
        tour::give(engine, &project, &keys, &shop).await?;
        if args.serve {
            invite(&engine.catalog().settings.url(), &project, &keys)?;
            reloader.during(engine, interrupted).await;
        } else if !as_json {
            show(
                "\nNext: `reach demo --serve` for the console and your own MCP client, or `reach init` for your own API.",
            )?;
        }
        drop(done);
        Ok(server.await??)
    };
    project.with_engine(catalog, work).await
}

/// Does what a user would: imports the document, and edits the two files.
async fn set_up(project: &Project, spec: String, keys: &FirstKeys, listen: SocketAddr) -> Result<()> {
    let agent = key_digest(&keys.agent);
    let person = key_digest(&keys.person);
    let settings = format!(
        r#"version: 1
listen: "{listen}"
agents:
  support-bot: {{ key: {{ sha256: "{agent}" }}, roles: [support], may: [name_users, relay_confirmation] }}
people:
  duty-lead: {{ key: {{ sha256: "{person}" }}, roles: [operations] }}
roles:
  support: {{ allow: ["shop__*"], deny: ["shop__delete_*"] }}
  operations: {{ allow: ["shop__*"], approve: ["*"], admin: true }}
scenes:
  orders: {{ tools: [shop__get_order, shop__list_orders, shop__track_parcel], needs: [shop__get_order, shop__list_orders, shop__track_parcel] }}
  refunds: {{ tools: ["shop__create_*", shop__get_ticket], borrow: [orders], needs: [shop__create_refund, shop__create_ticket, shop__exchange_item] }}
"#
    );
    fs::write(&project.config, settings)?;
    let imported = init::import(DocumentImport {
        spec,
        name: "shop".to_owned(),
        base_url: None,
        writes: Level::RequireConfirm,
        filters: Filters::default(),
        allow_url_refs: false,
        folder: Catalog::receptors_of(&project.config),
        limit: Limits::default().document,
        is_dry: false,
        network: Network::default(),
    })
    .await?;
    let edited = fs::read_to_string(&imported.file)?
        .replace("POST /tickets\n    level: require-confirm", "POST /tickets\n    level: execute")
        .replace("POST /refunds\n", &format!("POST /refunds\n{REFUND_POLICY}"))
        .replace("GET /orders\n", &format!("GET /orders\n{LISTING_KEYS}"))
        .replace("GET /parcels/{parcel_id}\n", "GET /parcels/{parcel_id}\n    retry: { delay: 20ms }\n");
    Ok(fs::write(&imported.file, edited)?)
}

fn invite(url: &str, project: &Project, keys: &FirstKeys) -> Result<()> {
    let config = project.config.display().to_string();
    if project.json {
        return show_json(
            &json!({ "url": url, "config": config, "keys": { "support-bot": keys.agent, "duty-lead": keys.person } }),
        );
    }
    show(format!("\nServing until Ctrl-C. Open the console at {url}/ and sign in as duty-lead:\n  {}", keys.person))?;
    show(format!("For your MCP client's settings:\n  {}", client_snippet(url, &keys.agent)))?;
    show(format!("To decide a refund, in another terminal:\n  reach --config {config} approvals"))?;
    show(format!("  REACH_KEY={} reach --config {config} approvals approve CALL", keys.person))
}
