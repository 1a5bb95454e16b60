//! Reads a workload file, which describes one point.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::reader::{Reader, notes_on_unknown_keys};
use crate::{
    input::{Mapping, choose, read_bytes},
    payloads::Samples,
    settings::Settings,
    units::{MIB, show_count},
};

/// The OpenMessaging keys that are a setting under another name, each with the setting and the unit of its numbers.
const RENAMED: [(&str, &str, &str); 7] = [
    ("partitionsPerTopic", "partitions", ""),
    ("messageSize", "record-size", ""),
    ("producersPerTopic", "producers", ""),
    ("consumerPerSubscription", "consumers", ""),
    ("consumerBacklogSizeGB", "backlog", "GiB"),
    ("testDurationMinutes", "duration", "m"),
    ("warmupDurationMinutes", "warmup", "m"),
];
const TRANSLATED: [&str; 7] = [
    "topics",
    "subscriptionsPerTopic",
    "producerRate",
    "keyDistributor",
    "payloadFile",
    "useRandomizedPayloads",
    "randomBytesRatio",
];
const WITHOUT_EFFECT: [(&str, &str); 4] = [
    ("drainProducerRate", "the producers keep their rate while the backlog is drained"),
    ("randomizedPayloadPoolSize", "values do not repeat within a batch"),
    ("backlogDrainRatio", "the whole backlog is drained"),
    ("sampleRateMillis", "the series has one entry a second"),
];
const EXISTING_TOPICS: [&str; 3] = ["existingTopicList", "existingProduceTopicList", "existingConsumeTopicList"];
const REQUIRED: [&str; 4] = ["partitionsPerTopic", "messageSize", "producerRate", "testDurationMinutes"];
/// The number of distinct keys that OpenMessaging draws from.
const KEYS: &str = "10000";
/// A run takes this many topics, producers and consumers, and ten times as many partitions.
const MAX_COUNT: u64 = 10_000;

pub fn is_workload(mapping: &Mapping) -> bool {
    REQUIRED.iter().filter(|key| mapping.contains_key(**key)).count() >= 2
}

/// What a workload file asks for.
pub struct WorkloadFile {
    pub settings: Settings,
    pub samples: Option<Samples>,
    pub notes: Vec<String>,
}

pub fn workload(mapping: &Mapping, directory: &Path) -> Result<WorkloadFile> {
    let known = RENAMED.map(|(key, ..)| key).into_iter().chain(TRANSLATED).chain(EXISTING_TOPICS);
    let notes = notes_on_unknown_keys(mapping, known.chain(WITHOUT_EFFECT.map(|(key, _)| key)))?;
    if let Some(key) = REQUIRED.iter().find(|key| mapping.get(**key).is_none_or(Value::is_null)) {
        bail!("an OpenMessaging workload needs {key}");
    }
    for key in EXISTING_TOPICS {
        let is_empty = mapping.get(key).is_none_or(|list| list.is_null() || list.as_array().is_some_and(Vec::is_empty));
        ensure!(is_empty, "{key}: the harness writes only to topics that it has made; give `topics` in its place");
    }
    let mut reader = Reader { mapping, settings: Settings::default(), notes };
    for (key, setting, unit) in RENAMED {
        reader.translate(key, setting, unit)?;
    }
    if !reader.settings.has("warmup") {
        reader.settings.add("warmup", "1m")?;
    }
    reader.settings.add("repeats", "1")?;
    reader.topics()?;
    reader.traffic()?;
    let samples = reader.payload(directory)?;
    reader.note_keys_without_effect(&WITHOUT_EFFECT);
    Ok(WorkloadFile { settings: reader.settings, samples, notes: reader.notes })
}

impl Reader<'_> {
    /// Takes as many of the topics as a run can have.
    fn topics(&mut self) -> Result<()> {
        let number = |key| {
            self.text(key)?.map_or(Ok(1), |text| crate::units::count::<u64>(&text, 0..=u32::MAX.into()).context(key))
        };
        let topics = number("topics")?;
        let consumers = number("subscriptionsPerTopic")? * number("consumerPerSubscription")?;
        let clients = number("producersPerTopic")?.max(consumers).max(1);
        let most = (MAX_COUNT / clients).min(10 * MAX_COUNT / number("partitionsPerTopic")?.max(1)).max(1);
        if topics > most {
            let [topics, most] = [topics, most].map(show_count);
            self.notes.push(format!(
                "{topics} such topics are more than a run takes. Unless --topics is given, it has {most} of them"
            ));
        }
        self.settings.add("topics", &topics.min(most).to_string()).context("topics")
    }

    fn traffic(&mut self) -> Result<()> {
        if self.text("producerRate")?.as_deref() == Some("-1") {
            self.settings.add("rate", "max")?;
        } else if self.text("producerRate")?.as_deref() == Some("0") {
            let note = "producerRate 0 asks for a search. Unless --rate is given this run saturates the broker; \
                        `logwheel bench tune` searches for the highest rate under a latency limit";
            self.notes.push(note.into());
        } else {
            self.translate("producerRate", "rate", "")?;
        }
        if self.text("subscriptionsPerTopic")?.is_none_or(|sets| sets == "0") {
            self.settings.remove("consumers");
        } else {
            self.translate("subscriptionsPerTopic", "consumer-sets", "")?;
            if !self.settings.has("consumers") {
                self.settings.add("consumers", "1")?;
            }
        }
        let choices = [
            ("NO_KEY", None),
            ("KEY_ROUND_ROBIN", Some("round-robin")),
            ("INCREMENTING_KEY", Some("round-robin")),
            ("RANDOM_NANO", Some("uniform")),
            ("ZIPFIAN", Some("zipf")),
        ];
        let distributor = self.text("keyDistributor")?.map(|name| choose("keyDistributor", &name, &choices));
        if let Some(distribution) = distributor.transpose()?.flatten() {
            self.settings.add("keys", KEYS)?;
            self.settings.add("key-distribution", distribution)?;
        }
        Ok(())
    }

    fn payload(&mut self, directory: &Path) -> Result<Option<Samples>> {
        let randomized = self.text("useRandomizedPayloads")?.unwrap_or("false".into());
        if choose("useRandomizedPayloads", &randomized, &[("true", true), ("false", false)])? {
            let random = self.text("randomBytesRatio")?.unwrap_or("0".into());
            let random = crate::units::real(&random, 0.0..=1.0).context("randomBytesRatio")?;
            self.settings.add("compressibility", &format!("{:.6}", 1.0 - random))?;
            return Ok(None);
        }
        let Some(name) = self.text("payloadFile")? else { return Ok(None) };
        // OpenMessaging looks in the working directory, which is usually the one above its workloads.
        let places = [Path::new(""), directory, &directory.join("..")].map(|directory| directory.join(&name));
        let Some(path) = places.iter().find(|path| path.exists()) else {
            self.notes.push(format!("payloadFile {name:?} is absent, so values are random bytes of the same size"));
            return Ok(None);
        };
        let value = read_bytes(path, 64 * MIB).with_context(|| format!("payloadFile {name:?}"))?;
        let size: usize = crate::units::size(&self.text("messageSize")?.unwrap_or_default(), 0..=u64::MAX)?;
        ensure!(value.len() == size, "payloadFile {name:?} has {} bytes, but messageSize is {size}", value.len());
        self.settings.remove("record-size");
        Ok(Some(Samples::new(path, vec![value])))
    }
}
