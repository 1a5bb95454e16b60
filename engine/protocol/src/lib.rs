//! Kafka's wire format and record batches: bytes only, no I/O. Internal to Logwheel.
//!
//! Most messages come from the `kafka-protocol` crate, behind the [`guard`]. Produce and Fetch are the hot paths,
//! and are read and written here without copying records.

pub mod api;
pub mod batch;
pub mod client;
pub mod fetch;
pub mod frame;
pub mod guard;
pub mod produce;
mod topic;
pub mod wire;

pub use batch::Codec;
pub use kafka_protocol::{
    ResponseError as ErrorCode, messages,
    protocol::{Request, StrBytes},
};
pub use topic::TopicRef;
pub use wire::Malformed;

/// A record's place in its partition.
pub type Offset = i64;

/// Kafka's name for an error, such as `NOT_LEADER_OR_FOLLOWER`.
pub fn error_name(error: ErrorCode) -> String {
    match error {
        ErrorCode::Unknown(code) => format!("ERROR_{code}"),
        known => heck::AsShoutySnakeCase(known.to_string()).to_string(),
    }
}

/// The wall clock as Kafka's timestamps count it.
pub fn timestamp_ms(time: std::time::SystemTime) -> i64 {
    time.duration_since(std::time::UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}
