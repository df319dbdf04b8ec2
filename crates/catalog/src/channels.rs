//! Where approvers are told that a call waits: `approval.channels` and `approval.webhooks`.

mod media;

use reach_core::Language;

pub use self::media::{Bot, Email, FeishuApp, FeishuButtons, Medium, People, Security, SlackApp, SlackButtons};
use crate::connections::{WEBHOOK_KEYS, read_webhook_keys};
use crate::secret::Secrets;
use crate::settings::{LOCALE, read_language};
use crate::values::PLAIN_NAME;
use crate::{Fields, GATEWAY, Key, Keys, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new(
        "channels",
        Shape::NamedEntries(PLAIN_NAME, &Shape::Map(&CHANNEL)),
        "The chats and mailboxes in which approvers are told that a call waits, by name.",
    ),
    Key::new("webhooks", Shape::List(&Shape::Map(&WEBHOOK)), "The programs that are told the same."),
]);

const CHANNEL: Keys = Keys::new(&[Key::new("locale", LOCALE, "The language of its notices; otherwise the project's.")])
    .including(&[&media::KEYS, &ROUTING]);

const WEBHOOK: Keys = Keys::new(&[]).including(&[&WEBHOOK_KEYS, &ROUTING]);

const ROUTING: Keys = Keys::new(&[
    Key::new("roles", Shape::TEXTS, "It is told only when it is the turn of one of these roles."),
    Key::new("chains", Shape::TEXTS, "It is told only of calls that need one of these chains."),
    Key::new("tenants", Shape::TEXTS, "It is told only of these tenants' calls."),
]);

/// One destination of notices.
#[derive(Debug, Clone)]
pub struct Channel {
    /// Its name; for a webhook, its URL.
    pub name: String,
    /// What carries its notices.
    pub medium: Medium,
    /// Their language, if not the project's.
    pub language: Option<Language>,
    /// The calls that it is told of.
    pub routing: Routing,
}

/// A call must match each of these lists that is not empty.
#[derive(Debug, Clone)]
pub struct Routing {
    /// Whose turn it is.
    pub roles: Vec<String>,
    /// The chains that it needs.
    pub chains: Vec<String>,
    /// Its tenant.
    pub tenants: Vec<String>,
}

/// The names that a channel may mention.
struct Names<'a> {
    roles: Vec<&'a str>,
    chains: Vec<&'a str>,
    tenants: Vec<&'a str>,
    people: Vec<&'a str>,
}

pub(crate) fn read_all(approval: &Fields<'_>, root: &Fields<'_>, secrets: &Secrets<'_>) -> Vec<Channel> {
    let names_in = |section| root.entries(section).iter().map(Setting::name).collect::<Vec<_>>();
    let chains = approval.entries("chains").iter().map(Setting::name).chain(names_in("roles")).collect();
    let names = Names { roles: names_in("roles"), chains, tenants: names_in("tenants"), people: names_in("people") };
    let named = approval.entries("channels").into_iter().filter_map(|entry| read_channel(entry, &names, secrets));
    let webhooks = approval.list("webhooks").into_iter().filter_map(|item| read_webhook(item, &names, secrets));
    named.chain(webhooks).collect()
}

fn read_channel(entry: Setting<'_>, names: &Names<'_>, secrets: &Secrets<'_>) -> Option<Channel> {
    let fields = entry.fields()?;
    let medium = media::read(&fields, &names.people, secrets);
    let language = fields.get("locale").and_then(read_language);
    let routing = read_routing(&fields, names);
    fields.finish();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    if !(1..=64).contains(&entry.name().len()) || !entry.name().chars().all(is_plain) {
        return entry.error("a channel's name has at most 64 letters, digits, `_`, `.` and `-`");
    }
    Some(Channel { name: entry.name().to_owned(), medium: medium?, language, routing })
}

fn read_webhook(item: Setting<'_>, names: &Names<'_>, secrets: &Secrets<'_>) -> Option<Channel> {
    let fields = item.fields()?;
    let webhook = read_webhook_keys(&fields, secrets, GATEWAY);
    let routing = read_routing(&fields, names);
    fields.finish();
    webhook.map(|webhook| Channel {
        name: webhook.url.to_string(),
        medium: Medium::Webhook(webhook),
        language: None,
        routing,
    })
}

fn read_routing(fields: &Fields<'_>, names: &Names<'_>) -> Routing {
    let read = |key, known: &[&str]| {
        fields.list(key).iter().filter_map(|item| item.word(known)).map(str::to_owned).collect::<Vec<_>>()
    };
    Routing {
        roles: read("roles", &names.roles),
        chains: read("chains", &names.chains),
        tenants: read("tenants", &names.tenants),
    }
}
