//! The load generator: producers that batch as Java's does, fetching consumers, pacing and verification.
//! It needs no io_uring, and works against any Kafka broker. Internal to Logwheel.

mod admin;
mod clock;
mod consumer;
mod error;
mod ledger;
mod librdkafka;
mod limits;
mod net;
mod outcome;
mod producer;
mod properties;
mod replay;
mod run;
mod source;
mod tally;
mod workload;

pub use admin::{Admin, Leaders};
pub use clock::{Clock, Nanos};
pub use error::LoadError;
pub use librdkafka::{check_build as check_librdkafka_build, connection_config as librdkafka_config};
pub use logwheel_protocol::{Codec, batch::HEADER_BYTES as BATCH_HEADER_BYTES};
pub use net::{Dialed, Endpoint, Patience, Poller, Security};
pub use outcome::*;
pub use producer::{BatchSample, Contents, Outgoing, Producer, Refused, Sender, Settled, Sink};
pub use properties::{ClientProperties, parse_properties, read_properties, read_untrimmed_properties};
pub use run::run;
pub use source::{STAMP_BYTES, Schedule, ValuePool, Values};
pub use workload::*;
