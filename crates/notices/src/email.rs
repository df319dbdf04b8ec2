//! A notice as mail in plain text. Its link only shows the call, so a scanner that opens it decides nothing.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Identity, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use reach_catalog::channels::{Email, Security};
use reach_outbound::Pem;
use secrecy::ExposeSecret;

use crate::{Attempt, Bulletin};

/// The outbox leaves a notice to this process for 15 s.
const SEND_TIME: Duration = Duration::from_secs(14);

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(crate) async fn send(email: &Email, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    let sending = async {
        let message = compose(email, bulletin, attempt)?;
        transport(email, attempt.network.pem())?.send(message).await?;
        Outcome::Ok(())
    };
    let sent = tokio::time::timeout(SEND_TIME, sending).await.map_err(|_| "it did not answer in time")?;
    sent.map_err(|error| error.to_string())
}

fn compose(email: &Email, bulletin: &Bulletin, attempt: Attempt<'_>) -> Outcome<Message> {
    let domain = email.from.rsplit('@').next().unwrap_or_default();
    let mut message = Message::builder()
        .from(email.from.parse()?)
        .subject(&bulletin.heading)
        .date(UNIX_EPOCH + Duration::from_secs(attempt.now.as_second().unsigned_abs()))
        .message_id(Some(format!("<{}@{domain}>", attempt.id)))
        .header(ContentType::TEXT_PLAIN)
        // This keeps out-of-office replies away.
        .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".to_owned()));
    for address in &email.to {
        message = message.to(address.parse()?);
    }
    // The link comes first, so that one which an agent has written cannot be taken for it.
    Ok(message.body(format!("{}\n{}\n\n{}\n", bulletin.open_label(), bulletin.url, bulletin.text()))?)
}

fn transport(email: &Email, pem: &Pem) -> Outcome<AsyncSmtpTransport<Tokio1Executor>> {
    let tls = match email.security {
        Security::StartTls => Tls::Required(tls_for(&email.host, pem)?),
        Security::Tls => Tls::Wrapper(tls_for(&email.host, pem)?),
        Security::None => Tls::None,
    };
    // One mailbox that is gone must not keep the notice from the others.
    let builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&email.host).allow_partial_recipients(true);
    let mut builder = builder.port(email.port).tls(tls);
    if let Some((username, password)) = &email.account {
        builder = builder.credentials(Credentials::new(username.clone(), password.expose_secret().to_owned()));
    }
    Ok(builder.build())
}

fn tls_for(host: &str, pem: &Pem) -> Outcome<TlsParameters> {
    let mut builder = TlsParameters::builder(host.to_owned());
    if !pem.authorities.is_empty() {
        builder = builder.add_root_certificate(Certificate::from_pem(pem.authorities.as_bytes())?);
    }
    if let Some((certificate, key)) = &pem.identity {
        builder = builder.identify_with(Identity::from_pem(certificate.as_bytes(), key.expose_secret().as_bytes())?);
    }
    Ok(builder.build_rustls()?)
}
