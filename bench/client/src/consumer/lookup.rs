//! Asks the cluster for leaders, for the offsets at which partitions start, and for the topics that pass a filter.

use std::collections::BTreeSet;

use logwheel_protocol::client::Routes;

use super::options::TopicFilter;
use crate::{
    admin::{Admin, EARLIEST, LATEST, Offsets, TopicPartition},
    config::IsolationLevel,
    error::Result,
};

pub(super) struct Lookup {
    pub admin: Admin,
    pub isolation_level: IsolationLevel,
    pub filter: Option<TopicFilter>,
}

pub(super) struct Found {
    pub routes: Routes,
    /// The real offsets of the partitions that were to start at `EARLIEST` or `LATEST`, if they have a leader.
    pub starts: Offsets,
    pub matching_topics: Option<Vec<String>>,
}

impl Lookup {
    pub fn find(&mut self, offsets: &Offsets) -> Result<Found> {
        let topics = TopicPartition::topics(offsets.keys());
        let routes = self.admin.topic_routes(&topics)?;
        let mut starts = Offsets::new();
        for time in [EARLIEST, LATEST] {
            let asking = offsets.iter().filter(|(_, offset)| **offset == time);
            starts.extend(self.offsets_at(&asking.map(|(partition, _)| partition.clone()).collect(), time)?);
        }
        let matching_topics = self.filter.as_ref().map(|filter| self.admin.matching_topics(&**filter)).transpose()?;
        Ok(Found { routes, starts, matching_topics })
    }

    fn offsets_at(&mut self, partitions: &BTreeSet<TopicPartition>, time: i64) -> Result<Offsets> {
        match (time, self.isolation_level) {
            _ if partitions.is_empty() => Ok(Offsets::new()),
            (LATEST, IsolationLevel::ReadCommitted) => self.admin.last_stable_offsets(partitions),
            _ => self.admin.offsets(partitions, time),
        }
    }
}
