//! SCRAM's credentials (RFC 5802). As in Kafka, a password is plain UTF-8, with no SASLprep.

use std::{fmt, num::NonZeroU32, ops::RangeInclusive};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::{digest, hmac, pbkdf2, rand};
use serde::{Deserialize, Serialize};

pub const SCRAM_ITERATIONS: RangeInclusive<i32> = 4_096..=16_384;
/// A salt and a nonce are the base64 of this many bytes.
pub(super) const RANDOM_BYTES: usize = 18;

/// The numbers are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScramHash {
    Sha256 = 1,
    Sha512 = 2,
}

/// A server keeps this, from which the password cannot be read.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScramCredential {
    pub salt: Vec<u8>,
    pub iterations: i32,
    pub(super) stored_key: Vec<u8>,
    pub(super) server_key: Vec<u8>,
}

impl ScramHash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|known| *known as i8 == code)
    }

    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub fn output_bytes(self) -> usize {
        self.algorithms().0.digest_algorithm().output_len()
    }

    /// Only a client does this slow step, so a stranger cannot make a broker hash passwords. `iterations` must be in range.
    pub fn salt_password(self, password: &str, salt: &[u8], iterations: i32) -> Vec<u8> {
        let iterations = NonZeroU32::new(iterations as u32).expect("the count is in range");
        let mut salted = vec![0; self.output_bytes()];
        pbkdf2::derive(self.algorithms().1, iterations, salt, password.as_bytes(), &mut salted);
        salted
    }

    pub(super) fn hmac(self, key: &[u8], text: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), text.as_bytes()).as_ref().to_vec()
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().to_vec()
    }

    pub(super) fn client_key(self, salted_password: &[u8]) -> Vec<u8> {
        self.hmac(salted_password, "Client Key")
    }
}

impl ScramCredential {
    pub fn new_salt() -> Vec<u8> {
        random_text().into_bytes()
    }

    pub fn from_password(hash: ScramHash, password: &str) -> Self {
        let salt = Self::new_salt();
        let iterations = *SCRAM_ITERATIONS.start();
        Self::from_salted_password(hash, &hash.salt_password(password, &salt, iterations), salt, iterations)
    }

    pub fn from_salted_password(hash: ScramHash, salted_password: &[u8], salt: Vec<u8>, iterations: i32) -> Self {
        let stored_key = hash.digest(&hash.client_key(salted_password));
        Self { salt, iterations, stored_key, server_key: hash.hmac(salted_password, "Server Key") }
    }
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ScramCredential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

pub(super) fn random_text() -> String {
    let bytes: [u8; RANDOM_BYTES] =
        rand::generate(&rand::SystemRandom::new()).expect("the kernel gives random bytes").expose();
    BASE64_STANDARD.encode(bytes)
}

pub(super) fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}
