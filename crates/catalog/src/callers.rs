//! Agents, people and their roles, as `reach.yaml` declares them.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_core::FieldNames;
use reach_core::text::nearest_hint;
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::secret::Secrets;
use crate::tenants::{Tenants, named_tenant};
use crate::{Fields, Setting, Tool};

/// An authenticated agent or person.
#[derive(Debug)]
pub struct Caller {
    /// Unique among agents and people.
    pub name: String,
    /// Agent or person.
    pub kind: CallerKind,
    /// What the caller may do.
    pub roles: Vec<Arc<Role>>,
    /// The tenant to which it is confined, if any.
    pub tenant: Option<String>,
    /// Whether the caller may say who its user is.
    pub may_name_users: bool,
    /// Whether it may pass on its user's answer to a held call.
    pub may_relay_confirmation: bool,
    /// The user and their attributes, if a token vouches for them.
    pub identity: Option<(String, Map<String, Value>)>,
    /// The digest of its key in the settings.
    pub key_digest: Option<String>,
}

impl Caller {
    pub(crate) fn without_rights(name: String, kind: CallerKind) -> Self {
        Self {
            name,
            kind,
            tenant: None,
            roles: Vec::new(),
            may_name_users: false,
            may_relay_confirmation: false,
            identity: None,
            key_digest: None,
        }
    }

    /// Whoever can read the project folder, when they look at the tools as no caller in particular.
    pub fn owner() -> Self {
        let role = Role { allow: Patterns(vec![WildMatch::new("*")]), ..Role::default() };
        Self { roles: vec![Arc::new(role)], ..Self::without_rights(String::new(), CallerKind::Person) }
    }

    /// A caller that the settings no longer have. It has no roles.
    pub fn former(name: &str) -> Self {
        Self { may_name_users: true, ..Self::without_rights(name.to_owned(), CallerKind::Agent) }
    }

    /// The names of its roles.
    pub fn role_names(&self) -> Vec<String> {
        self.roles.iter().map(|role| role.name.clone()).collect()
    }

    /// Whether a role makes it an admin. An admin sees every tenant, so nobody within one is.
    pub fn is_admin(&self) -> bool {
        self.tenant.is_none() && self.roles.iter().any(|role| role.admin)
    }
}

pub(crate) type Roles = BTreeMap<String, Arc<Role>>;

/// Only a person can decide a held call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallerKind {
    /// A program.
    Agent,
    /// A human being.
    Person,
}

/// A named set of rights.
#[derive(Debug, Default)]
pub struct Role {
    /// The role's name.
    pub name: String,
    /// The tools that it may call.
    pub allow: Patterns,
    /// The tools that it may not, whatever any role allows.
    pub deny: Patterns,
    /// The tools whose held calls a person with this role may decide.
    pub approve: Patterns,
    /// Whether it may read every call and the audit log.
    pub admin: bool,
    /// The fields that are removed from the results of some tools.
    pub hide: Vec<(Patterns, FieldNames)>,
    /// The fields whose values are masked there.
    pub mask: Vec<(Patterns, FieldNames)>,
}

/// Tool names, in which `*` stands for any text.
#[derive(Debug, Clone, Default)]
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    /// Whether a pattern matches either of the tool's names, so that `expose_as` never slips a tool past a `deny`.
    pub fn cover(&self, tool: &Tool) -> bool {
        self.cover_name(&tool.name) || self.cover_name(&tool.canonical_name)
    }

    /// Whether a pattern matches `name`.
    pub fn cover_name(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }

    pub(crate) fn read(items: &[Setting<'_>], tool_names: &[String]) -> Self {
        Self(items.iter().filter_map(|item| Some(pattern(item.text()?, item, tool_names))).collect())
    }

    /// The pattern that is the key of `entry`.
    pub(crate) fn of_key(entry: &Setting<'_>, tool_names: &[String]) -> Self {
        Self(vec![pattern(entry.name(), entry, tool_names)])
    }

    /// The holders of tokens, whose names have a `/`, are not listed anywhere.
    pub(crate) fn of_callers(items: &[Setting<'_>], callers: &[Arc<Caller>]) -> Self {
        let read = |item: &Setting<'_>| {
            let (text, pattern) = (item.text()?, WildMatch::new(item.text()?));
            let is_known = text.contains(['/', '*']) || callers.iter().any(|caller| pattern.matches(&caller.name));
            if is_known { Some(pattern) } else { item.error(format!("there is no agent or person `{text}`")) }
        };
        Self(items.iter().filter_map(read).collect())
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }
}

/// The SHA-256 of a key, in hexadecimal: all that the gateway keeps of it.
pub fn key_digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

