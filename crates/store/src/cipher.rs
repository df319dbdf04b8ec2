//! Authenticated encryption. Each value is bound to a label, so that it cannot be moved to another row.

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use rusqlite::types::Type;
use serde::de::DeserializeOwned;

const NONCE_BYTES: usize = 24;

#[derive(Clone)]
pub(crate) struct Cipher(XChaCha20Poly1305);

impl Cipher {
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(&key.into()))
    }

    pub(crate) fn seal(&self, label: &str, plain: &[u8]) -> rusqlite::Result<Vec<u8>> {
        let nonce: [u8; NONCE_BYTES] = random()?;
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: label.as_bytes() });
        Ok([&nonce, sealed.map_err(|_| fault("a value is too large to be encrypted"))?.as_slice()].concat())
    }

    pub(crate) fn open(&self, label: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        self.0.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: label.as_bytes() }).ok()
    }

    pub(crate) fn open_json<T: DeserializeOwned>(&self, label: &str, sealed: &[u8]) -> rusqlite::Result<T> {
        parse(
            &self
                .open(label, sealed)
                .ok_or_else(|| fault(format!("the stored {label} was changed by something else")))?,
        )
    }
}

pub(crate) fn random<const N: usize>() -> rusqlite::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(fault)?;
    Ok(bytes)
}

pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> rusqlite::Result<T> {
    let mut json = serde_json::Deserializer::from_slice(json);
    // What was stored passed a depth limit on its way in, and lies a few levels deeper here.
    json.disable_recursion_limit();
    T::deserialize(&mut json).map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

fn fault(message: impl ToString) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(message.to_string().into())
}
