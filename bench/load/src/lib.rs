//! The load generator: it paces producers, verifies what consumers read, and counts. It needs no io_uring, and works
//! against any Kafka broker. Internal to Logwheel.
//!
//! [`run`] takes a [`Workload`] and returns an [`Outcome`]. With [`LoadHosts`], the clients run in other processes,
//! each of which calls [`serve_as_load_host`].

mod clients;
mod counts;
mod error;
mod histogram;
mod hosts;
mod limits;
mod notice;
mod outcome;
mod partition_latency;
mod phase;
mod rate;
mod recorder;
mod run;
mod source;
mod totals;
mod transaction_counts;
mod verifier;
mod workload;

pub use clients::MARKER_BYTES;
pub use counts::Counts;
pub use error::LoadError;
pub use hosts::{LoadHost, LoadHosts, WORKER_COMMAND};
pub use outcome::{
    ColdReading, CpuTimes, Drain, GroupOutcome, HostsOutcome, Interval, Observer, Outcome, RampStepOutcome,
};
pub use partition_latency::PartitionP99;
pub use rate::RateShape;
pub use run::{run, serve_as_load_host};
pub use source::{RECORDS_PER_CLOCK_READING, Schedule, ValuePool, Values};
pub use transaction_counts::TransactionCounts;
pub use verifier::VerificationCounts;
pub use workload::{Arrivals, Clients, Keys, MemberChange, Payload, Replay, Traffic, Workload};
