//! Connections to brokers: blocking ones for set-up, and non-blocking ones for load.

mod connection;
mod dial;
mod link;
mod poller;
mod router;
mod security;

pub(crate) use connection::{Connection, Encoded};
pub use dial::Endpoint;
pub(crate) use dial::{Dialed, Stream};
pub(crate) use link::Link;
pub use poller::Poller;
pub(crate) use router::Router;
pub use security::Security;
