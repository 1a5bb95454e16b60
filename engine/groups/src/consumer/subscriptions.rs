//! This module knows which topics a group's members subscribe to, by name or by regex.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_coordinator::{Name, NamePattern};
use logwheel_protocol::ErrorCode;
use uuid::Uuid;

use crate::{ClusterMetadata, MemberSubscription, Rejection, TopicFilter};

/// Each regex is matched against every topic's name whenever topics change.
const MAX_REGEXES: usize = 32;

#[derive(Default)]
pub(super) struct Subscriptions {
    /// Each name maps to its number of subscribers.
    names: BTreeMap<Name, usize>,
    regexes: BTreeMap<Name, Regex>,
    /// These subscribed topics exist, each with its id and its number of partitions.
    pub topics: BTreeMap<Name, (Uuid, i32)>,
    /// A heartbeat brings this filter, and the next call of [`Self::resolve`] takes it.
    visible_topics: Option<TopicFilter>,
    /// Some regex has been matched without a filter, and so may list topics that its members may not describe.
    is_unfiltered: bool,
    /// `topics` is as of this version of the cluster's topics.
    topics_version: Option<u64>,
}

struct Regex {
    /// This is `None` only if a stored regex no longer compiles.
    pattern: Option<NamePattern>,
    subscribers: usize,
    matches: BTreeSet<Name>,
    /// The next call of [`Subscriptions::resolve`] skips the regex.
    is_deferred: bool,
    topics_version: Option<u64>,
}

impl Subscriptions {
    pub fn check_regex(&self, regex: &str) -> Result<(), Rejection> {
        if self.regexes.contains_key(regex) {
            return Ok(());
        }
        let invalid = |message| Rejection::new(ErrorCode::InvalidRegularExpression, message);
        if self.regexes.len() >= MAX_REGEXES {
            return Err(invalid(format!(
                "A group's members may subscribe by at most {MAX_REGEXES} different regexes."
            )));
        }
        NamePattern::new(regex).map(drop).map_err(|problem| invalid(format!("The regex is not valid. {problem:.1000}")))
    }

    pub fn add(&mut self, member: &MemberSubscription) {
        self.topics_version = None;
        for name in &member.topic_names {
            *self.names.entry(name.clone()).or_default() += 1;
        }
        if let Some(regex) = &member.regex {
            let compile = || Regex {
                pattern: NamePattern::new(regex).ok(),
                subscribers: 0,
                matches: BTreeSet::new(),
                is_deferred: false,
                topics_version: None,
            };
            self.regexes.entry(regex.clone()).or_insert_with(compile).subscribers += 1;
        }
    }

    pub fn remove(&mut self, member: &MemberSubscription) {
        self.topics_version = None;
        for name in &member.topic_names {
            let subscribers = self.names.get_mut(name).expect("the subscription has been added");
            *subscribers -= 1;
            if *subscribers == 0 {
                self.names.remove(name);
            }
        }
        if let Some(regex) = &member.regex {
            let subscribers = &mut self.regexes.get_mut(regex).expect("the subscription has been added").subscribers;
            *subscribers -= 1;
            if *subscribers == 0 {
                self.regexes.remove(regex);
            }
        }
    }

    /// Kafka assigns the topics that a member names at once, and those of a new regex a heartbeat later. librdkafka's
    /// tests rely on that order. A member that has only a regex need not wait.
    pub fn defer_new_regex(&mut self, member: &MemberSubscription) {
        if let Some(regex) = member.regex.as_ref().and_then(|regex| self.regexes.get_mut(regex)) {
            regex.is_deferred =
                regex.subscribers == 1 && regex.topics_version.is_none() && !member.topic_names.is_empty();
        }
    }

    /// What was matched for a classic member or a timeout is matched again, before any member with a regex hears of it.
    pub fn set_filter(&mut self, filter: Option<TopicFilter>) {
        if filter.is_some() && std::mem::take(&mut self.is_unfiltered) {
            self.topics_version = None;
            for regex in self.regexes.values_mut() {
                regex.topics_version = None;
            }
        }
        self.visible_topics = filter;
    }

    /// Brings `topics` up to date, and returns whether it or the matches of a regex have changed.
    pub fn resolve(&mut self, cluster: &dyn ClusterMetadata) -> bool {
        let filter = self.visible_topics.take();
        let version = Some(cluster.topics_version());
        if std::mem::replace(&mut self.topics_version, version) == version {
            return false;
        }
        let is_visible = |name: &str| filter.as_ref().is_none_or(|filter| filter.0(name));
        let mut has_other_matches = false;
        for regex in self.regexes.values_mut().filter(|regex| regex.topics_version != version) {
            if std::mem::take(&mut regex.is_deferred) {
                self.topics_version = None;
                continue;
            }
            let matches =
                cluster.topic_names().filter(|name| regex.is_match(name) && is_visible(name)).cloned().collect();
            self.is_unfiltered |= filter.is_none();
            has_other_matches |= std::mem::replace(&mut regex.matches, matches) != regex.matches;
            regex.topics_version = version;
        }
        let names = self.names.keys().chain(self.regexes.values().flat_map(|regex| &regex.matches));
        let topics = names.filter_map(|name| Some((name.clone(), cluster.topic_by_name(name)?))).collect();
        std::mem::replace(&mut self.topics, topics) != self.topics || has_other_matches
    }

    /// A name comes twice if the member's regex matches it too.
    pub fn names_of<'a>(&'a self, member: &'a MemberSubscription) -> impl Iterator<Item = &'a Name> {
        let matches = member.regex.iter().flat_map(|regex| &self.regexes[regex].matches);
        member.topic_names.iter().chain(matches)
    }

    pub fn includes(&self, topic: &str) -> bool {
        self.names.contains_key(topic) || self.regexes.values().any(|regex| regex.is_match(topic))
    }
}

impl Regex {
    fn is_match(&self, topic: &str) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.matches(topic))
    }
}
