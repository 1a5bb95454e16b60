//! The cluster's metadata as this broker uses it, and the way to change it.

mod auto_creations;
mod cache;
mod controller_client;
mod delta;
mod placement;
mod throttles;
mod view;

pub(crate) use auto_creations::AutoCreations;
pub(crate) use cache::{CachedTopic, LocalReplica, MetadataCache, PartitionKey, Route};
pub(crate) use controller_client::{ControllerClient, ProducerIdBlock};
pub(crate) use delta::MetadataDelta;
pub(crate) use throttles::{Throttle, Throttling};
pub(crate) use view::MetadataView;
