//! Brings the private keys that openssl and keytool write into a form that `ring` reads.

use base64::{Engine, prelude::BASE64_STANDARD};
use cbc::cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7};
use pkcs8::{
    AlgorithmIdentifierRef, EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef,
    der::{
        Any, AnyRef, Decode, Encode, Tag, TagNumber, Tagged,
        asn1::{BitStringRef, OctetStringRef},
    },
};
use pkcs12::{
    kdf::{Pkcs12KeyType, derive_key_utf8},
    pbe_params::Pkcs12PbeParams,
};
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer, PrivateSec1KeyDer};
use x509_parser::parse_x509_certificate;

pub(super) const WRONG_KEY_PASSWORD: &str = "the key's password is wrong or missing: see ssl.key.password";
const EC_KEY: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const PBE_SHA1_3DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.1.3");
const PUBLIC_KEY_TAG: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(1) };

pub(super) fn pkcs8_key(der: &[u8]) -> PrivateKeyDer<'static> {
    PrivatePkcs8KeyDer::from(der.to_vec()).into()
}

pub(super) fn decrypt_key(base64: &str, password: &str) -> Result<PrivateKeyDer<'static>, String> {
    let der = BASE64_STANDARD.decode(String::from_iter(base64.split_whitespace())).unwrap_or_default();
    let decrypted = match (triple_des_parts(&der), EncryptedPrivateKeyInfoRef::try_from(&der[..])) {
        (Some((parameters, encrypted)), _) => decrypt_triple_des(&parameters, encrypted, password),
        (None, Ok(encrypted)) => encrypted.decrypt(password).ok().map(|key| key.as_bytes().to_vec()),
        _ => return Err("the key is damaged, or has an old cipher: convert it with openssl pkcs8 -topk8".to_owned()),
    };
    let decrypted = decrypted.filter(|key| PrivateKeyInfoRef::from_der(key).is_ok());
    Ok(pkcs8_key(&decrypted.ok_or(WRONG_KEY_PASSWORD)?))
}

/// Kafka on an older Java reads only this cipher of PKCS#12, which the `pkcs8` crate lacks.
fn triple_des_parts(der: &[u8]) -> Option<(Pkcs12PbeParams, &[u8])> {
    let [algorithm, encrypted] = Vec::<AnyRef<'_>>::from_der(der).ok()?[..] else { return None };
    let algorithm =
        algorithm.decode_as::<AlgorithmIdentifierRef<'_>>().ok().filter(|named| named.oid == PBE_SHA1_3DES)?;
    Some((algorithm.parameters?.decode_as().ok()?, encrypted.decode_as::<&OctetStringRef>().ok()?.as_bytes()))
}

fn decrypt_triple_des(parameters: &Pkcs12PbeParams, encrypted: &[u8], password: &str) -> Option<Vec<u8>> {
    let derive = |purpose, bytes| {
        derive_key_utf8::<sha1::Sha1>(password, parameters.salt.as_bytes(), purpose, parameters.iterations, bytes).ok()
    };
    let key = derive(Pkcs12KeyType::EncryptionKey, 24)?;
    let vector = derive(Pkcs12KeyType::Iv, 8)?;
    cbc::Decryptor::<des::TdesEde3>::new_from_slices(&key, &vector).ok()?.decrypt_padded_vec::<Pkcs7>(encrypted).ok()
}

/// Java writes an elliptic-curve key without its public half, so that is taken from the certificate, and `ring` then checks
/// that the two belong together. Returns `None` for any other key.
pub(super) fn with_public_key(key: &PrivateKeyDer<'_>, certificate: &[u8]) -> Option<PrivateKeyDer<'static>> {
    let wrapped = PrivateKeyInfoRef::from_der(key.secret_der()).ok().filter(|key| key.algorithm.oid == EC_KEY)?;
    let mut fields = Vec::<Any>::from_der(wrapped.private_key.as_bytes()).ok()?;
    if fields.iter().any(|field| field.tag() == PUBLIC_KEY_TAG) {
        return None;
    }
    let (_, certificate) = parse_x509_certificate(certificate).ok()?;
    let point = BitStringRef::from_bytes(&certificate.public_key().subject_public_key.data).ok()?;
    fields.push(Any::new(PUBLIC_KEY_TAG, point.to_der().ok()?).ok()?);
    Some(PrivateSec1KeyDer::from(fields.to_der().ok()?).into())
}
