//! Asks transaction coordinators about transactional ids (KIP-664), and fences their producers.

use std::collections::BTreeSet;

use logwheel_protocol::{
    ErrorCode,
    messages::{DescribeTransactionsRequest, InitProducerIdRequest, ListTransactionsRequest},
};

use super::{
    client::{Admin, Destination, Retries},
    partition::TopicPartition,
};
use crate::{
    error::{ClientError, Result, check_code},
    requests::{empty_response, text},
};

/// The default lets every transactional id through.
#[derive(Default)]
pub struct TransactionFilter<'a> {
    pub producer_ids: &'a [i64],
    /// The id's last transaction must have started longer ago than this (KIP-994).
    pub older_than_ms: Option<i64>,
    /// The whole id must match this regular expression (KIP-1152).
    pub pattern: Option<&'a str>,
}

pub struct TransactionListing {
    pub transactional_id: String,
    pub coordinator: i32,
    pub producer_id: i64,
    pub state: String,
}

pub struct TransactionDescription {
    pub coordinator: i32,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub state: String,
    pub timeout_ms: i32,
    pub start_ms: Option<i64>,
    /// The coordinator is still to write a marker to these partitions.
    pub partitions: BTreeSet<TopicPartition>,
}

impl Admin {
    /// Returns the transactional ids in their order. Each broker is asked, since it knows only those that it
    /// coordinates.
    pub fn list_transactions(&mut self, filter: &TransactionFilter<'_>) -> Result<Vec<TransactionListing>> {
        let request = ListTransactionsRequest::default()
            .with_producer_id_filters(filter.producer_ids.iter().map(|id| (*id).into()).collect())
            .with_duration_filter(filter.older_than_ms.unwrap_or(-1))
            .with_transactional_id_pattern(filter.pattern.map(text));
        let mut listings = Vec::new();
        for coordinator in self.brokers()? {
            let states = self.call(Destination::Broker(coordinator), |broker| {
                let too_old =
                    |what| ClientError::Unsupported(format!("broker {coordinator} is too old to filter by {what}"));
                match broker.writer.version::<ListTransactionsRequest>()? {
                    ..1 if filter.older_than_ms.is_some() => return Err(too_old("duration")),
                    ..2 if filter.pattern.is_some() => return Err(too_old("a pattern")),
                    _ => {}
                }
                let response = broker.call(&request)?;
                check_code(response.error_code, None, format_args!("list its transactions"))?;
                Ok(response.transaction_states)
            })?;
            listings.extend(states.into_iter().map(|listed| TransactionListing {
                transactional_id: listed.transactional_id.to_string(),
                coordinator,
                producer_id: listed.producer_id.0,
                state: listed.transaction_state.to_string(),
            }));
        }
        listings.sort_by(|one, other| one.transactional_id.cmp(&other.transactional_id));
        Ok(listings)
    }

    /// Returns `None` if there is no such transactional id.
    pub fn describe_transaction(&mut self, id: &str) -> Result<Option<TransactionDescription>> {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
        self.retry(|admin| {
            let (coordinator, _) = admin.find_transaction_coordinator(id)?;
            let mut response = admin.connection(Destination::TransactionCoordinator(id))?.call(&request)?;
            let found = response.transaction_states.pop().ok_or_else(|| empty_response("transaction"))?;
            if found.error_code == ErrorCode::TransactionalIdNotFound.code() {
                return Ok(None);
            }
            check_code(found.error_code, None, format_args!("describe transactional id '{id}'"))?;
            let partitions = found
                .topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(|index| TopicPartition::new(&topic.topic, *index)));
            Ok(Some(TransactionDescription {
                coordinator,
                producer_id: found.producer_id.0,
                producer_epoch: found.producer_epoch,
                state: found.transaction_state.to_string(),
                timeout_ms: found.transaction_timeout_ms,
                start_ms: (found.transaction_start_time_ms >= 0).then_some(found.transaction_start_time_ms),
                partitions: partitions.collect(),
            }))
        })
    }

    /// Takes a transactional id over as a new producer would, and returns once its open transaction has been aborted.
    pub fn fence_producer(&mut self, id: &str, transaction_timeout_ms: i32) -> Result<()> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(transaction_timeout_ms);
        self.retry_with(Retries::also_on(ErrorCode::ConcurrentTransactions, self.timeout()), |admin| {
            let response = admin.connection(Destination::TransactionCoordinator(id))?.call(&request)?;
            check_code(response.error_code, None, format_args!("fence the producer of transactional id '{id}'"))
        })
    }
}
