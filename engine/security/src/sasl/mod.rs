//! SASL: the mechanisms' messages for a server and for a client, and the JAAS entries that configure them.

mod client;
mod decoy;
mod failure;
mod gs2;
pub mod jaas;
mod key_set;
mod mechanism;
mod oauth_bearer;
mod plain;
mod scram;
mod scram_client;
mod scram_server;
mod server;
mod token;
mod token_signature;

pub use client::{ClientExchange, OwnLogin};
pub use decoy::DecoyKey;
pub use failure::LoginFailure;
pub use key_set::KeySet;
pub use mechanism::Mechanism;
pub use plain::PlainUsers;
pub use scram::{SCRAM_ITERATIONS, ScramCredential, ScramHash};
pub use server::{SaslSettings, ServerExchange, Step};
pub use token::TokenValidator;
