//! How a connection is protected and authenticated.

use std::{net::TcpStream, sync::Arc};

use super::{Dialed, Sasl, Stream, Tls};
use crate::LoadError;

/// Neither TLS nor SASL by default. Its `Debug` output holds no secret.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) sasl: Option<Sasl>,
}

impl Security {
    /// Neither TLS nor SASL.
    pub fn is_plaintext(&self) -> bool {
        self.tls.is_none() && self.sasl.is_none()
    }

    /// Whether this build's librdkafka can do it.
    pub fn suits_librdkafka(&self) -> bool {
        let needs_openssl = self.tls.is_some() || self.sasl.as_ref().is_some_and(|sasl| sasl.mechanism != "PLAIN");
        !needs_openssl || cfg!(feature = "librdkafka-tls")
    }

    /// Runs first on a new, blocking socket to `address`.
    pub(super) fn protect(&self, socket: TcpStream, address: &str) -> Result<Box<dyn Stream>, LoadError> {
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.handshake(socket, address)?),
            None => Box::new(socket),
        })
    }

    /// Runs once versions are agreed.
    pub(super) fn authenticate(&self, connection: &mut Dialed) -> Result<(), LoadError> {
        self.sasl.as_ref().map_or(Ok(()), |sasl| sasl.authenticate(connection))
    }
}
