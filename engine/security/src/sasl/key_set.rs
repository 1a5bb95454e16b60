//! The public keys that tokens are signed with (RFC 7517), from a file or from an identity provider.

use std::{
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use jsonwebtoken::{
    AlgorithmFamily, DecodingKey,
    jwk::{Jwk, PublicKeyUse},
};
use serde::Deserialize;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::{
    small_file::{MAX_FILE_MIB, read_small_file},
    tls::crypto_provider,
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// A token with an unknown key id brings the next refresh forward, and strangers can send those.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// A token without a key id is tried against every key.
const MAX_KEYS: usize = 100;

#[derive(Debug)]
pub struct KeySet {
    url: String,
    refresh_interval: Duration,
    keys: Mutex<Keys>,
    fetched_at: Mutex<Instant>,
    may_be_stale: AtomicBool,
}

type Keys = Vec<(Option<String>, DecodingKey)>;

impl KeySet {
    pub fn fetch(url: &str, refresh_interval: Duration) -> Result<Self, String> {
        let keys = fetch_keys(url)?.into();
        let fetched_at = Instant::now().into();
        Ok(Self { url: url.to_owned(), refresh_interval, keys, fetched_at, may_be_stale: false.into() })
    }

    /// This may block for seconds. After an error the old keys stay in use.
    pub fn refresh_if_due(&self) -> Result<(), String> {
        let age = self.fetched_at.lock().unwrap().elapsed();
        if age < self.refresh_interval && (age < MIN_REFRESH_INTERVAL || !self.may_be_stale.load(Ordering::Relaxed)) {
            return Ok(());
        }
        let fetched = fetch_keys(&self.url);
        *self.fetched_at.lock().unwrap() = Instant::now();
        self.may_be_stale.store(fetched.is_err(), Ordering::Relaxed);
        *self.keys.lock().unwrap() = fetched?;
        Ok(())
    }

    pub(super) fn candidates(&self, key_id: Option<&str>) -> Vec<DecodingKey> {
        let keys = self.keys.lock().unwrap();
        let matching = keys.iter().filter(|(id, _)| key_id.is_none() || id.as_deref() == key_id);
        let matching: Vec<_> = matching.map(|(_, key)| key.clone()).collect();
        self.may_be_stale.fetch_or(matching.is_empty(), Ordering::Relaxed);
        matching
    }
}

/// A provider's set may also hold keys for encryption, and of kinds that are unknown here.
fn fetch_keys(url: &str) -> Result<Keys, String> {
    #[derive(Deserialize)]
    struct Document {
        keys: Vec<serde_json::Value>,
    }
    let bytes = match url.strip_prefix("file:") {
        Some(path) => read_small_file(Path::new(path), MAX_FILE_MIB)?,
        None => download(url).map_err(|cause| explain(&cause))?,
    };
    let document: Document = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|_| "this is no JSON key set with a list named keys")?;
    let keys = document.keys.into_iter().flat_map(serde_json::from_value::<Jwk>);
    let keys = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
    let keys = keys.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)));
    let keys: Keys = keys.filter(|(_, key)| key.family() != AlgorithmFamily::Hmac).collect();
    match keys.len() {
        1..=MAX_KEYS => Ok(keys),
        count => Err(format!("the key set has {count} public keys for signatures, and must have 1 to {MAX_KEYS}")),
    }
}

fn explain(failure: &ureq::Error) -> String {
    let problem = format!("cannot fetch the key set: {failure}");
    if let ureq::Error::Io(cause) = failure
        && let Some(rustls::Error::InvalidCertificate(_)) = cause.get_ref().and_then(|cause| cause.downcast_ref())
    {
        return format!(
            "{problem}; the system's authorities are trusted, or those in the file that SSL_CERT_FILE names"
        );
    }
    problem
}

/// A redirect is not followed, so that the keys come only from the address that the operator has named.
fn download(url: &str) -> Result<Vec<u8>, ureq::Error> {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto_provider())
        .root_certs(RootCerts::new_with_certs(&roots));
    let config =
        ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(FETCH_TIMEOUT)).max_redirects(0);
    config.build().new_agent().get(url).call()?.body_mut().with_config().limit(MAX_FILE_MIB << 20).read_to_vec()
}
