//! The salt that an unknown SCRAM user is given, so that a challenge does not tell which users exist.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::scram::{RANDOM_BYTES, ScramHash, random_text};

/// A real salt is the same on every node and after a restart, so a cluster has one key, which no client may learn.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecoyKey(String);

impl DecoyKey {
    pub fn random() -> Self {
        Self(random_text())
    }

    /// The salt has the form of those that this crate makes for real users.
    pub(super) fn salt_of(&self, user: &str, hash: ScramHash) -> Vec<u8> {
        BASE64_STANDARD.encode(&hash.hmac(self.0.as_bytes(), user)[..RANDOM_BYTES]).into_bytes()
    }
}

impl fmt::Debug for DecoyKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}
