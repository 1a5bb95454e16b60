//! The controller, with no quorum, disk or clock.

mod brokers;
mod configs;
mod elections;
mod lost_logs;
mod power_cuts;
mod racks;
mod reassignments;
mod registrations;
mod test_controller;
mod topics;
