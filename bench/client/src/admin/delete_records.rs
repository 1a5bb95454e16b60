//! Asks leaders to advance their partitions' log start offsets (KIP-107).

use std::collections::BTreeMap;

use logwheel_protocol::{
    ErrorCode, Offset,
    messages::{
        DeleteRecordsRequest,
        delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic},
    },
};

use super::{
    client::{Admin, Destination},
    leaders::leader_of,
    partition::{Offsets, Outcomes, TopicPartition},
};
use crate::{
    error::{ClientError, Result, check_code},
    requests::text,
};

impl Admin {
    /// Deletes the records before each offset, and returns the new log start offsets. -1 stands for the high watermark.
    pub fn delete_records(&mut self, offsets: &Offsets) -> Result<Outcomes<Offset>> {
        let mut outcomes = Outcomes::new();
        let is_final = |outcome: &Result<Offset>| match outcome {
            Ok(_) => true,
            Err(error) => !error.is_retriable() || error.code() == Some(ErrorCode::UnknownTopicOrPartition),
        };
        let result = self.retry(|admin| {
            let mut remaining = offsets.clone();
            remaining.retain(|partition, _| !outcomes.get(partition).is_some_and(is_final));
            outcomes.extend(admin.delete_records_once(&remaining)?);
            let retriable = outcomes.values().find(|outcome| !is_final(outcome));
            let code = retriable.and_then(|outcome| outcome.as_ref().err()?.code());
            code.map_or(Ok(()), |code| Err(ClientError::refused("delete records", code, None)))
        });
        // Once each partition has an outcome, that tells more than the error which ended the retries.
        if outcomes.is_empty() { result.map(|()| outcomes) } else { Ok(outcomes) }
    }

    fn delete_records_once(&mut self, offsets: &Offsets) -> Result<Outcomes<Offset>> {
        let names = TopicPartition::topics(offsets.keys());
        let routes = self.fetch_routes(&names, false)?;
        let mut outcomes = Outcomes::new();
        let mut by_leader = BTreeMap::<i32, Vec<_>>::new();
        for (partition, offset) in offsets {
            match leader_of(&routes, partition, "delete records of") {
                Ok(leader) => {
                    let entry = DeleteRecordsPartition::default().with_partition_index(partition.index);
                    by_leader.entry(leader).or_default().push((partition, entry.with_offset(*offset)));
                }
                Err(error) => drop(outcomes.insert(partition.clone(), Err(error))),
            }
        }
        for (leader, entries) in by_leader {
            let topic = |(name, entries)| DeleteRecordsTopic::default().with_name(text(name)).with_partitions(entries);
            let topics = TopicPartition::by_topic(entries).into_iter().map(topic).collect();
            let request = DeleteRecordsRequest::default().with_topics(topics).with_timeout_ms(self.timeout_ms());
            for topic in self.connection(Destination::Broker(leader))?.call(&request)?.topics {
                for result in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, result.partition_index);
                    let outcome = check_code(result.error_code, None, format_args!("delete records of {partition}"));
                    outcomes.insert(partition, outcome.map(|()| result.low_watermark));
                }
            }
        }
        Ok(outcomes)
    }
}
