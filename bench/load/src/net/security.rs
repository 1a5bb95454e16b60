//! How a connection is protected and authenticated.

use std::net::TcpStream;

use super::{Dialed, Stream};
use crate::LoadError;

#[derive(Clone, Debug, Default)]
pub struct Security {}

impl Security {
    /// Neither TLS nor SASL.
    pub fn is_plaintext(&self) -> bool {
        true
    }

    /// Runs first on a new, blocking socket to `address`.
    pub(super) fn protect(&self, socket: TcpStream, _address: &str) -> Result<Box<dyn Stream>, LoadError> {
        Ok(Box::new(socket))
    }

    /// Runs once versions are agreed.
    pub(super) fn authenticate(&self, _connection: &mut Dialed) -> Result<(), LoadError> {
        Ok(())
    }
}
