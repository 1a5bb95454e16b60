//! Verifies certificates as Java does. Unlike rustls's own verifiers, these accept a certificate that is itself in the trust
//! store, let no such certificate vouch for others unless it is an authority's, and can skip the check of a server's host name.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        ParsedCertificate, WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use x509_parser::{parse_x509_certificate, x509::X509Version};

use super::crypto_provider;

#[derive(Debug)]
pub struct ServerVerifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_host_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct ClientVerifier {
    trusted: Vec<CertificateDer<'static>>,
    /// This is `None` if the store has no authority.
    by_authority: Option<Arc<dyn ClientCertVerifier>>,
    subjects: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    is_required: bool,
}

fn store_of<'a>(certificates: impl Iterator<Item = &'a CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.cloned());
    roots
}

/// Only authorities become roots, or the holder of a certificate that is trusted by itself could sign one with any name.
fn authorities_in(trusted: &[CertificateDer<'static>]) -> Result<RootCertStore, String> {
    if store_of(trusted.iter()).is_empty() {
        return Err("there is no usable certificate to trust: give one in ssl.truststore.location".to_owned());
    }
    let is_authority = |der: &&CertificateDer<'_>| {
        parse_x509_certificate(der).is_ok_and(|(_, parsed)| parsed.is_ca() || parsed.version() == X509Version::V1)
    };
    Ok(store_of(trusted.iter().filter(is_authority)))
}

impl ServerVerifier {
    pub fn new(trusted: Vec<CertificateDer<'static>>, checks_host_name: bool) -> Result<Self, String> {
        let algorithms = crypto_provider().signature_verification_algorithms;
        Ok(Self { roots: authorities_in(&trusted)?, trusted, checks_host_name, algorithms })
    }
}

impl ClientVerifier {
    pub fn new(trusted: Vec<CertificateDer<'static>>, is_required: bool) -> Result<Self, String> {
        let provider = crypto_provider();
        Ok(Self {
            algorithms: provider.signature_verification_algorithms,
            by_authority: WebPkiClientVerifier::builder_with_provider(authorities_in(&trusted)?.into(), provider)
                .build()
                .ok(),
            subjects: store_of(trusted.iter()).subjects(),
            trusted,
            is_required,
        })
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        if !self.trusted.contains(certificate) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_host_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.trusted.contains(certificate) {
            return Ok(ClientCertVerified::assertion());
        }
        self.by_authority.as_ref().ok_or(CertificateError::UnknownIssuer)?.verify_client_cert(
            certificate,
            intermediates,
            now,
        )
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
