use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::{KeyPair, PKCS_ED25519};
use serde_json::{Value, json};

use super::{Answer, Upstream};

/// Signs whatever claims a test wants, which a real provider would not. `tests/clients` has a real one.
pub(crate) struct Issuer {
    pub(crate) server: Upstream,
    key: KeyPair,
    kid: String,
}

impl Issuer {
    pub(crate) fn start() -> Self {
        Self::with_new_key(Upstream::start(), "first")
    }

    /// The issuer at `server`, which from now on publishes only a new key.
    pub(crate) fn with_new_key(server: Upstream, kid: &str) -> Self {
        let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
        let public = json!({ "kty": "OKP", "crv": "Ed25519", "kid": kid, "x": BASE64_URL_SAFE_NO_PAD.encode(key.public_key_raw()) });
        let url = server.url.clone();
        server.answer(Answer::json(
            200,
            json!({ "issuer": url, "jwks_uri": format!("{url}/keys"), "keys": [{ "kty": "unknown" }, public] }),
        ));
        Self { server, key, kid: kid.to_owned() }
    }

    /// A good token for the audience `agents`, with these claims added; null takes one away.
    pub(crate) fn token(&self, changes: Value) -> String {
        let mut claims = json!({ "iss": self.server.url, "aud": "agents", "sub": "u1", "exp": jsonwebtoken::get_current_timestamp() + 600 });
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().cloned().unwrap());
        members.retain(|_, claim| !claim.is_null());
        let header = Header { kid: Some(self.kid.clone()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, &claims, &EncodingKey::from_ed_der(&self.key.serialize_der())).unwrap()
    }
}