pub(crate) fn read_roles(root: &Fields<'_>, tool_names: &[String]) -> Roles {
    root.entries("roles")
        .into_iter()
        .map(|role| (role.name().to_owned(), Arc::new(read_role(role, tool_names))))
        .collect()
}

pub(crate) fn named_role(item: &Setting<'_>, roles: &Roles) -> Option<Arc<Role>> {
    let name = item.text()?;
    let hint = || nearest_hint(name, roles.keys().map(String::as_str));
    roles.get(name).cloned().or_else(|| item.error(format!("there is no role `{name}`{}", hint())))
}

pub(crate) fn read_callers(
    root: &Fields<'_>,
    roles: &Roles,
    tenants: &Tenants,
    secrets: &Secrets<'_>,
) -> Vec<Arc<Caller>> {
    let mut callers: Vec<Arc<Caller>> = Vec::new();
    for (section, kind) in [("agents", CallerKind::Agent), ("people", CallerKind::Person)] {
        for entry in root.entries(section) {
            let Some(caller) = read_caller(entry, kind, roles, tenants, secrets) else { continue };
            for other in &callers {
                if other.name == caller.name {
                    entry.error::<()>(format!("`{}` is the name of both an agent and a person", caller.name));
                } else if caller.key_digest.is_some() && other.key_digest == caller.key_digest {
                    entry.error::<()>(format!("`{}` has the same key as `{}`", caller.name, other.name));
                }
            }
            callers.push(Arc::new(caller));
        }
    }
    callers
}

fn pattern(text: &str, place: &Setting<'_>, tool_names: &[String]) -> WildMatch {
    let pattern = WildMatch::new(text);
    if text != "*" && !tool_names.iter().any(|name| pattern.matches(name)) {
        let hint = nearest_hint(text, tool_names.iter().map(String::as_str));
        place.warn(format!("`{text}` matches no tool{hint}"));
    }
    pattern
}

fn read_role(entry: Setting<'_>, tool_names: &[String]) -> Role {
    let name = entry.name().to_owned();
    let Some(fields) = entry.fields() else { return Role { name, ..Role::default() } };
    let [allow, deny, approve] = ["allow", "deny", "approve"].map(|key| Patterns::read(&fields.list(key), tool_names));
    let of_tools = |entry: &Setting<'_>| {
        let names = entry.list().iter().filter_map(Setting::field_name).collect();
        (Patterns::of_key(entry, tool_names), FieldNames(names))
    };
    let [hide, mask] = ["hide", "mask"].map(|key| fields.entries(key).iter().map(of_tools).collect());
    let admin = fields.boolean("admin").unwrap_or(false);
    fields.finish();
    Role { name, allow, deny, approve, admin, hide, mask }
}

fn read_caller(
    entry: Setting<'_>,
    kind: CallerKind,
    roles: &Roles,
    tenants: &Tenants,
    secrets: &Secrets<'_>,
) -> Option<Caller> {
    let fields = entry.fields()?;
    let rights = if kind == CallerKind::Agent { fields.list("may") } else { Vec::new() };
    let rights: Vec<&str> = rights
        .iter()
        .filter_map(|right| right.choice(&["name_users", "relay_confirmation"].map(|right| (right, right))))
        .collect();
    let caller = Caller {
        roles: fields.list("roles").iter().filter_map(|role| named_role(role, roles)).collect(),
        tenant: fields.get("tenant").and_then(|name| named_tenant(name, tenants)),
        may_name_users: rights.contains(&"name_users"),
        may_relay_confirmation: rights.contains(&"relay_confirmation"),
        key_digest: fields.get("key").and_then(|key| read_key(key, entry.name(), secrets)),
        ..Caller::without_rights(entry.name().to_owned(), kind)
    };
    if let Some(tenant) = fields.get("tenant").filter(|_| caller.roles.iter().any(|role| role.admin)) {
        tenant.warn(format!("an admin sees every tenant, so `{}` is none while they belong to one", caller.name));
    }
    fields.finish();
    if caller.name.contains('/') {
        entry.error("a `/` in a name is kept for the holders of tokens")
    } else {
        Some(caller)
    }
}

fn read_key(key: Setting<'_>, caller: &str, secrets: &Secrets<'_>) -> Option<String> {
    let source = Secrets::source(key)?;
    let digest = match source.get("sha256") {
        Some(digest) => match digest.value().as_str() {
            Some(hex) if hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit()) => Some(hex.to_lowercase()),
            _ => digest.error("`sha256` must be 64 hexadecimal digits"),
        },
        None => secrets.read(&source, caller).and_then(|secret| {
            let found = secret.inspect_err(|why| key.warn(format!("`{caller}` cannot sign in: {why}"))).ok()?;
            Some(key_digest(found.expose_secret().trim()))
        }),
    };
    source.finish();
    digest
}
