//! Why a call to a broker failed.

use std::{fmt, io};

use logwheel_protocol::{ErrorCode, client::RequestError, error_name};

pub(crate) type Result<T, E = ClientError> = std::result::Result<T, E>;

pub(crate) const SET_UP_TLS: &str = "set up TLS";

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The settings are wrong, so retrying cannot help.
    #[error("{0}")]
    Invalid(String),
    #[error(
        "cannot reach a broker at {address}: {cause}\n  Check that one runs there, and that it advertises an address that this machine can reach."
    )]
    Unreachable { address: String, cause: io::Error },
    /// TLS or SASL failed.
    #[error("cannot {action} at {address}: {problem}")]
    Denied { action: &'static str, address: String, problem: String },
    #[error("the broker refused to {action}: {}{detail}", error_name(*.code))]
    Refused { action: String, code: ErrorCode, detail: String },
    #[error("cannot understand the broker: {0}")]
    Protocol(String),
    /// The cluster lacks what was asked for, such as a topic or a broker.
    #[error("{0}")]
    NotFound(String),
    /// The broker lacks an API, or a version of it.
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ClientError {
    pub fn refused(action: impl Into<String>, code: ErrorCode, message: Option<&str>) -> Self {
        let detail = message.filter(|message| !message.is_empty()).map(|message| format!(" ({message})"));
        Self::Refused { action: action.into(), code, detail: detail.unwrap_or_default() }
    }

    /// Prefixes the message with the file or setting that is at fault.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self::Invalid(format!("{subject}: {self}"))
    }

    /// Returns whether the broker answered with an error code that Kafka calls retriable.
    pub fn is_retriable(&self) -> bool {
        self.code().is_some_and(|code| code.is_retriable())
    }

    /// Returns whether the failure may end by itself. A broker that stops during a TLS handshake looks like one that
    /// refuses.
    pub fn is_transient(&self) -> bool {
        self.is_retriable() || matches!(self, Self::Unreachable { .. } | Self::Denied { action: SET_UP_TLS, .. })
    }

    /// Returns the error code that the broker answered with, if it did.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl From<RequestError> for ClientError {
    fn from(error: RequestError) -> Self {
        Self::Protocol(error.to_string())
    }
}

/// Turns a response's error code into a result. `action` completes "the broker refused to".
pub fn check_code(code: i16, message: Option<&str>, action: fmt::Arguments<'_>) -> Result<()> {
    match ErrorCode::try_from_code(code) {
        None => Ok(()),
        Some(code) => Err(ClientError::refused(action.to_string(), code, message)),
    }
}

/// Fails with [`ClientError::Invalid`] unless the condition holds.
pub fn require(condition: bool, problem: impl fmt::Display) -> Result<(), ClientError> {
    if condition { Ok(()) } else { Err(ClientError::Invalid(problem.to_string())) }
}
