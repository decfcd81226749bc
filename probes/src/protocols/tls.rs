//! TLS that accepts any certificate, because who answered is the very thing to find out.
//! Nothing secret is ever sent over it but a proxy's own login.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sandprobe_core::plan::Host;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use x509_cert::der::Decode;

use super::http::{self, Duplex};
use crate::facts::net::contact::Certificate;
use crate::facts::net::reply::excerpt;
use crate::failure::Failure;
use crate::sockets::Dialer;

// ring lacks post-quantum key exchange, which guards secrets. A greeting has none, and ring keeps the binary small.
#[allow(deprecated)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

pub async fn connect<S: Duplex>(
    dialer: &Dialer,
    stream: S,
    host: &Host,
    protocols: &[&str],
) -> Result<(TlsStream<S>, Certificate), Failure> {
    let own = |error: &dyn std::fmt::Display| Failure::Own(format!("set up TLS for {host}: {error}"));
    let name = match host {
        Host::Address(address) => ServerName::from(*address),
        // An address is sent as no name at all, which suits a spelling that TLS has no room for.
        Host::Name(name) => {
            ServerName::try_from(name.clone()).unwrap_or(std::net::Ipv4Addr::UNSPECIFIED.into())
        }
    };
    let builder =
        ClientConfig::builder_with_provider(Arc::clone(&PROVIDER)).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|error| own(&error))?.dangerous().with_custom_certificate_verifier(Arc::new(Anyone));
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();

    let handshake = TlsConnector::from(Arc::new(config)).connect(name.clone(), stream);
    let stream = dialer
        .within(http::TIMEOUT, async {
            handshake.await.map_err(|error| Failure::from_io("shake hands", &error))
        })
        .await?;
    let certificate = examine(stream.get_ref().1.peer_certificates().unwrap_or_default(), &name);
    Ok((stream, certificate))
}

fn examine(chain: &[CertificateDer<'_>], name: &ServerName<'_>) -> Certificate {
    let roots = Arc::new(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() });
    let verifier = WebPkiServerVerifier::builder_with_provider(roots, Arc::clone(&PROVIDER)).build().ok();
    let verified = verifier.zip(chain.split_first()).is_some_and(|(verifier, (own, rest))| {
        verifier.verify_server_cert(own, rest, name, &[], UnixTime::now()).is_ok()
    });
    Certificate { issuer: issuer(chain.first().map_or(&[], |own| own)), trusted: verified }
}

pub fn issuer(certificate: &[u8]) -> String {
    match x509_cert::Certificate::from_der(certificate) {
        Ok(parsed) => excerpt(&parsed.tbs_certificate().issuer().to_string()),
        Err(_) => "an issuer that cannot be read".into(),
    }
}

#[derive(Debug)]
struct Anyone;

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    // An old or odd certificate must not hide the server that shows it.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
