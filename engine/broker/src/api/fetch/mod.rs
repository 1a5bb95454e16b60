//! Fetch. The owning cores find the ranges, and the connection's core sends them.

mod handler;
mod session;
mod session_cache;
mod size_limits;

pub(super) use handler::handle;
pub(crate) use session_cache::FetchSessionCache;
