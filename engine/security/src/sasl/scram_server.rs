//! The server's two steps of SCRAM.

use base64::{Engine, prelude::BASE64_STANDARD};
use subtle::ConstantTimeEq;

use super::{
    DecoyKey, LoginFailure, SCRAM_ITERATIONS, ScramCredential, ScramHash, gs2,
    scram::{random_text, xor},
};

pub(super) struct ScramServer {
    hash: ScramHash,
    user: String,
    credential: Option<ScramCredential>,
    channel_binding: String,
    nonce: String,
    first_messages: String,
}

impl ScramServer {
    /// Returns the challenge too.
    pub fn begin(
        hash: ScramHash,
        message: &str,
        decoy_key: &DecoyKey,
        find: impl FnOnce(&str, ScramHash) -> Option<ScramCredential>,
    ) -> Result<(Self, String), LoginFailure> {
        let (header, bare) = gs2::split_header(message).ok_or(LoginFailure::Malformed)?;
        let mut attributes = bare.split(',');
        let mut next = |name| attributes.next().and_then(|text| text.strip_prefix(name)).ok_or(LoginFailure::Malformed);
        let user = gs2::unescape(next("n=")?).ok_or(LoginFailure::Malformed)?;
        let nonce = format!("{}{}", next("r=")?, random_text());
        if header.authorization_id.is_some_and(|id| id != user) {
            return Err(LoginFailure::OtherAuthorizationId);
        }
        // There are no delegation tokens, and a user's password must not pass for one.
        let claims_token = attributes.any(|extension| extension == "tokenauth=true");
        let credential = if claims_token { None } else { find(&user, hash) };
        let decoy_salt = decoy_key.salt_of(&user, hash);
        let (salt, iterations) = credential
            .as_ref()
            .map_or((&decoy_salt, *SCRAM_ITERATIONS.start()), |known| (&known.salt, known.iterations));
        let challenge = format!("r={nonce},s={},i={iterations}", BASE64_STANDARD.encode(salt));
        let channel_binding = format!("c={}", BASE64_STANDARD.encode(header.text));
        let first_messages = format!("{bare},{challenge}");
        Ok((Self { hash, user, credential, channel_binding, nonce, first_messages }, challenge))
    }

    /// Returns the user, and the server's own proof.
    pub fn finish(self, message: &str) -> Result<(String, String), LoginFailure> {
        let (without_proof, proof) = message.rsplit_once(",p=").ok_or(LoginFailure::Malformed)?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| LoginFailure::Malformed)?;
        let mut attributes = without_proof.split(',');
        // librdkafka before 2.6.1 puts its own nonce in front once more. The proof covers the message as it was sent.
        let has_nonce = |text: &str| text.starts_with("r=") && text.ends_with(&self.nonce);
        if attributes.next() != Some(&self.channel_binding)
            || !attributes.next().is_some_and(has_nonce)
            || proof.len() != self.hash.output_bytes()
        {
            return Err(LoginFailure::Malformed);
        }
        let exchange = format!("{},{without_proof}", self.first_messages);
        let stored_key = self.credential.as_ref().map_or(&[][..], |known| &known.stored_key);
        let client_key = xor(&proof, &self.hash.hmac(stored_key, &exchange));
        let is_proven = bool::from(self.hash.digest(&client_key).ct_eq(stored_key));
        match self.credential {
            Some(known) if is_proven => {
                Ok((self.user, format!("v={}", BASE64_STANDARD.encode(self.hash.hmac(&known.server_key, &exchange)))))
            }
            known => Err(LoginFailure::wrong_password(known.map(|_| &*self.user))),
        }
    }
}
