//! One run: a broker, fresh topics, the load, and what is made of its outcome.

mod broker;
mod figures;
mod meter;
mod remote;
mod warnings;

pub use broker::OwnBroker;
pub use figures::{Evidence, failure};
pub use meter::Meter;
pub use remote::{Remote, await_quiet, fresh_topic_prefix};
