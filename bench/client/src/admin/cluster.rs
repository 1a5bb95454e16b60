//! Calls about the cluster as a whole: its id, its brokers, and producer ids.

use std::{collections::BTreeMap, time::Duration};

use logwheel_protocol::{
    ErrorCode,
    client::BrokerAddress,
    messages::{DescribeClusterRequest, InitProducerIdRequest, UnregisterBrokerRequest},
};

use super::client::{Admin, Destination, Retries};
use crate::{
    error::{Result, check_code},
    requests::require_api,
};

pub struct ClusterDescription {
    pub id: String,
    /// The registered brokers, by their id. Before Kafka 4.0 the fenced ones are missing (KIP-1073).
    pub brokers: BTreeMap<i32, BrokerDescription>,
}

pub struct BrokerDescription {
    pub address: BrokerAddress,
    pub rack: Option<String>,
    pub is_fenced: bool,
}

impl ClusterDescription {
    /// Returns whether the broker is registered and not fenced.
    pub fn is_live(&self, broker: i32) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| !broker.is_fenced)
    }

    pub fn live_brokers(&self) -> impl Iterator<Item = i32> {
        self.brokers.keys().copied().filter(|broker| self.is_live(*broker))
    }
}

impl Admin {
    pub fn describe_cluster(&mut self) -> Result<ClusterDescription> {
        self.call(Destination::Any, |broker| {
            require_api::<DescribeClusterRequest>(broker, 0, "describe its cluster")?;
            let lists_fenced = broker.writer.version::<DescribeClusterRequest>()? >= 2;
            let response = broker.call(&DescribeClusterRequest::default().with_include_fenced_brokers(lists_fenced))?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("describe its cluster"))?;
            let brokers = response.brokers.into_iter().map(|broker| {
                let address = BrokerAddress { host: broker.host.to_string(), port: broker.port };
                let rack = broker.rack.map(|rack| rack.to_string());
                (broker.broker_id.0, BrokerDescription { address, rack, is_fenced: broker.is_fenced })
            });
            Ok(ClusterDescription { id: response.cluster_id.to_string(), brokers: brokers.collect() })
        })
    }

    pub fn unregister_broker(&mut self, id: i32) -> Result<()> {
        let request = UnregisterBrokerRequest::default().with_broker_id(id.into());
        self.change_once(ErrorCode::BrokerIdNotRegistered, |broker| {
            require_api::<UnregisterBrokerRequest>(broker, 0, "unregister a broker")?;
            let response = broker.call(&request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("unregister broker {id}"))
        })
    }

    /// Returns the id and epoch of a new idempotent producer (KIP-98).
    pub(crate) fn init_producer_id(&mut self, timeout: Duration) -> Result<(i64, i16)> {
        let request =
            InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
        self.retry_with(Retries::within(timeout), |admin| {
            let response = admin.connection(Destination::Any)?.call(&request)?;
            check_code(response.error_code, None, format_args!("hand out a producer id"))?;
            Ok((response.producer_id.0, response.producer_epoch))
        })
    }
}
