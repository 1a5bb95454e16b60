//! The client's consumer, with the signals and warnings of a command-line tool.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use logwheel_client::{Admin, FetchedBatch, Offsets, Source, Subscription, TopicFilter};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{consumer_settings::ConsumerSettings, topics::TopicPattern, warnings::warn_seldom};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const JOIN_WARNING_DELAY: Duration = Duration::from_secs(10);

pub enum Selection {
    /// The consumer subscribes to this topic as a member of its group.
    Topic(String),
    /// The consumer subscribes to every topic that matches now or later.
    Matching(TopicPattern),
    /// The consumer reads these partitions from these offsets, without joining a group.
    Partitions(Offsets),
}

pub struct Consumer {
    pub client: logwheel_client::Consumer,
    interrupted: Arc<AtomicBool>,
}

impl Consumer {
    /// Starts consuming. From here on the first SIGINT or SIGTERM shows in [`Self::is_interrupted`], and a second ends
    /// the process.
    pub fn start(settings: &ConsumerSettings, mut admin: Admin, selection: Selection) -> Result<Self> {
        let to = |topics| Subscription { topics, ..settings.subscription.clone() };
        let source = match selection {
            Selection::Topic(name) => {
                admin.require_topic(&name)?;
                Source::Group(to(vec![name]), None)
            }
            Selection::Matching(pattern) => {
                let topics = admin.matching_topics(&|name| pattern.matches(name))?;
                ensure!(!topics.is_empty(), "no topic matches '{}'", pattern.text);
                let filter: TopicFilter = Arc::new(move |name| pattern.matches(name));
                Source::Group(to(topics), Some(filter))
            }
            Selection::Partitions(starts) => Source::Partitions(starts),
        };
        let interrupted = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        Ok(Self { client: logwheel_client::Consumer::start(settings.options.clone(), admin, source)?, interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Returns the next batch, or `None` after a short wait. The caller must be done with the last one.
    pub fn poll(&mut self) -> Result<Option<FetchedBatch>> {
        if self.client.joining_for().is_some_and(|time| time >= JOIN_WARNING_DELAY) {
            warn_seldom("still joining the group: it is rebalancing, or its coordinator is not available");
        }
        self.client.poll(POLL_TIMEOUT).context("cannot consume")
    }
}
