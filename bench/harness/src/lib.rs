//! The benchmark harness: from flags and files to a plan, and from a plan to a report. Internal to Logwheel.
//!
//! [`Settings`] from a [`Scenario`], a [`ClientFile`] and flags make a [`Plan`] for a [`TestBed`], which is the brokers
//! and CPUs at hand. A [`Session`] makes one run at a time and saves each; [`tune`] chooses its runs as it goes.
//! [`launcher`] starts brokers, for the harness and for the broker's tests.

mod admin;
mod client_file;
pub mod disk_bench;
mod durability;
mod failover;
mod input;
pub mod launcher;
mod load_hosts;
mod machine;
mod openmessaging;
mod payloads;
mod plan;
mod rate;
mod run;
mod scenario;
mod session;
mod settings;
mod setup;
mod shapes;
mod test_bed;
pub mod tune;
pub mod units;
mod watchdog;

pub use client_file::ClientFile;
pub use input::read_bytes;
pub use load_hosts::serve_as_load_host;
pub use machine::{cpus::parse as parse_cpus, process::ignores_sighup};
pub use payloads::read_payloads;
pub use plan::{Plan, PlanRequest};
pub use scenario::Scenario;
pub use session::{ProgressListener, Session, report_path};
pub use settings::{Form, SETTINGS, Settings};
pub use test_bed::{TestBed, TestBedOptions};
