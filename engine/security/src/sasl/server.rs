//! A server's side of a login, by any mechanism.

use std::time::{Duration, SystemTime};

use super::{
    DecoyKey, LoginFailure, Mechanism, PlainUsers, ScramCredential, ScramHash, TokenValidator,
    oauth_bearer::{self, INVALID_TOKEN_CHALLENGE},
    scram_server::ScramServer,
};

#[derive(Debug, Default)]
pub struct SaslSettings {
    /// Each mechanism comes with the longest session that it gives (KIP-368).
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    pub plain_users: PlainUsers,
    pub tokens: Option<TokenValidator>,
}

pub struct ServerExchange(State);

enum State {
    AwaitingFirstMessage(Mechanism),
    AwaitingProof(ScramServer),
    Failed(LoginFailure),
}

pub enum Step {
    Continue { challenge: String, exchange: ServerExchange },
    Complete { reply: String, user: String, expiry: Option<SystemTime> },
}

impl ServerExchange {
    pub fn new(mechanism: Mechanism) -> Self {
        Self(State::AwaitingFirstMessage(mechanism))
    }

    /// Returns why a login has failed that only waits for the client to acknowledge it, which not every client does.
    pub fn failure(&self) -> Option<&LoginFailure> {
        if let State::Failed(failure) = &self.0 { Some(failure) } else { None }
    }

    pub fn step(
        self,
        settings: &SaslSettings,
        message: &[u8],
        decoy_key: &DecoyKey,
        find_credential: impl FnOnce(&str, ScramHash) -> Option<ScramCredential>,
    ) -> Result<Step, LoginFailure> {
        let text = || str::from_utf8(message).map_err(|_| LoginFailure::Malformed);
        Ok(match self.0 {
            State::AwaitingFirstMessage(Mechanism::Plain) => {
                Step::Complete { reply: String::new(), user: settings.plain_users.verify(text()?)?, expiry: None }
            }
            State::AwaitingFirstMessage(Mechanism::Scram(hash)) => {
                let (server, challenge) = ScramServer::begin(hash, text()?, decoy_key, find_credential)?;
                Step::Continue { challenge, exchange: Self(State::AwaitingProof(server)) }
            }
            State::AwaitingFirstMessage(Mechanism::OAuthBearer) => {
                let validator = settings.tokens.as_ref().ok_or(LoginFailure::InvalidToken("cannot be checked"))?;
                match oauth_bearer::verify(validator, text()?) {
                    Ok(token) => Step::Complete { reply: String::new(), user: token.user, expiry: token.expiry },
                    Err(failure @ LoginFailure::InvalidToken(_)) => Step::Continue {
                        challenge: INVALID_TOKEN_CHALLENGE.to_owned(),
                        exchange: Self(State::Failed(failure)),
                    },
                    Err(failure) => return Err(failure),
                }
            }
            State::AwaitingProof(server) => {
                let (user, reply) = server.finish(text()?)?;
                Step::Complete { reply, user, expiry: None }
            }
            State::Failed(failure) => return Err(failure),
        })
    }
}
