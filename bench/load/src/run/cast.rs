//! Who takes part in a run, and what they share.

use super::{Actor, feed::Feed, gaps::Gaps};
use crate::{
    Admin, ClientKind, Clients, Clock, Codec, ConsumerConfig, LoadError, Poller, Producer, Replay, Traffic, Workload,
    admin::require_topic,
    consumer::Consumer,
    librdkafka::Librdkafka,
    replay::{Replayer, Script},
    source::ValuePool,
};

/// librdkafka does not tell a record's partition in advance, so one batch may draw on all that it has queued.
const LIBRDKAFKA_POOL_BYTES: usize = 64 << 20;

pub(super) struct Cast<'a> {
    pub workload: &'a Workload,
    pub partition_counts: Vec<usize>,
    pub parts: Vec<Part>,
    /// The addresses of all that were up at the start.
    pub brokers: Vec<String>,
    clock: Clock,
    props: Props<'a>,
}

enum Props<'a> {
    Clients(&'a Clients, ValuePool),
    Replay(Script),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    /// `number` counts over all topics.
    Producer {
        topic: usize,
        number: usize,
    },
    /// `member` counts within its set.
    Consumer {
        topic: usize,
        member: usize,
    },
    Replayer {
        number: usize,
    },
}

impl<'a> Cast<'a> {
    pub fn prepare(admin: &mut Admin, workload: &'a Workload, clock: Clock) -> Result<Self, LoadError> {
        let routes = admin.await_leaders(&workload.topics, Admin::PATIENCE)?;
        let counts = workload.topics.iter().map(|name| Ok(require_topic(&routes, name)?.leaders.len()));
        let partition_counts = counts.collect::<Result<Vec<_>, LoadError>>()?;
        let (parts, props) = match &workload.traffic {
            Traffic::Clients(clients) => {
                (client_parts(clients, &partition_counts), Props::Clients(clients, value_pool(clients, workload.seed)))
            }
            Traffic::Replay(shape) => {
                // A connection keeps to one leader, and none may be left out.
                let connections = shape.connections.max(routes.brokers.len().min(partition_counts[0]));
                let shape = Replay { connections, ..*shape };
                let script = Script::prepare(admin, &workload.topics[0], shape, workload.max_bytes, clock)?;
                ((0..connections).map(|number| Part::Replayer { number }).collect(), Props::Replay(script))
            }
        };
        let brokers = routes.brokers.values().map(ToString::to_string).collect();
        Ok(Self { workload, partition_counts, parts, brokers, clock, props })
    }

    pub fn clients(&self) -> Option<&'a Clients> {
        match self.props {
            Props::Clients(clients, _) => Some(clients),
            Props::Replay(_) => None,
        }
    }

    /// How the cold reader fetches, if there is one.
    pub fn cold_reader(&self) -> Option<&'a ConsumerConfig> {
        self.clients().filter(|clients| clients.has_cold_reader).map(|clients| &clients.consumer)
    }

    pub fn consumers(&self) -> usize {
        self.parts.iter().filter(|part| matches!(part, Part::Consumer { .. })).count()
    }

    /// Connects one client.
    pub fn play(&self, part: Part, admin: &mut Admin, poller: &Poller) -> Result<Box<dyn Actor + '_>, LoadError> {
        let topics = &self.workload.topics;
        Ok(match (part, &self.props) {
            (Part::Producer { topic, number }, Props::Clients(clients, values)) => {
                let seed = self.workload.seed.wrapping_add(1 + number as u64);
                let (endpoint, name) = (admin.endpoint(), &topics[topic]);
                let gaps = self.workload.is_disrupted.then(|| Gaps::new(self.partition_counts[topic]));
                let (config, topic) = (&clients.producer, (topic, topics.len()));
                match &clients.client {
                    ClientKind::Native => {
                        let producer = Producer::connect(endpoint, name, config, poller, self.clock, seed)?;
                        Box::new(Feed::new(producer, clients, values, topic, number, seed, gaps))
                    }
                    ClientKind::Librdkafka(properties) => {
                        let producer = Librdkafka::connect(endpoint, name, config, properties, poller, self.clock)?;
                        Box::new(Feed::new(producer, clients, values, topic, number, seed, gaps))
                    }
                }
            }
            (Part::Consumer { topic, member }, Props::Clients(clients, _)) => {
                let partitions = (member..self.partition_counts[topic]).step_by(clients.consumers_per_set as usize);
                Box::new(Consumer::connect(admin, (topic, &topics[topic]), partitions, clients, poller)?)
            }
            (Part::Replayer { number }, Props::Replay(script)) => {
                Box::new(Replayer::connect(admin, &topics[0], script, number, poller)?)
            }
            _ => unreachable!("parts and props come from the same workload"),
        })
    }
}

fn client_parts(clients: &Clients, partition_counts: &[usize]) -> Vec<Part> {
    let per_topic = clients.producers_per_topic as usize;
    let producers =
        (0..partition_counts.len() * per_topic).map(|number| Part::Producer { topic: number / per_topic, number });
    // As in a group, consumers beyond the number of partitions stay idle.
    let set = partition_counts.iter().enumerate().flat_map(|(topic, partitions)| {
        (0..(clients.consumers_per_set as usize).min(*partitions)).map(move |member| Part::Consumer { topic, member })
    });
    producers.chain((0..clients.consumer_sets).flat_map(|_| set.clone())).collect()
}

fn value_pool(clients: &Clients, seed: u64) -> ValuePool {
    let batch_bytes = match (&clients.client, clients.producer.compression) {
        (ClientKind::Native, _) | (_, Codec::None) => clients.producer.most_bytes_in_batch(),
        (ClientKind::Librdkafka(_), _) => LIBRDKAFKA_POOL_BYTES,
    };
    ValuePool::new(&clients.payload, batch_bytes, clients.is_verified(), seed)
}

impl Clients {
    pub(super) fn is_verified(&self) -> bool {
        self.consumers_per_set > 0 && self.consumer_sets > 0
    }
}
