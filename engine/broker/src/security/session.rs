//! Who a connection's client is, and the SASL exchange by which it says so, at first and again before its session ends (KIP-368).

use std::{
    cell::{Cell, Ref, RefCell},
    net::IpAddr,
    time::{Duration, Instant, SystemTime},
};

use logwheel_protocol::{ErrorCode, api::ApiKey};
use logwheel_runtime::now;
use logwheel_security::{
    ANONYMOUS,
    acl::Principal,
    sasl::{DecoyKey, LoginFailure, Mechanism, SaslSettings, ServerExchange, Step},
};

use crate::metadata::MetadataView;

/// A renewed login runs in the queue of requests and delays other clients, so a client may not repeat it more often.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Session {
    sasl: Option<&'static SaslSettings>,
    principal: RefCell<Principal>,
    state: RefCell<State>,
    failure: Cell<Option<LoginError>>,
    /// This is set by the first login.
    mechanism: Cell<Option<Mechanism>>,
    end: Cell<Option<Instant>>,
    last_renewal: Cell<Option<Instant>>,
}

enum State {
    AwaitingVersionsOrHandshake,
    AwaitingHandshake,
    Exchanging { mechanism: Mechanism, exchange: Box<ServerExchange>, has_bare_tokens: bool },
    LoggedIn,
}

#[derive(Default)]
pub(crate) struct Reply {
    pub token: String,
    /// Only the last reply of a login can have this.
    pub session_length: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("{}: {}", .0.name(), .1)]
    Rejected(Mechanism, LoginFailure),
    #[error("it asked for a mechanism that this listener does not offer")]
    UnknownMechanism,
    #[error("it sent {0:?} out of turn, before it had logged in")]
    OutOfTurn(ApiKey),
    #[error("it logged in again as another user, by another mechanism, or within a second")]
    InvalidRenewal,
    #[error("its session has ended, and it has not logged in again")]
    Expired,
    #[error("it took longer than connections.max.login.ms")]
    TimedOut,
    #[error("it had to give way to a newer connection, at max.connections.before.login")]
    Evicted,
    #[error("{0}")]
    Other(String),
}

impl Session {
    pub fn new(sasl: Option<&'static SaslSettings>, address: IpAddr) -> Self {
        Self {
            sasl,
            principal: Principal::new(ANONYMOUS, address).into(),
            state: if sasl.is_some() { State::AwaitingVersionsOrHandshake } else { State::LoggedIn }.into(),
            failure: None.into(),
            mechanism: None.into(),
            end: None.into(),
            last_renewal: None.into(),
        }
    }

