//! Certificates and keys, from PEM text or from a PKCS12 or JKS store.

use std::path::Path;

use p12_keystore::{KeyStore, Pkcs12Archive, Pkcs12ImportPolicy};
use regex::Regex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::private_key::{WRONG_KEY_PASSWORD, decrypt_key, pkcs8_key, with_public_key};
use crate::small_file::{MAX_FILE_MIB, read_small_file};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
const WRONG_STORE_PASSWORD: &str = "the store's password is wrong or missing";

#[derive(Default)]
pub struct Store {
    /// If the store has a private key, the key's chain comes first.
    pub certificates: Vec<CertificateDer<'static>>,
    pub key: Option<PrivateKeyDer<'static>>,
}

/// The certificate chain and the key that a peer presents.
pub struct Identity {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}

impl Store {
    /// Detects the format from the content, as Java does, since keytool also writes PKCS12 into files that are named `.jks`.
    /// An empty password is none, and the key's defaults to the store's.
    pub fn read(path: &Path, password: &str, key_password: &str) -> Result<Self, String> {
        if path.is_dir() {
            return Ok(Self {
                certificates: rustls_native_certs::load_certs_from_paths(None, Some(path)).certs,
                key: None,
            });
        }
        let bytes = read_small_file(path, MAX_FILE_MIB)?;
        let key_password = if key_password.is_empty() { password } else { key_password };
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let store = if bytes.starts_with(&JKS_MAGIC) {
            Self::from_jks(&bytes, password, key_password)
        } else if bytes.starts_with(&JCEKS_MAGIC) {
            Err("this is a JCEKS store: convert it with keytool -importkeystore -deststoretype PKCS12".to_owned())
        } else if text.contains("-----BEGIN ") {
            Self::from_pem(&text, key_password)
        } else {
            Self::from_pkcs12(&bytes, password).map_err(|error| match error {
                p12_keystore::error::Error::MacError(_) => WRONG_STORE_PASSWORD.to_owned(),
                other => format!("this is neither PEM nor a PKCS12 or JKS store that can be read ({other})"),
            })
        };
        store.map_err(|problem| format!("{}: {problem}", path.display()))
    }

    pub fn from_pem(text: &str, key_password: &str) -> Result<Self, String> {
        if text.contains("4,ENCRYPTED") {
            return Err("this key is encrypted in OpenSSL's old form: convert it with openssl pkcs8 -topk8".to_owned());
        }
        // A properties file joins the lines of a value, so the line breaks around the PEM markers are put back.
        let marker = Regex::new("-----(BEGIN|END) [A-Z0-9 ]+-----").expect("the pattern is valid");
        let text = marker.replace_all(text, "\n$0\n");
        let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>();
        let certificates = certificates.map_err(|_| "the PEM text is cut or damaged")?;
        let key = match text.split("ENCRYPTED PRIVATE KEY-----").nth(1) {
            Some(encrypted) => Some(decrypt_key(encrypted.trim_end_matches("-----END "), key_password)?),
            None => PrivateKeyDer::from_pem_slice(text.as_bytes()).ok(),
        };
        Ok(Self { certificates, key })
    }

    fn from_pkcs12(bytes: &[u8], password: &str) -> p12_keystore::Result<Self> {
        let der = |certificate: &p12_keystore::Certificate| CertificateDer::from(certificate.as_der().to_vec());
        let keys = KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict)?;
        let (own, key) = keys.private_key_chain().map(|(_, chain)| (chain.certs(), chain.key())).unzip();
        let mut store = Self { certificates: Vec::new(), key: key.map(|key| pkcs8_key(key.as_der())) };
        store.add_certificates(own.into_iter().flatten().map(der));
        store.add_certificates(Pkcs12Archive::from_pkcs12(bytes, password)?.certs.iter().map(|bag| der(&bag.cert)));
        Ok(store)
    }

    /// As in Java, a store's certificates can be read without its password.
    fn from_jks(bytes: &[u8], password: &str, key_password: &str) -> Result<Self, String> {
        // The library widens each byte to one of Java's characters.
        let latin_1 = |text: &str| Vec::from_iter(text.chars().map(|character| character as u8));
        let mut entries = jks::KeyStore::new();
        match entries.load(bytes, &latin_1(password)) {
            Err(jks::KeyStoreError::InvalidDigest) if !password.is_empty() => {
                return Err(WRONG_STORE_PASSWORD.to_owned());
            }
            Ok(()) | Err(jks::KeyStoreError::InvalidDigest) => {}
            Err(_) => return Err("the JKS store is cut or damaged".to_owned()),
        }
        let mut aliases = entries.aliases();
        aliases.sort();
        let mut store = Self::default();
        if let Some(alias) = aliases.iter().find(|alias| entries.is_private_key_entry(alias))
            && !password.is_empty()
        {
            let entry = entries.get_private_key_entry(alias, &latin_1(key_password)).map_err(|_| WRONG_KEY_PASSWORD)?;
            store.key = Some(pkcs8_key(&entry.private_key));
            store.add_certificates(entry.certificate_chain.into_iter().map(|certificate| certificate.content.into()));
        }
        let trusted = aliases.iter().flat_map(|alias| entries.get_trusted_certificate_entry(alias));
        store.add_certificates(trusted.map(|entry| entry.certificate.content.into()));
        Ok(store)
    }

    /// A store keeps all its certificates, since one file may serve as key store and as trust store.
    fn add_certificates(&mut self, certificates: impl Iterator<Item = CertificateDer<'static>>) {
        for certificate in certificates {
            if !self.certificates.contains(&certificate) {
                self.certificates.push(certificate);
            }
        }
    }

    pub fn into_identity(self) -> Result<Identity, String> {
        match self {
            Self { key: None, .. } => Err("the key store has no private key, or its password is missing".to_owned()),
            Self { certificates, .. } if certificates.is_empty() => Err("the key store has no certificate".to_owned()),
            Self { certificates, key: Some(key) } => {
                Ok(Identity { key: with_public_key(&key, &certificates[0]).unwrap_or(key), chain: certificates })
            }
        }
    }
}
