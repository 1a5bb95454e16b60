//! The controller and the rules of replication, with no quorum, disk or clock.

mod bench;
mod brokers;
mod divergence;
mod elections;
mod leading;
mod simulation;
mod topics;
