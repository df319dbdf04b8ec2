//! The OIDC providers whose JWTs are accepted, and how their claims make a caller.

use std::sync::Arc;

use reach_core::json::plain;
use serde_json::{Map, Value};
use url::Url;

use crate::callers::{Roles, named_role};
use crate::secret::Secrets;
use crate::tenants::{Tenants, named_tenant};
use crate::{Caller, CallerKind, Fields, GATEWAY, Role, Secret, Setting};

/// One provider, for one audience.
#[derive(Debug)]
pub struct Issuer {
    /// Its name in the settings, with which its callers' names begin.
    pub name: String,
    /// What `iss` must be.
    pub issuer: String,
    /// What `aud` must hold.
    pub audience: String,
    /// Where its keys are, if that is not to be discovered.
    pub jwks_url: Option<Url>,
    /// The scopes that an MCP client should ask for.
    pub scopes: Vec<String>,
    /// Whether its tokens are held by agents or by people.
    pub kind: CallerKind,
    /// The tenant to which the holders of its tokens belong, if any.
    pub tenant: Option<String>,
    /// Set if its people can sign in to the console.
    pub console: Option<SignIn>,
    user_claim: String,
    roles_claim: Option<String>,
    attribute_claims: Vec<(String, String)>,
    /// The roles that every token has.
    roles: Vec<Arc<Role>>,
    /// The role that each value of the roles claim grants.
    grants: Vec<(String, Arc<Role>)>,
}

/// The console as a client of an issuer. Its client id is the issuer's `audience`.
#[derive(Debug)]
pub struct SignIn {
    /// Absent for a public client.
    pub client_secret: Option<Secret>,
}

impl Issuer {
    /// The role called `name`, if one of this issuer's tokens can still give it.
    pub(crate) fn role(&self, name: &str) -> Option<Arc<Role>> {
        let claimable = self.grants.iter().filter(|_| self.roles_claim.is_some()).map(|(_, role)| role);
        self.roles.iter().chain(claimable).find(|role| role.name == name).cloned()
    }

    /// The caller that verified `claims` stand for, unless they name no user.
    pub fn caller(&self, claims: &Value) -> Option<Caller> {
        let text = |name: &str| {
            claim(claims, name)
                .filter(|value| value.is_string() || value.is_number())
                .map(plain)
                .filter(|text| !text.is_empty())
        };
        let user = text(&self.user_claim)?;
        let claimed: Vec<String> = match self.roles_claim.as_ref().and_then(|name| claim(claims, name)) {
            Some(Value::Array(values)) => values.iter().map(plain).collect(),
            Some(Value::String(values)) => values.split(' ').chain([values.as_str()]).map(str::to_owned).collect(),
            _ => Vec::new(),
        };
        let granted = self.grants.iter().filter(|(value, _)| claimed.contains(value)).map(|(_, role)| role);
        let attributes = self
            .attribute_claims
            .iter()
            .filter_map(|(name, source)| Some((name.clone(), claim(claims, source)?.clone())));
        let holder = if self.kind == CallerKind::Agent { text("azp").or_else(|| text("client_id")) } else { None };
        Some(Caller {
            roles: self.roles.iter().chain(granted).cloned().collect(),
            tenant: self.tenant.clone(),
            identity: Some((user.clone(), attributes.collect::<Map<_, _>>())),
            ..Caller::without_rights(format!("{}/{}", self.name, holder.unwrap_or(user)), self.kind)
        })
    }
}

