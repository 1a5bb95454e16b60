//! What a consumer reads, and how.

use std::sync::Arc;

use logwheel_protocol::Offset;

use crate::{
    admin::{Offsets, TopicPartition},
    config::ConsumerConfig,
    error::ClientError,
    group::Subscription,
    net::Endpoint,
};

pub type TopicFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct ConsumerOptions {
    pub endpoint: Endpoint,
    pub config: ConsumerConfig,
    /// A partition without a valid offset starts at `EARLIEST` or `LATEST`. With `None` that is an error.
    pub offset_reset: Option<i64>,
    pub checks_crcs: bool,
    pub receive_buffer_bytes: Option<usize>,
    /// The consumer calls this with each failure that it goes on to retry.
    pub on_outage: fn(&ClientError),
    /// The consumer calls this with each offset that the log does not have, before `offset_reset` is applied.
    pub on_out_of_range: fn(&TopicPartition, Offset),
}

pub enum Source {
    /// The consumer reads these partitions without a group. An offset may be `EARLIEST` or `LATEST`.
    Partitions(Offsets),
    /// With a filter, the subscription follows the topics that pass it, except for internal ones.
    Group(Subscription, Option<TopicFilter>),
}
