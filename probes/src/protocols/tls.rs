//! TLS that accepts any certificate, because who answered is the very thing to find out.
//! The caller is told whether the server proved its identity, and sends nothing secret unless it did.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sandprobe_core::plan::Host;
use sandprobe_core::text;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use x509_cert::der::Decode;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc3280, rfc4519};
use x509_cert::name::Name;

use super::http::{self, AnyStream};
use crate::facts::net::contact::Certificate;
use crate::facts::net::reply::excerpt;
use crate::failure::Failure;
use crate::sockets::Dialer;

// ring lacks post-quantum key exchange, which guards secrets. A greeting has none, and ring keeps the binary small.
#[allow(deprecated)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(crypto::ring::default_provider()));

pub async fn connect<'a>(
    dialer: &Dialer,
    stream: AnyStream<'a>,
    host: &Host,
    protocols: &[&str],
) -> Result<(TlsStream<AnyStream<'a>>, Certificate), Failure> {
    connect_trusting(dialer, stream, host, protocols, &[]).await
}

/// As [`connect`], but these certificates count as well as the public CAs.
pub async fn connect_trusting<'a>(
    dialer: &Dialer,
    stream: AnyStream<'a>,
    host: &Host,
    protocols: &[&str],
    trusted: &[CertificateDer<'static>],
) -> Result<(TlsStream<AnyStream<'a>>, Certificate), Failure> {
    let own = |error: &dyn std::fmt::Display| Failure::Own(format!("set up TLS for {host}: {error}"));
    let name = match host {
        Host::Address(address) => ServerName::from(*address),
        // An address is sent as no name at all, which suits a spelling that TLS has no room for.
        Host::Name(name) => {
            ServerName::try_from(name.clone()).unwrap_or(std::net::Ipv4Addr::UNSPECIFIED.into())
        }
    };
    let anyone = Arc::new(Anyone::default());
    let builder =
        ClientConfig::builder_with_provider(Arc::clone(&PROVIDER)).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|error| own(&error))?.dangerous().with_custom_certificate_verifier(anyone.clone());
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();

    let handshake = TlsConnector::from(Arc::new(config)).connect(name.clone(), stream);
    let stream = dialer
        .within(http::TIMEOUT, async {
            handshake.await.map_err(|error| Failure::from_io("shake hands", &error))
        })
        .await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    // Anyone can show a copy of a certificate. Only the signature shows that the server has its key.
    let trusted = anyone.has_the_key.load(Ordering::Relaxed) && is_vouched_for(chain, &name, trusted);
    let certificate = Certificate { issuer: issuer(chain.first().map_or(&[], |own| own)), trusted };
    Ok((stream, certificate))
}

fn is_vouched_for(
    chain: &[CertificateDer<'_>],
    name: &ServerName<'_>,
    trusted: &[CertificateDer<'static>],
) -> bool {
    let Some((own, rest)) = chain.split_first() else { return false };
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::clone(&PROVIDER)).build();
    // A self-signed certificate is trusted by being listed itself.
    trusted.iter().any(|each| each[..] == own[..])
        || verifier.is_ok_and(|it| it.verify_server_cert(own, rest, name, &[], UnixTime::now()).is_ok())
}

pub fn issuer(certificate: &[u8]) -> String {
    match x509_cert::Certificate::from_der(certificate) {
        Ok(parsed) => excerpt(&spell(parsed.tbs_certificate().issuer())),
        Err(_) => "an issuer that cannot be read".into(),
    }
}

/// Such as "CN=Example CA,O=Example". The name's own `Display` would link a table of every known OID.
fn spell(name: &Name) -> String {
    const KEYS: [(ObjectIdentifier, &str); 8] = [
        (rfc4519::CN, "CN"),
        (rfc4519::OU, "OU"),
        (rfc4519::O, "O"),
        (rfc4519::L, "L"),
        (rfc4519::ST, "ST"),
        (rfc4519::C, "C"),
        (rfc4519::DC, "DC"),
        (rfc3280::EMAIL_ADDRESS, "EMAIL"),
    ];
    let mut parts = Vec::from_iter(name.iter().map(|part| {
        let key = KEYS.iter().find(|(oid, _)| *oid == part.oid);
        let key = key.map_or_else(|| part.oid.to_string(), |(_, key)| key.to_string());
        format!("{key}={}", text::from_bytes(part.value.value()))
    }));
    parts.reverse();
    text::printable(&parts.join(","))
}

/// Lets every handshake complete, as an old or odd certificate must not hide the server that shows it.
#[derive(Debug, Default)]
struct Anyone {
    /// Whether the handshake was signed with the certificate's key.
    has_the_key: AtomicBool,
}

type Verified = Result<HandshakeSignatureValid, Error>;

impl Anyone {
    fn note(&self, verify: impl FnOnce(&WebPkiSupportedAlgorithms) -> Verified) -> Verified {
        self.has_the_key
            .store(verify(&PROVIDER.signature_verification_algorithms).is_ok(), Ordering::Relaxed);
        Ok(HandshakeSignatureValid::assertion())
    }
}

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

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        own: &CertificateDer,
        sign: &DigitallySignedStruct,
    ) -> Verified {
        self.note(|algorithms| crypto::verify_tls12_signature(text, own, sign, algorithms))
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        own: &CertificateDer,
        sign: &DigitallySignedStruct,
    ) -> Verified {
        self.note(|algorithms| crypto::verify_tls13_signature(text, own, sign, algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_spelt_as_the_library_spells_it() {
        for text in
            ["CN=Example CA", "EMAIL=ca@example.test,CN=Zoë,OU=Lab,O=Example,L=Town,ST=State,C=NL", "DC=test"]
        {
            let name: Name = text.parse().unwrap();
            assert_eq!((spell(&name), name.to_string()), (text.into(), text.into()));
        }
        assert_eq!(spell(&"CN=a,SERIALNUMBER=7".parse().unwrap()), "CN=a,2.5.4.5=7");
        assert_eq!(spell(&r"CN=a\0ab".parse().unwrap()), r"CN=a\x0ab");
    }
}
