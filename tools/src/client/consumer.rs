//! librdkafka's consumer, set up from Java's properties and with Java's defaults.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use logwheel_load::{ClientKind, Endpoint, librdkafka_config};
use logwheel_protocol::Offset;
use rdkafka::{
    ClientConfig, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer as _},
    error::KafkaError,
    message::BorrowedMessage,
};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Cluster, Pairs, Partition, TopicPattern, configure, flags::without_producing, observer::Observer};
use crate::failure::wrong_call;

/// Keys that librdkafka reads under Java's names.
const GROUP_KEYS: [&str; 13] = [
    "auto.commit.interval.ms",
    "auto.offset.reset",
    "check.crcs",
    "enable.auto.commit",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "isolation.level",
    "max.poll.interval.ms",
    "partition.assignment.strategy",
    "session.timeout.ms",
];
const LONGEST_POLL: Duration = Duration::from_millis(100);
const PATIENCE_WITH_CLOSING: Duration = Duration::from_secs(10);
/// Between looks for new topics that match a pattern.
const MATCHING_INTERVAL: Duration = Duration::from_secs(5);

pub struct ConsumerSettings {
    pub endpoint: Endpoint,
    pub config: ClientConfig,
}

impl ConsumerSettings {
    pub fn new(mut pairs: Pairs) -> Result<Self> {
        let own: BTreeMap<_, _> = pairs.extract_if(.., |(key, _)| GROUP_KEYS.contains(&key.as_str())).collect();
        let (properties, endpoint) = configure(without_producing(pairs), &ClientKind::Librdkafka(Vec::new()))?;
        ensure!(
            endpoint.security.suits_librdkafka(),
            "this build's consumer has neither TLS nor SCRAM\n  \
             Build with --features librdkafka-tls, which needs OpenSSL's headers."
        );
        let (fetch, mut config) = (&properties.consumer, librdkafka_config(&endpoint));
        config
            .set_log_level(RDKafkaLogLevel::Emerg)
            .set("isolation.level", "read_uncommitted")
            .set("check.crcs", "true")
            .set("fetch.min.bytes", fetch.fetch_min_bytes.max(1).to_string())
            .set("fetch.max.bytes", fetch.fetch_max_bytes.to_string())
            .set("message.max.bytes", fetch.fetch_max_bytes.clamp(1000, 1_000_000).to_string())
            .set("max.partition.fetch.bytes", fetch.max_partition_fetch_bytes.to_string())
            .set("fetch.wait.max.ms", fetch.fetch_max_wait.as_millis().to_string())
            // By default it stops fetching for a second whenever its queue is full.
            .set("fetch.queue.backoff.ms", "10")
            .extend(properties.librdkafka);
        for (key, value) in own {
            let value = match (key.as_str(), value.trim()) {
                ("auto.offset.reset", "none") => "error".to_owned(),
                ("partition.assignment.strategy", classes) => assignors(classes),
                ("auto.offset.reset" | "enable.auto.commit", word) => word.to_ascii_lowercase(),
                (_, value) => value.to_owned(),
            };
            config.set(key, value);
        }
        config.create_native_config().map_err(config_error)?;
        Ok(Self { endpoint, config })
    }

    /// What `auto.offset.reset` says.
    pub fn first_offset(&self) -> Option<rdkafka::Offset> {
        match self.config.get("auto.offset.reset")? {
            "earliest" | "smallest" | "beginning" => Some(rdkafka::Offset::Beginning),
            "latest" | "largest" | "end" => Some(rdkafka::Offset::End),
            _ => None,
        }
    }
}

fn assignors(classes: &str) -> String {
    let name = |class: &str| match class.trim().rsplit('.').next().unwrap_or_default() {
        "RangeAssignor" => "range".to_owned(),
        "RoundRobinAssignor" => "roundrobin".to_owned(),
        "CooperativeStickyAssignor" => "cooperative-sticky".to_owned(),
        other => other.to_owned(),
    };
    classes.split(',').map(name).collect::<Vec<_>>().join(",")
}

/// Leaves out the value, which may be a secret.
fn config_error(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, problem, ..) | KafkaError::ClientCreation(problem) => wrong_call(problem),
        other => other.into(),
    }
}

pub enum Selection {
    /// A share of this topic, as a member of the group.
    Topic(String),
    /// Likewise, of every topic that matches now or later.
    Matching(TopicPattern),
    /// These partitions from these offsets, without joining a group.
    Partitions(BTreeMap<Partition, Offset>),
}

pub struct Consumer {
    client: BaseConsumer<Observer>,
    cluster: Cluster,
    selection: Selection,
    subscribed: Vec<String>,
    next_matching: Instant,
    interrupted: Arc<AtomicBool>,
}

