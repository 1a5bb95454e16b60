//! Cluster metadata: an immutable image, the commands that change it, and the durable log of those commands.
//! A single node is a cluster of one. Internal to Logwheel.

mod command;
mod command_log;
mod controller;
mod image;
mod reserve;

pub use command::{Applied, Command, ConfigScope, MAX_PARTITIONS, Rejection, check_topic_name};
pub use command_log::CommandLogError;
pub use controller::Controller;
pub use image::{Image, NodeId, Partition, Topic};
