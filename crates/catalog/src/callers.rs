//! Agents, people and their roles, as `reach.yaml` declares them.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_core::text::nearest;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::secret::Secrets;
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
    /// Whether the caller may say who its user is.
    pub may_name_users: bool,
    pub(crate) key_digest: Option<String>,
}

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
}

/// Tool names, in which `*` stands for any text.
#[derive(Debug, Default)]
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

    fn read(items: &[Setting<'_>], tool_names: &[String]) -> Self {
        let read = |item: &Setting<'_>| {
            let text = item.text()?;
            let pattern = WildMatch::new(text);
            if text != "*" && !tool_names.iter().any(|name| pattern.matches(name)) {
                let nearest = nearest(text, tool_names.iter().map(String::as_str));
                let hint = nearest.map(|name| format!("; the nearest is `{name}`")).unwrap_or_default();
                item.warn(format!("`{text}` matches no tool{hint}"));
            }
            Some(pattern)
        };
        Self(items.iter().filter_map(read).collect())
    }
}

/// The SHA-256 of a key, in hexadecimal: all that the gateway keeps of it.
pub fn key_digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

pub(crate) fn read_callers(root: &Fields<'_>, tool_names: &[String], secrets: &Secrets<'_>) -> Vec<Arc<Caller>> {
    let roles = root.entries("roles").into_iter().map(|role| (role.name(), Arc::new(read_role(role, tool_names))));
    let roles: BTreeMap<_, _> = roles.collect();
    let mut callers: Vec<Arc<Caller>> = Vec::new();
    for (section, kind) in [("agents", CallerKind::Agent), ("people", CallerKind::Person)] {
        for entry in root.entries(section) {
            let Some(caller) = read_caller(entry, kind, &roles, secrets) else { continue };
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

fn read_role(entry: Setting<'_>, tool_names: &[String]) -> Role {
    let name = entry.name().to_owned();
    let Some(fields) = entry.fields() else { return Role { name, ..Role::default() } };
    let [allow, deny, approve] = ["allow", "deny", "approve"].map(|key| Patterns::read(&fields.list(key), tool_names));
    let admin = fields.boolean("admin").unwrap_or(false);
    fields.finish();
    Role { name, allow, deny, approve, admin }
}

fn read_caller(
    entry: Setting<'_>,
    kind: CallerKind,
    roles: &BTreeMap<&str, Arc<Role>>,
    secrets: &Secrets<'_>,
) -> Option<Caller> {
    let fields = entry.fields()?;
    let role = |item: &Setting<'_>| {
        let name = item.text()?;
        let hint = || nearest(name, roles.keys().copied()).map(|near| format!("; the nearest is `{near}`"));
        roles
            .get(name)
            .cloned()
            .or_else(|| item.error(format!("there is no role `{name}`{}", hint().unwrap_or_default())))
    };
    let rights = if kind == CallerKind::Agent { fields.list("may") } else { Vec::new() };
    let caller = Caller {
        name: entry.name().to_owned(),
        kind,
        roles: fields.list("roles").iter().filter_map(role).collect(),
        may_name_users: rights.iter().filter_map(|right| right.choice(&[("name_users", ())])).count() > 0,
        key_digest: fields.require("key").and_then(|key| read_key(key, entry.name(), secrets)),
    };
    fields.finish();
    Some(caller)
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
