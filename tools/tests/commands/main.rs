//! Kafka's command-line tools, as a user runs them against the broker.

mod acls;
mod calls;
mod changing_cluster;
mod configs;
mod console;
mod consumer_protocol;
mod dump_log;
mod groups;
mod inspection;
mod leader_election;
mod logins;
mod lost_responses;
mod moves;
#[allow(dead_code, reason = "the broker's own tests use the rest")]
#[path = "../../../engine/broker/tests/broker/cluster/nodes.rs"]
mod nodes;
mod producer;
mod rebalancing;
mod secured;
mod shell;
#[allow(dead_code, unused_imports, reason = "the broker's own tests use the rest")]
#[path = "../../../engine/broker/tests/broker/support/mod.rs"]
mod support;
mod topics;
mod transactions;