impl Consumer {
    /// From here on the first SIGINT or SIGTERM shows in [`Self::is_interrupted`], and a second ends the process.
    pub fn start(settings: &ConsumerSettings, mut cluster: Cluster, selection: Selection) -> Result<Self> {
        let subscribed = match &selection {
            Selection::Topic(name) => {
                cluster.require_topic(name)?;
                vec![name.clone()]
            }
            Selection::Matching(pattern) => matching_topics(&mut cluster, pattern)?,
            Selection::Partitions(_) => Vec::new(),
        };
        let is_by_hand = |key| settings.config.get(key) == Some("false");
        let commits_start = is_by_hand("enable.auto.offset.store") && !is_by_hand("enable.auto.commit");
        let observer = Observer::new(settings.first_offset().filter(|_| commits_start));
        let client: BaseConsumer<_> = settings.config.create_with_context(observer).map_err(config_error)?;
        let interrupted = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        if let Selection::Partitions(starts) = &selection {
            let mut list = TopicPartitionList::new();
            for (partition, offset) in starts {
                list.add_partition_offset(&partition.topic, partition.index, rdkafka::Offset::from_raw(*offset))?;
            }
            client.assign(&list)?;
        } else {
            client.context().observed().joining_since = Some(Instant::now());
            subscribe(&client, &subscribed)?;
        }
        let next_matching = Instant::now() + MATCHING_INTERVAL;
        Ok(Self { client, cluster, selection, subscribed, next_matching, interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Returns soon, with or without a record.
    pub fn poll(&mut self) -> Result<Option<Polled<'_>>> {
        if let Selection::Matching(pattern) = &self.selection
            && Instant::now() >= self.next_matching
        {
            // The library reports an outage, and it may pass.
            if let Ok(topics) = matching_topics(&mut self.cluster, pattern)
                && topics != self.subscribed
            {
                subscribe(&self.client, &topics)?;
                self.subscribed = topics;
            }
            self.next_matching = Instant::now() + MATCHING_INTERVAL;
        }
        match self.client.poll(LONGEST_POLL).transpose() {
            Ok(Some(message)) => Ok(Some(Polled { message, client: &self.client })),
            Ok(None) => {
                self.client.context().note_silence();
                Ok(None)
            }
            Err(error) => self.client.context().judge(&error).map(|()| None),
        }
    }

    /// How often it has joined its group, and how long that has taken, the present attempt included.
    pub fn joins(&self) -> (u32, Duration) {
        let observed = self.client.context().observed();
        (observed.joins, observed.joining + observed.joining_since.map_or(Duration::ZERO, |since| since.elapsed()))
    }

    /// Commits, if the settings say so, and leaves the group.
    pub fn close(self) -> Result<()> {
        // Dropping it would wait for a dead broker without limit, and for a live one in steps of 100 ms.
        let (client, start) = (std::mem::ManuallyDrop::new(self.client), Instant::now());
        if matches!(self.selection, Selection::Partitions(_)) {
            return Ok(());
        }
        client.close_queue()?;
        while !client.closed() {
            ensure!(
                start.elapsed() < PATIENCE_WITH_CLOSING,
                "the group's coordinator does not answer, so the last offsets may not be committed"
            );
            client.poll(Duration::from_millis(1));
        }
        let failure = client.context().observed().commit_failure.take();
        failure.map_or(Ok(()), |error| Err(anyhow!("the last offsets are not committed: {error}")))
    }
}

pub struct Polled<'a> {
    pub message: BorrowedMessage<'a>,
    client: &'a BaseConsumer<Observer>,
}

impl Polled<'_> {
    /// With `enable.auto.offset.store=false`, commits go up to the last record that this was called for.
    pub fn mark_done(&self) {
        // It fails only for a partition that has gone to another member, who will read the record again.
        let _ = self.client.store_offset_from_message(&self.message);
    }
}

fn subscribe(client: &BaseConsumer<Observer>, topics: &[String]) -> Result<()> {
    client.subscribe(&Vec::from_iter(topics.iter().map(String::as_str))).context("cannot subscribe")
}

fn matching_topics(cluster: &mut Cluster, pattern: &TopicPattern) -> Result<Vec<String>> {
    let topics = cluster.topics()?.into_iter().filter(|(name, topic)| !topic.is_internal && pattern.matches(name));
    let names: Vec<_> = topics.map(|(name, _)| name).collect();
    ensure!(!names.is_empty(), "no topic matches '{}'", pattern.text);
    Ok(names)
}
