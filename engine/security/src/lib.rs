//! Who a peer is, and what it may do. Internal to Logwheel.
//!
//! Nothing here touches a connection, so the broker's cores, the quorum and the client all use the same code. The
//! cryptography is that of `ring` and `rustls`. An error is a sentence for the operator, and never holds a secret.

pub mod acl;
pub mod audit;
mod listener;
mod pending_logins;
pub mod quota;
pub mod sasl;
mod secret;
mod small_file;
pub mod tls;

pub use listener::ListenerSecurity;
pub use pending_logins::{PendingLogin, PendingLogins};
pub use secret::Secret;
pub use small_file::read_small_file;

/// A peer that has neither logged in nor shown a certificate is this user.
pub const ANONYMOUS: &str = "ANONYMOUS";
/// The names of users, principals, client ids and resources that the metadata log keeps may be this long.
pub const MAX_NAME_BYTES: usize = 512;
