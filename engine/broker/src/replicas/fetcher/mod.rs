//! The replica fetchers. A core's followers that have the same leader share one task and one connection. They fetch as
//! consumers do, so the leader sends to them without copying.

mod assignment;
mod fetch_loop;
mod fetchers;
mod session;

pub(super) use fetchers::ReplicaFetchers;
