//! What a client logs in with.

use std::path::{Path, PathBuf};

use logwheel_security::{
    read_small_file,
    sasl::{ClientExchange, Mechanism, OwnLogin},
};

use crate::error::{ClientError, Result};

const MAX_TOKEN_FILE_MIB: u64 = 1;

#[derive(Debug)]
pub(crate) enum Sasl {
    Password(OwnLogin),
    /// The file is read for each login, so that a token can be replaced before it expires.
    Token(PathBuf),
}

impl Sasl {
    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::Password(login) => login.mechanism(),
            Self::Token(_) => Mechanism::OAuthBearer,
        }
    }

    /// Returns the first message, and for a password the exchange that checks the broker's replies.
    pub(super) fn begin(&self) -> Result<(Option<ClientExchange>, String)> {
        match self {
            Self::Password(login) => {
                let (exchange, message) = login.begin();
                Ok((Some(exchange), message))
            }
            Self::Token(path) => Ok((None, format!("n,,\x01auth=Bearer {}\x01\x01", read_token(path)?))),
        }
    }

    /// Explains a failed login.
    pub(super) fn refusal(&self) -> String {
        match self {
            Self::Password(login) => format!(
                "the broker does not accept this user name and password for {}\n  \
                 Check them in sasl.jaas.config, or in sasl.username and sasl.password.",
                login.mechanism().name()
            ),
            Self::Token(path) => format!(
                "the broker does not accept the token in {}\n  Check its expiry, issuer and audience.",
                path.display()
            ),
        }
    }
}

fn read_token(path: &Path) -> Result<String> {
    let bytes = read_small_file(path, MAX_TOKEN_FILE_MIB)
        .map_err(|problem| ClientError::Invalid(problem).about("the token"))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let token = text.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(ClientError::Invalid(format!("{} must hold one token, and nothing else", path.display())));
    }
    Ok(token.to_owned())
}
