//! What each chat platform and a mail server need in order to take a notice.

use std::collections::BTreeMap;

use reach_core::text::nearest_hint;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::secret::Secrets;
use crate::{Fields, GATEWAY, Key, Keys, Setting, Shape, Webhook};

const NAMES: [&str; 6] = ["slack", "feishu", "dingtalk", "wecom", "teams", "email"];

pub(super) const KEYS: Keys = Keys::new(&[
    Key::new("slack", Shape::Map(&SLACK), "A Slack channel."),
    Key::new("feishu", Shape::Map(&FEISHU), "A group in Feishu or Lark."),
    Key::new("dingtalk", Shape::Map(&DINGTALK), "A group in DingTalk."),
    Key::new("wecom", Shape::Map(&HOOK), "A group in WeCom."),
    Key::new("teams", Shape::Map(&HOOK), "A channel or a chat in Microsoft Teams."),
    Key::new("email", Shape::Map(&EMAIL), "Mailboxes."),
])
.exactly_one_of(&NAMES);

const URL: Key =
    Key::new("url", Shape::Either(&[Shape::URL, Shape::SECRET]), "The webhook that the platform has given.");
const SECRET: Key = Key::new("secret", Shape::SECRET, "What requests to that webhook are signed with.");

const HOOK: Keys = Keys::new(&[URL.required()]);
const DINGTALK: Keys = Keys::new(&[URL.required(), SECRET]);

const SLACK: Keys =
    Keys::new(&[
        URL,
        Key::new("token", Shape::SECRET, "The bot token of an app with `chat:write`.").needs(&["channel"]),
        Key::new("channel", Shape::Text, "The id of the channel in which that app posts.").needs(&["token"]),
        Key::new("signing_secret", Shape::SECRET, "The app's signing secret. With it, notices have buttons.")
            .needs(&["token", "channel", "people"]),
        Key::new("people", Shape::Entries(&Shape::Text), "For each person who may press them, their member ID.")
            .needs(&["token", "channel", "signing_secret"]),
        Key::new("api_url", Shape::URL, "Where Slack's API is.")
            .default("https://slack.com/api")
            .needs(&["token", "channel"]),
    ])
    .exactly_one_of(&["url", "token"]);

const FEISHU: Keys =
    Keys::new(&[
        URL,
        SECRET.needs(&["url"]),
        Key::new("app_id", Shape::Text, "The id of an app with a bot.").needs(&["app_secret", "chat_id"]),
        Key::new("app_secret", Shape::SECRET, "That app's secret.").needs(&["app_id", "chat_id"]),
        Key::new("chat_id", Shape::Text, "The id of the group in which it posts.").needs(&["app_id", "app_secret"]),
        Key::new("encrypt_key", Shape::SECRET, "The app's Encrypt Key. With it, notices have buttons.").needs(&[
            "app_id",
            "app_secret",
            "chat_id",
            "verification_token",
            "people",
        ]),
        Key::new("verification_token", Shape::SECRET, "The app's Verification Token.").needs(&[
            "app_id",
            "app_secret",
            "chat_id",
            "encrypt_key",
            "people",
        ]),
        Key::new("people", Shape::Entries(&Shape::Text), "For each person who may press them, their `open_id`.")
            .needs(&["app_id", "app_secret", "chat_id", "encrypt_key", "verification_token"]),
        Key::new("api_url", Shape::URL, "Where the API is. Lark's is https://open.larksuite.com/open-apis.")
            .default("https://open.feishu.cn/open-apis")
            .needs(&["app_id", "app_secret", "chat_id"]),
    ])
    .exactly_one_of(&["url", "app_id"]);

const ADDRESS: Shape = Shape::Refined(
    &Shape::Pattern(r"^[^\s@<>,]+@[^\s@<>,]+$"),
    || serde_json::json!({ "examples": ["approvals@example.com"] }),
);

const EMAIL: Keys = Keys::new(&[
    Key::new("host", Shape::Text, "The SMTP server.").required(),
    Key::new("port", Shape::Count(1, 65535), "Its port; otherwise 587, 465 or 25, as `security` has it."),
    Key::new("security", Shape::Choice(&SECURITIES), "How the connection is encrypted.").default("starttls"),
    Key::new("username", Shape::Text, "The account that signs in.").needs(&["password"]),
    Key::new("password", Shape::SECRET, "Its password.").needs(&["username"]),
    Key::new("from", ADDRESS, "The sender's address.").required(),
    Key::new("to", Shape::NonEmptyList(&ADDRESS), "The approvers' addresses.").required(),
]);

