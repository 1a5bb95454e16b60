//! The broker's life in its cluster (KIP-631). It runs on one core: it registers the broker, sends its heartbeats, publishes
//! each metadata image to every core, and takes the replicas' commands, such as AlterPartition, to the controller.

mod broker_lifecycle;
mod controller_commands;
mod heartbeats;
mod leaderless;
mod publisher;
mod registered_broker;
mod registration;
mod scram_setup;
mod shutdown;

pub(crate) use broker_lifecycle::BrokerLifecycle;
pub(crate) use registered_broker::{CoreServices, RegistrationEnd};
pub(crate) use registration::register;
pub(crate) use scram_setup::set_up_scram;
