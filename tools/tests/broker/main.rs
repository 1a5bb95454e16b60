//! `logwheel serve`, seen from outside through a raw client.

mod admin_versions;
mod connections;
mod fetch;
mod idempotence;
mod list_offsets;
mod pinning;
mod produce;
mod restart;
mod start_up;
mod support;
mod topics;
mod versions;