const SECURITIES: [(&str, Security); 3] =
    [("starttls", Security::StartTls), ("tls", Security::Tls), ("none", Security::None)];

/// What carries a channel's notices.
#[derive(Debug, Clone)]
pub enum Medium {
    /// A signed POST to a program.
    Webhook(Webhook),
    /// An incoming webhook of Slack.
    SlackHook(Url),
    /// An app in Slack, which can update its messages.
    SlackApp(SlackApp),
    /// A custom bot in Feishu.
    FeishuBot(Bot),
    /// An app in Feishu, which can update its messages.
    FeishuApp(FeishuApp),
    /// A custom robot in DingTalk.
    DingTalk(Bot),
    /// A group robot in WeCom.
    WeCom(Url),
    /// A workflow's webhook in Teams.
    Teams(Url),
    /// Mail.
    Email(Email),
}

/// A webhook of a chat, and what its requests are signed with.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the fields have the names of their settings")]
pub struct Bot {
    pub url: Url,
    pub secret: Option<SecretString>,
}

/// An app in Slack.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the fields have the names of their settings")]
pub struct SlackApp {
    pub api_url: Url,
    pub token: SecretString,
    pub channel: String,
    pub buttons: Option<SlackButtons>,
}

/// What it takes to believe that somebody has pressed a button in Slack.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the fields have the names of their settings")]
pub struct SlackButtons {
    pub signing_secret: SecretString,
    pub people: People,
}

/// An app in Feishu.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the fields have the names of their settings")]
pub struct FeishuApp {
    pub api_url: Url,
    pub app_id: String,
    pub app_secret: SecretString,
    pub chat_id: String,
    pub buttons: Option<FeishuButtons>,
}

/// What it takes to believe that somebody has pressed a button in Feishu.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the fields have the names of their settings")]
pub struct FeishuButtons {
    pub encrypt_key: SecretString,
    pub verification_token: SecretString,
    pub people: People,
}

/// People's names, by their ids on a platform.
pub type People = BTreeMap<String, String>;

/// A mail server, and whom it is to write to.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the fields have the names of their settings")]
pub struct Email {
    pub host: String,
    pub port: u16,
    pub security: Security,
    /// The `username` and the `password`.
    pub account: Option<(String, SecretString)>,
    pub from: String,
    pub to: Vec<String>,
}

/// How a connection to a mail server is encrypted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Security {
    /// It is upgraded, or else nothing is sent.
    StartTls,
    /// From its first byte.
    Tls,
    /// It is not.
    None,
}

/// Reads the keys of one medium. Each is read before any is missed, so that all faults are reported at once.
struct Reader<'a> {
    fields: &'a Fields<'a>,
    people: &'a [&'a str],
    secrets: &'a Secrets<'a>,
}

/// The medium of a channel. It has none while one of its secrets is missing.
pub(super) fn read(channel: &Fields<'_>, people: &[&str], secrets: &Secrets<'_>) -> Option<Medium> {
    let given: Vec<Setting<'_>> = NAMES.iter().filter_map(|name| channel.get(name)).collect();
    let [section] = given[..] else {
        return channel.owner().error(format!("a channel needs exactly one of {}", NAMES.join(", ")));
    };
    let fields = section.fields()?;
    let reader = Reader { fields: &fields, people, secrets };
    let medium = match section.name() {
        "slack" => reader.slack(),
        "feishu" => reader.feishu(),
        "dingtalk" => reader.bot().map(Medium::DingTalk),
        "wecom" => reader.url().map(Medium::WeCom),
        "teams" => reader.url().map(Medium::Teams),
        _ => reader.email().map(Medium::Email),
    };
    fields.finish();
    medium
}