/// Those for agents come first: a token that would pass for both kinds may be in a model's hands.
pub(crate) fn read_issuers(root: &Fields<'_>, roles: &Roles, tenants: &Tenants, secrets: &Secrets<'_>) -> Vec<Issuer> {
    let mut issuers: Vec<Issuer> = Vec::new();
    for entry in root.entries("issuers") {
        let Some(issuer) = read_issuer(entry, roles, tenants, secrets) else { continue };
        if let Some(other) =
            issuers.iter().find(|other| other.issuer == issuer.issuer && other.audience == issuer.audience)
        {
            entry.error::<()>(format!(
                "`{}` has the same issuer and audience as `{}`, so their tokens cannot be told apart",
                issuer.name, other.name
            ));
        }
        let names_apart = |other: &&Issuer| other.issuer == issuer.issuer && other.user_claim != issuer.user_claim;
        if let Some(other) =
            issuers.iter().filter(names_apart).find(|other| [other.kind, issuer.kind].contains(&CallerKind::Person))
        {
            entry.error::<()>(format!(
                "`{}` and `{}` must have the same `claims.user`, or a person could approve their own call under another name",
                issuer.name, other.name
            ));
        }
        issuers.push(issuer);
    }
    issuers.sort_by_key(|issuer| issuer.kind == CallerKind::Person);
    issuers
}

fn read_issuer(entry: Setting<'_>, roles: &Roles, tenants: &Tenants, secrets: &Secrets<'_>) -> Option<Issuer> {
    let fields = entry.fields()?;
    let issuer = fields.require("issuer").and_then(|issuer| issuer.private_url().and(issuer.text()));
    let audience = fields.require("audience").and_then(|audience| audience.text());
    let owned = |setting: Setting<'_>| setting.text().map(str::to_owned);
    let read_claims = |claims: &Fields<'_>| {
        let attributes = claims
            .entries("attributes")
            .into_iter()
            .filter_map(|source| Some((source.name().to_owned(), owned(source)?)));
        (claims.get("user").and_then(owned), claims.get("roles").and_then(owned), attributes.collect())
    };
    let (user_claim, roles_claim, attribute_claims) = fields.section("claims", read_claims).unwrap_or_default();
    let grants = match fields.get("role_map") {
        Some(map) if roles_claim.is_none() => map.error("`role_map` needs `claims.roles`").unwrap_or_default(),
        Some(map) => map
            .entries()
            .iter()
            .flat_map(Setting::list)
            .filter_map(|role| Some((role.name().to_owned(), named_role(&role, roles)?)))
            .collect(),
        None => roles.iter().map(|(name, role)| (name.clone(), role.clone())).collect(),
    };
    let kind = fields
        .get("kind")
        .and_then(|kind| kind.choice(&[("agent", CallerKind::Agent), ("person", CallerKind::Person)]));
    let (jwks_url, scopes) = (
        fields.get("jwks_url").and_then(|url| url.private_url()),
        fields.list("scopes").into_iter().filter_map(owned).collect(),
    );
    let roles = fields.list("roles").iter().filter_map(|role| named_role(role, roles)).collect();
    let tenant = fields.get("tenant").and_then(|name| named_tenant(name, tenants));
    let console = fields.section("console", |own| {
        if kind != Some(CallerKind::Person) {
            own.owner().error::<()>("only people sign in to the console, so this needs `kind: person`");
        }
        let client_secret = own.get("client_secret").and_then(|secret| secrets.optional(secret, GATEWAY));
        client_secret.iter().filter_map(|secret| secret.as_ref().err()).for_each(|why| own.owner().warn(why));
        SignIn { client_secret }
    });
    fields.finish();
    if entry.name().contains('/') {
        return entry.error("an issuer's name must not hold a `/`");
    }
    Some(Issuer {
        name: entry.name().to_owned(),
        issuer: issuer?.to_owned(),
        audience: audience?.to_owned(),
        jwks_url,
        scopes,
        kind: kind.unwrap_or(CallerKind::Agent),
        tenant,
        console,
        user_claim: user_claim.unwrap_or_else(|| "sub".to_owned()),
        roles_claim,
        attribute_claims,
        roles,
        grants,
    })
}

/// A claim by its whole name, which may be a URL, or else by its dotted path.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, step| value.get(step)))
}
