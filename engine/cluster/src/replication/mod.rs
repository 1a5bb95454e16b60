//! The rules that a partition's replicas follow. Followers fetch from the leader, and a record is committed once all
//! that are in sync hold it.

mod history;
mod leadership;

pub use history::{Divergence, History, LogEnd, LogReport};
pub use leadership::{Fetch, Leadership};
