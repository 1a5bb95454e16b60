//! A point as the params of a report.

use std::collections::BTreeMap;

use logwheel_client::IsolationLevel;
use logwheel_load::{Arrivals, MemberChange};
use logwheel_report::Params;

use super::point::{GROUP_KEYS, KeyDistribution, Setup, TRANSACTION_TIMEOUT_KEY};
use crate::launcher::SECURITY_PREFIXES;

impl Setup {
    pub fn params(&self) -> Params {
        // Earlier reports have no level, and must still match the points that would have run alike.
        let has_isolation_level =
            self.consumers > 0 && (self.has_transactions() || self.isolation_level() == IsolationLevel::ReadCommitted);
        Params {
            batch_size: self.producer.batch_size,
            linger_ms: self.producer.linger.as_millis() as u64,
            partitions: self.partitions,
            record_size: self.record_size,
            record_size_range: self.record_size_range,
            rate: self.rate,
            ramp: self.ramp,
            burst: self.burst.map(|burst| burst.to_string()),
            key_field: self.key_field.clone(),
            acks: self.producer.acks.to_string(),
            durability: self.durability,
            compression: self.producer.compression.to_string(),
            keys: self.keys,
            key_distribution: match self.key_distribution {
                KeyDistribution::Uniform => "uniform".into(),
                KeyDistribution::RoundRobin => "round-robin".into(),
                KeyDistribution::Zipf(exponent) => format!("zipf:{exponent}"),
            },
            arrivals: match (self.rate, self.arrivals) {
                (Some(_), Arrivals::Poisson) => "poisson".into(),
                _ => "uniform".into(),
            },
            payload: match &self.samples {
                Some(samples) => format!("file:{}", samples.file_name),
                None if self.compressibility > 0.0 => format!("compressible:{}", self.compressibility),
                None => "random".into(),
            },
            topics: self.topics,
            producers: self.producers,
            consumers: self.consumers,
            consumer_sets: self.consumer_sets,
            group_protocol: self.group_protocol.map(|protocol| protocol.name().into()),
            member_change: self
                .member_change
                .map(|change| if change == MemberChange::Join { "join" } else { "leave" }.into()),
            process_time_us: self.process_time.as_micros() as u64,
            transaction_size: self.transactions.size,
            transaction_interval_ms: self.transactions.interval.map(|interval| interval.as_millis() as u64),
            abort_share: self.transactions.abort_share,
            transaction_protocol: self.transactions.is_classic.then(|| "classic".into()),
            isolation_level: has_isolation_level.then(|| self.isolation_level().name().into()),
            load_hosts: self.load_hosts,
            replication_factor: self.replication_factor.unwrap_or(0),
            idempotence: self.producer.idempotence,
            client: if self.librdkafka { "librdkafka" } else { "native" }.into(),
            replay: self.shape.map(|shape| shape.name.into()),
            backlog_bytes: self.backlog_bytes,
            cold_reads: self.cold_reads,
            cold_reader: self.cold_reader,
            failover: self.failover.map(|failover| failover.name.into()),
            topic_config: without_secrets(&self.topic_config),
            broker_config: without_secrets(&self.broker_config),
            client_config: self.client_config(),
            duration_ms: self.duration.as_millis() as u64,
            warmup_ms: self.warmup.as_millis() as u64,
        }
    }

    fn client_config(&self) -> BTreeMap<String, String> {
        let mut config = self.properties.for_report(&self.client());
        if self.shape.is_some() {
            config.retain(|key, _| SECURITY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
        }
        config.retain(|key, _| {
            key != "max.poll.records" || self.group_protocol.is_some() || !self.process_time.is_zero()
        });
        config.retain(|key, _| self.group_protocol.is_some() || !GROUP_KEYS.contains(&key.as_str()));
        config.retain(|key, _| self.has_transactions() || key != TRANSACTION_TIMEOUT_KEY);
        // librdkafka's files may give a fraction of a millisecond, which `linger_ms` cannot hold.
        let linger_us = self.producer.linger.as_micros();
        if !linger_us.is_multiple_of(1000) {
            config.insert("linger.ms".into(), (linger_us as f64 / 1e3).to_string());
        }
        config
    }
}

fn without_secrets(config: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    const SECRET_WORDS: [&str; 5] = ["password", "secret", "jaas", "keystore", "credential"];
    let is_secret = |key: &str| SECRET_WORDS.iter().any(|word| key.to_lowercase().contains(word));
    config.iter().map(|(key, value)| (key.clone(), if is_secret(key) { "[hidden]" } else { value }.into())).collect()
}
