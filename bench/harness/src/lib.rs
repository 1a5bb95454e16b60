//! The benchmark harness: from flags and files to a plan, and from a plan to a report. Internal to Logwheel.
//!
//! [`Settings`] from a [`Scenario`], a [`ClientFile`] and flags make a [`Plan`] for a [`Rig`], which is the brokers
//! and CPUs at hand. A [`Session`] carries out one run at a time and saves each; [`tune`] chooses its runs as it goes.

mod client;
mod input;
mod machine;
mod openmessaging;
mod payloads;
mod plan;
mod rig;
mod run;
mod scenario;
mod session;
mod settings;
mod setup;
mod shapes;
pub mod tune;
pub mod units;

pub use client::ClientFile;
pub use input::read_bytes;
pub use machine::{cpus::parse as parse_cpus, process::ignores_hang_up};
pub use payloads::read_payloads;
pub use plan::{Plan, Request};
pub use rig::{Rig, RigOptions};
pub use scenario::Scenario;
pub use session::{Progress, Session, report_path};
pub use settings::{Form, SETTINGS, Settings};
