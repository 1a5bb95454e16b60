//! Fetch. The owning cores find the ranges, and the connection's core sends them.

mod handler;
mod size_limits;

pub(super) use handler::handle;