    pub fn principal(&self) -> Ref<'_, Principal> {
        self.principal.borrow()
    }

    pub fn set_user(&self, user: &str) {
        self.principal.replace_with(|old| Principal::new(user, old.host));
    }

    pub fn is_logged_in(&self) -> bool {
        matches!(*self.state.borrow(), State::LoggedIn)
    }

    pub fn expects_bare_token(&self) -> bool {
        matches!(*self.state.borrow(), State::Exchanging { has_bare_tokens: true, .. })
    }

    /// After a failure the connection ends with one more response.
    pub fn take_failure(&self) -> Option<LoginError> {
        self.failure.take()
    }

    /// As in Kafka, a client may ask for the versions again before its login only if it has been refused them.
    pub fn note_api_versions_sent(&self) {
        let mut state = self.state.borrow_mut();
        if matches!(*state, State::AwaitingVersionsOrHandshake) {
            *state = State::AwaitingHandshake;
        }
    }

    /// Every request passes through here before its handler.
    pub fn admit(&self, api: ApiKey) -> Result<(), LoginError> {
        match (&*self.state.borrow(), api) {
            (State::LoggedIn, _) if self.end.get().is_none_or(|end| now() < end) => Ok(()),
            (
                State::LoggedIn | State::AwaitingVersionsOrHandshake | State::AwaitingHandshake,
                ApiKey::SaslHandshake,
            )
            | (State::AwaitingVersionsOrHandshake, ApiKey::ApiVersions)
            | (State::Exchanging { .. }, ApiKey::SaslAuthenticate) => Ok(()),
            (State::LoggedIn, _) => Err(LoginError::Expired),
            _ => Err(LoginError::OutOfTurn(api)),
        }
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.sasl.iter().flat_map(|sasl| &sasl.mechanisms).map(|(mechanism, _)| *mechanism)
    }

    pub fn begin_login(&self, name: &str, has_bare_tokens: bool) -> Result<(), ErrorCode> {
        let is_renewal = self.is_logged_in();
        if is_renewal && (self.end.get().is_none() || has_bare_tokens) {
            return Err(ErrorCode::IllegalSaslState);
        }
        let Some(mechanism) = self.mechanisms().find(|offered| offered.name() == name) else {
            return self.fail(LoginError::UnknownMechanism, ErrorCode::UnsupportedSaslMechanism);
        };
        if is_renewal {
            let is_too_soon =
                self.last_renewal.replace(Some(now())).is_some_and(|last| now() < last + MIN_RENEWAL_INTERVAL);
            if is_too_soon || self.mechanism.get() != Some(mechanism) {
                return self.fail(LoginError::InvalidRenewal, ErrorCode::SaslAuthenticationFailed);
            }
        }
        self.state.replace(State::Exchanging {
            mechanism,
            exchange: Box::new(ServerExchange::new(mechanism)),
            has_bare_tokens,
        });
        Ok(())
    }

    pub fn authenticate(&self, metadata: &MetadataView, token: &[u8]) -> Result<Reply, ErrorCode> {
        if self.is_logged_in() {
            return Err(ErrorCode::IllegalSaslState);
        }
        let sasl = self.sasl.ok_or(ErrorCode::IllegalSaslState)?;
        let State::Exchanging { mechanism, exchange, has_bare_tokens } = self.state.replace(State::AwaitingHandshake)
        else {
            unreachable!("no token is admitted before a handshake")
        };
        let security = &metadata.cache().image.security;
        let find = |user: &str, hash| security.scram_users.get(user)?.get(&hash).cloned();
        // A node that offers SCRAM listens only once the cluster has its key, and no other mechanism uses one.
        let decoy_key = security.scram_decoy_key.clone().unwrap_or_else(DecoyKey::random);
        match exchange.step(sasl, token, &decoy_key, find) {
            Ok(Step::Continue { challenge, exchange }) => {
                self.state.replace(State::Exchanging { mechanism, exchange: Box::new(exchange), has_bare_tokens });
                Ok(Reply { token: challenge, session_length: None })
            }
            Ok(Step::Complete { user, .. }) if self.mechanism.get().is_some() && self.principal().user() != user => {
                self.fail(LoginError::InvalidRenewal, ErrorCode::SaslAuthenticationFailed)
            }
            Ok(Step::Complete { reply, user, expiry }) => {
                let longest =
                    sasl.mechanisms.iter().find(|(offered, _)| *offered == mechanism).and_then(|(_, longest)| *longest);
                let token_life = expiry.map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default());
                let session_length = longest.into_iter().chain(token_life).min();
                self.end.set(session_length.and_then(|length| now().checked_add(length)));
                self.set_user(&user);
                self.mechanism.set(Some(mechanism));
                self.state.replace(State::LoggedIn);
                Ok(Reply { token: reply, session_length })
            }
            Err(failure) => self.fail(LoginError::Rejected(mechanism, failure), ErrorCode::SaslAuthenticationFailed),
        }
    }

    /// Returns the failure of a client that has been told of its bad token, and has left without waiting for the error.
    pub fn unacknowledged_failure(&self) -> Option<LoginError> {
        let State::Exchanging { mechanism, exchange, .. } = &*self.state.borrow() else { return None };
        Some(LoginError::Rejected(*mechanism, exchange.failure()?.clone()))
    }

    fn fail<T>(&self, failure: LoginError, code: ErrorCode) -> Result<T, ErrorCode> {
        self.state.replace(State::AwaitingHandshake);
        self.failure.set(Some(failure));
        Err(code)
    }
}
