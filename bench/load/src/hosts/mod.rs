//! Load from other hosts. The run controller starts a process on each, through a command such as `ssh`, and
//! talks to it over that command's input and output. The process ends when its input does, so nothing is left running.

mod controller_link;
mod host_set;
mod messages;
mod process;

pub(crate) use controller_link::{ControllerLink, FromController};
pub(crate) use host_set::HostSet;
pub(crate) use messages::Job;
pub use process::{LoadHost, LoadHosts, WORKER_COMMAND};
