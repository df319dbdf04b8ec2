//! Serves HTTPS, with the certificate that is in force when each connection opens.

use std::sync::Arc;

use reach_catalog::{Settings, Tls};
use secrecy::ExposeSecret;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Makes an acceptor anew only when the certificate has changed.
#[derive(Default)]
pub(crate) struct Acceptors {
    /// The acceptor, and the certificate that it was made from.
    current: Option<(TlsAcceptor, String)>,
}

/// Whether HTTPS can be served with `tls`, or else why not.
pub fn check_tls(tls: &Tls) -> Result<(), String> {
    acceptor(tls).map(drop)
}

impl Acceptors {
    pub(crate) fn in_force(&mut self, settings: &Settings) -> Option<TlsAcceptor> {
        let tls = settings.tls.as_ref()?;
        if self.current.as_ref().is_none_or(|(_, certificate)| *certificate != tls.certificate) {
            self.current = Some((acceptor(tls).ok()?, tls.certificate.clone()));
        }
        self.current.as_ref().map(|(acceptor, _)| acceptor.clone())
    }
}

fn acceptor(tls: &Tls) -> Result<TlsAcceptor, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(tls.certificate.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or("`certificate` holds no certificate in PEM form")?;
    let key = PrivateKeyDer::from_pem_slice(tls.key.expose_secret().as_bytes())
        .map_err(|_| "`key` holds no unencrypted private key in PEM form")?;
    let builder =
        ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let config = config.map_err(|error| format!("`key` is not the key of `certificate`: {error}"))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
