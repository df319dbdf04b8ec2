//! Serves HTTPS, with the certificate that is in force when each connection opens.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use reach_catalog::Tls;
use reach_engine::Engine;
use secrecy::ExposeSecret;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

type Secured<L> = (TlsStream<<L as Listener>::Io>, <L as Listener>::Addr);

/// Accepts TLS connections. Handshakes run side by side, so that a client which stalls holds up no other.
pub(crate) struct TlsListener<L: Listener> {
    plain: L,
    engine: Arc<Engine>,
    /// The acceptor, and the certificate that it was made from.
    current: Option<(TlsAcceptor, String)>,
    handshakes: JoinSet<Option<Secured<L>>>,
}

/// Whether HTTPS can be served with `tls`, or else why not.
pub fn check_tls(tls: &Tls) -> Result<(), String> {
    acceptor(tls).map(drop)
}

impl<L: Listener> TlsListener<L> {
    pub(crate) fn new(plain: L, engine: Arc<Engine>) -> Self {
        Self { plain, engine, current: None, handshakes: JoinSet::new() }
    }

    fn acceptor(&mut self) -> Option<TlsAcceptor> {
        let catalog = self.engine.catalog();
        let tls = catalog.settings.tls.as_ref()?;
        if self.current.as_ref().is_none_or(|(_, certificate)| *certificate != tls.certificate) {
            self.current = Some((acceptor(tls).ok()?, tls.certificate.clone()));
        }
        self.current.as_ref().map(|(acceptor, _)| acceptor.clone())
    }
}

impl<L: Listener> Listener for TlsListener<L>
where
    L::Addr: 'static,
{
    type Io = TlsStream<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (connection, peer) = self.plain.accept() => {
                    let Some(acceptor) = self.acceptor() else { continue };
                    let handshake = timeout(HANDSHAKE_TIME, acceptor.accept(connection));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(secured)) = ended {
                        return secured;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.plain.local_addr()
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
