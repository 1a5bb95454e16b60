//! Fetch sessions (KIP-227), which let a fetch leave out the partitions that have not changed.

mod cache;
mod session;

pub(crate) use cache::FetchSessionCache;
pub(super) use cache::LastSession;
pub(super) use session::FetchSession;
