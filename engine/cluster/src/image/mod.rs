//! What the cluster agrees on, and the records that change it.
//!
//! The metadata log and its snapshots store these types as JSON, so their names and fields are part of the data format.

mod broker;
mod log_report;
mod metadata_image;
mod record;
mod security;
mod topic;
mod version;

pub use broker::{Address, Broker, BrokerEpoch, Configs, ControllerRegistration, NodeId, Registration};
pub use log_report::{LogEnd, LogReport};
pub use metadata_image::{MetadataImage, TopicChange};
pub use record::{ConfigResource, MetadataRecord};
pub use security::{ScramCredentials, SecurityImage, SecurityRecord};
pub(crate) use topic::default_min_isr_for;
pub use topic::{PartitionState, Topic};
pub(crate) use version::{FORMAT_1_METADATA_VERSION, is_supported};
pub use version::{METADATA_VERSION, MetadataVersion};
