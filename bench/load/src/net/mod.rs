//! Connections to brokers: blocking ones for set-up, and non-blocking ones for load.

mod connection;
mod dial;
mod link;
mod poller;
mod router;
mod sasl;
mod security;
mod tls;
mod verifier;

pub(crate) use connection::{Connection, Encoded};
pub(crate) use dial::{CONNECT_TIMEOUT, Stream};
pub use dial::{Dialed, Endpoint};
pub(crate) use link::Link;
pub use poller::Poller;
pub(crate) use poller::Readiness;
pub use router::Patience;
pub(crate) use router::Router;
pub(crate) use sasl::Sasl;
pub use security::Security;
pub(crate) use tls::{Identity, Tls};