impl Reader<'_> {
    fn slack(&self) -> Option<Medium> {
        if self.fields.get("url").is_some() {
            self.refuse_beside_url(&["token", "channel", "signing_secret", "people", "api_url"]);
            return self.url().map(Medium::SlackHook);
        }
        let (api_url, token, channel) = (self.api_url(), self.secret("token"), self.text("channel"));
        let mut buttons = None;
        if self.fields.has_any(&["signing_secret", "people"]) {
            let (signing_secret, people) = (self.secret("signing_secret"), self.people());
            buttons = Some(SlackButtons { signing_secret: signing_secret?, people: people? });
        }
        Some(Medium::SlackApp(SlackApp { api_url, token: token?, channel: channel?, buttons }))
    }

    fn feishu(&self) -> Option<Medium> {
        if self.fields.get("url").is_some() {
            let of_app = ["app_id", "app_secret", "chat_id", "encrypt_key", "verification_token", "people", "api_url"];
            self.refuse_beside_url(&of_app);
            return self.bot().map(Medium::FeishuBot);
        }
        self.fields.refuse("secret", "signs requests to a `url`, and an app has none");
        let (api_url, app_id, app_secret) = (self.api_url(), self.text("app_id"), self.secret("app_secret"));
        let chat_id = self.text("chat_id");
        let mut buttons = None;
        if self.fields.has_any(&["encrypt_key", "verification_token", "people"]) {
            let (key, token, people) = (self.secret("encrypt_key"), self.secret("verification_token"), self.people());
            buttons = Some(FeishuButtons { encrypt_key: key?, verification_token: token?, people: people? });
        }
        Some(Medium::FeishuApp(FeishuApp {
            api_url,
            app_id: app_id?,
            app_secret: app_secret?,
            chat_id: chat_id?,
            buttons,
        }))
    }

    fn bot(&self) -> Option<Bot> {
        let url = self.url();
        let secret = if self.fields.has_any(&["secret"]) { Some(self.secret("secret")?) } else { None };
        Some(Bot { url: url?, secret })
    }

    fn email(&self) -> Option<Email> {
        let fields = self.fields;
        let security = fields.or_default("security", |security| security.choice(&SECURITIES));
        let usual_port = match security {
            Security::StartTls => 587,
            Security::Tls => 465,
            Security::None => 25,
        };
        let port = fields.count("port").and_then(|port| u16::try_from(port).ok()).unwrap_or(usual_port);
        let (host, from) = (self.text("host"), fields.require("from").and_then(read_address));
        let to: Vec<String> = fields.list("to").into_iter().filter_map(read_address).collect();
        let mut account = None;
        if fields.has_any(&["username", "password"]) {
            let (username, password) = (self.text("username"), self.secret("password"));
            account = Some((username?, password?));
        }
        if account.is_some() && security == Security::None {
            return fields.owner().error("a password is not sent over a connection without `security`");
        }
        if fields.list("to").is_empty() {
            return fields.owner().error("`email` needs `to`");
        }
        Some(Email { host: host?, port, security, account, from: from?, to })
    }

    fn refuse_beside_url(&self, keys: &[&'static str]) {
        for key in keys {
            self.fields.refuse(key, "belongs to an app, and cannot go with a `url`");
        }
    }

    fn text(&self, key: &'static str) -> Option<String> {
        self.fields.require(key)?.string()
    }

    fn secret(&self, key: &'static str) -> Option<SecretString> {
        let setting = self.fields.require(key)?;
        let secret = self.secrets.optional(setting, GATEWAY)?;
        secret.inspect_err(|why| setting.warn(format!("this channel is not used: {why}"))).ok()
    }

    fn url(&self) -> Option<Url> {
        let setting = self.fields.require("url")?;
        if !setting.is_map() {
            return setting.url();
        }
        Url::parse(self.secret("url")?.expose_secret())
            .ok()
            .or_else(|| setting.error("the secret that `url` names is no URL"))
    }

    fn api_url(&self) -> Url {
        self.fields.or_default("api_url", |url| url.private_url())
    }

    fn people(&self) -> Option<People> {
        let mut people = People::new();
        for entry in self.fields.require("people")?.entries() {
            if !self.people.contains(&entry.name()) {
                let hint = nearest_hint(entry.name(), self.people.iter().copied());
                entry.report(format!("there is no person `{}`{hint}", entry.name()));
            }
            if let Some(other) = entry.string().and_then(|id| people.insert(id, entry.name().to_owned())) {
                entry.report(format!("`{}` has the same id as `{other}`", entry.name()));
            }
        }
        Some(people)
    }
}

fn read_address(setting: Setting<'_>) -> Option<String> {
    let is_part = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || "@<>,".contains(c));
    match setting.text()?.split_once('@') {
        Some((mailbox, domain)) if is_part(mailbox) && is_part(domain) => setting.string(),
        _ => setting.must_be("an e-mail address"),
    }
}
