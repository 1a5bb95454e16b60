//! The broker's own settings.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use logwheel_cluster::{Address, Configs, ELECTION_KEYS, MetadataImage, NodeId, QuorumConfig};
use logwheel_runtime::SocketOptions;
use logwheel_security::{ListenerSecurity, tls::Stores};
use logwheel_storage::encode_id;
use uuid::Uuid;

use super::{
    ConfigError, ListenerConfig,
    cluster::ClusterConfig,
    cluster_id::ClusterId,
    groups::GroupsConfig,
    internal_topic::InternalTopicConfig,
    keys::broker_default,
    kind::{Checked, items},
    listener_security::{Listeners, Protocols},
    listeners::{metrics_address, parse_listeners, replication_listener},
    security::{ListenerKeys, SecurityConfig, is_store_key, stores},
    transactions::TransactionsConfig,
    validation::{check_settings, resolve_aliases},
};

const MIN_COMPACTION_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IoMode {
    Ring,
    /// Small appends use `pwritev`, and cached ranges use `sendfile`.
    Hybrid,
}

/// This has no `Debug`, since the settings hold passwords.
pub struct BrokerConfig {
    pub(crate) node_id: NodeId,
    pub(crate) listeners: Vec<ListenerConfig>,
    /// Followers use the listener at this place in `listeners`.
    pub(crate) replication_listener: usize,
    pub(crate) controller_listener: Option<ListenerConfig>,
    controller_listener_name: String,
    pub(crate) controller_security: Arc<ListenerSecurity>,
    pub(crate) security: SecurityConfig,
    pub(crate) cluster: ClusterConfig,
    pub(crate) socket: SocketOptions,
    /// The list is never empty.
    pub(crate) data_directories: Vec<PathBuf>,
    pub(crate) metadata_directory: Option<PathBuf>,
    pub(crate) max_fetch_sessions: usize,
    pub(crate) io_mode: IoMode,
    pub(crate) auto_create_topics: bool,
    pub(crate) delete_topics: bool,
    pub(crate) default_partitions: i32,
    default_replication_factor: i16,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_decompressed_bytes: usize,
    pub(crate) max_fetch_bytes: usize,
    pub(crate) max_queued_bytes: usize,
    pub(crate) max_idle: Duration,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) retention_interval: Duration,
    pub(crate) scrub_interval: Duration,
    pub(crate) scrub_bytes_per_second: u64,
    pub(crate) compaction_interval: Duration,
    pub(crate) producer_expiry_interval: Duration,
    pub(crate) producer_expiry_ms: i64,
    pub(crate) max_connections: usize,
    pub(crate) max_connections_per_address: usize,
    pub(crate) max_connection_creation_rate: Option<f64>,
    pub(crate) metrics_address: Option<Address>,
    pub(crate) max_lag_series: usize,
    cluster_id: Option<ClusterId>,
    pub(crate) groups: GroupsConfig,
    pub(crate) transactions: TransactionsConfig,
    /// These values were set, and have been checked. Aliases are under their real keys.
    explicit: BTreeMap<String, String>,
    /// These are the settings as they were given, with the aliases and the keys that have no effect.
    pub(super) given: BTreeMap<String, String>,
}

impl BrokerConfig {
    /// Later pairs win over earlier ones. Also returns a warning for each setting that does not do what it says.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<(Self, Vec<String>), ConfigError> {
        let mut warnings = Vec::new();
        let given: BTreeMap<_, _> = pairs.into_iter().collect();
        let explicit = check_settings(resolve_aliases(given.clone())?, &mut warnings)?;
        let get = |name: &str| Checked(explicit.get(name).map_or_else(|| broker_default(name), String::as_str));
        let node_id = get("node.id").number() as NodeId;
        let (mut listeners, controller_listener) = parse_listeners(|name| get(name).0, &mut warnings)?;
        let cluster =
            ClusterConfig::new(node_id, controller_listener.as_ref().map(|listener| listener.bind.port), get)?;
        if !cluster.is_broker {
            listeners.clear();
        }
        let first_name =
            || items(get("controller.listener.names").0).next().unwrap_or("CONTROLLER").to_ascii_uppercase();
        let controller_listener_name =
            controller_listener.as_ref().map_or_else(first_name, |listener| listener.name.clone());
        let protocols = Protocols::parse(get("listener.security.protocol.map").0)?;
        let between_brokers =
            cluster.is_broker.then(|| replication_listener(&listeners, protocols.between_brokers(get, &listeners)?));
        let between_brokers = between_brokers.transpose()?;
        let to_secure = Listeners {
            for_clients: &mut listeners,
            between_brokers: if cluster.is_single_node() { None } else { between_brokers },
            controller: (!cluster.is_single_node()).then_some(&controller_listener_name),
        };
        let controller_security = protocols.secure(to_secure, &explicit, get)?;
        if cluster.is_single_node() && get("process.roles").lists("broker") && !get("process.roles").lists("controller")
        {
            warnings.push("controller.quorum.voters is not set, so this broker is a cluster of its own".to_owned());
        }
        if let Some((voter, bound)) =
            cluster.voters.get(&node_id).zip(controller_listener.as_ref().map(|listener| &listener.bind))
            && ![0, voter.port].contains(&bound.port)
        {
            warnings
                .push(format!("the controller listener has port {}, and the other nodes will try {voter}", bound.port));
        }
        let data_directories: Vec<_> = items(get("log.dirs").0).map(PathBuf::from).collect();
        if data_directories.is_empty() {
            return Err(ConfigError::new("log.dirs", "names no directory"));
        }
        let has_own_factor = explicit.contains_key("default.replication.factor");
        if has_own_factor && get("default.replication.factor").number() > 1 && cluster.is_single_node() {
            warnings.push(
                "default.replication.factor is above 1, so this single node cannot create topics by default".to_owned(),
            );
        }
        let milliseconds = |name| get(name).size().map_or(Duration::MAX, |ms| Duration::from_millis(ms as u64));
        let config = Self {
            node_id,
            listeners,
            replication_listener: between_brokers.unwrap_or(0),
            controller_listener,
            controller_listener_name,
            controller_security,
            security: SecurityConfig::new(get)?,
            cluster,
            socket: SocketOptions {
                send_buffer_bytes: get("socket.send.buffer.bytes").size(),
                receive_buffer_bytes: get("socket.receive.buffer.bytes").size(),
                congestion: Some(get("socket.tcp.congestion").0.to_owned()).filter(|name| !name.is_empty()),
                backlog: get("socket.listen.backlog.size").number() as i32,
            },
            data_directories,
            metadata_directory: Some(get("metadata.log.dir").0).filter(|path| !path.is_empty()).map(PathBuf::from),
            max_fetch_sessions: get("max.incremental.fetch.session.cache.slots").number() as usize,
            io_mode: if get("io.mode").0 == "hybrid" { IoMode::Hybrid } else { IoMode::Ring },
            auto_create_topics: get("auto.create.topics.enable").is_true(),
            delete_topics: get("delete.topic.enable").is_true(),
            default_partitions: get("num.partitions").number() as i32,
            default_replication_factor: get("default.replication.factor").number() as i16,
            max_request_bytes: get("socket.request.max.bytes").number() as usize,
            max_decompressed_bytes: get("batch.max.decompressed.bytes").number() as usize,
            max_fetch_bytes: get("fetch.max.bytes").number() as usize,
            max_queued_bytes: get("queued.max.request.bytes").size().filter(|bytes| *bytes > 0).unwrap_or(usize::MAX),
            max_idle: milliseconds("connections.max.idle.ms"),
            checkpoint_interval: milliseconds("log.flush.offset.checkpoint.interval.ms"),
            scrub_interval: milliseconds("log.scrub.interval.ms"),
            scrub_bytes_per_second: get("log.scrub.bytes.per.second").number() as u64,
            retention_interval: milliseconds("log.retention.check.interval.ms"),
            producer_expiry_ms: get("producer.id.expiration.ms").number(),
            compaction_interval: milliseconds("log.cleaner.backoff.ms").max(MIN_COMPACTION_INTERVAL),
            producer_expiry_interval: milliseconds("producer.id.expiration.check.interval.ms"),
            max_connections: get("max.connections").number() as usize,
            max_connections_per_address: get("max.connections.per.ip").number() as usize,
            max_connection_creation_rate: explicit
                .get("max.connection.creation.rate")
                .map(|rate| Checked(rate).number() as f64),
            metrics_address: metrics_address(get("metrics.listen").0)?,
            max_lag_series: get("metrics.max.lag.series").number() as usize,
            cluster_id: ClusterId::parse(get("cluster.id").0)?,
            groups: GroupsConfig::new(get)?,
            transactions: TransactionsConfig::new(get),
            explicit,
            given,
        };
        Ok((config, warnings))
    }

    /// A factor that nobody has set shrinks to the cluster, though not to the part of it that happens to have started.
    pub(crate) fn default_replication_factor(&self, image: &MetadataImage) -> i16 {
        match self.explicit("default.replication.factor") {
            Some(_) => self.default_replication_factor,
            None => self.at_most_the_brokers(self.default_replication_factor, image),
        }
    }

    /// Kafka insists on the factor. Here one that nobody has set, or a single node's, shrinks to the cluster.
    pub(crate) fn internal_replication_factor(&self, topic: &InternalTopicConfig, image: &MetadataImage) -> i16 {
        let factor = topic.replication_factor;
        match self.explicit(&topic.replication_factor_key) {
            Some(_) if !self.cluster.is_single_node() => factor,
            _ => self.at_most_the_brokers(factor, image),
        }
    }

    pub(crate) fn internal_topics(&self) -> [&InternalTopicConfig; 2] {
        [&self.groups.topic, &self.transactions.topic]
    }

    fn at_most_the_brokers(&self, factor: i16, image: &MetadataImage) -> i16 {
        self.expected_broker_count(image).clamp(1, factor as usize) as i16
    }

    pub(crate) fn expected_broker_count(&self, image: &MetadataImage) -> usize {
        image.expected_broker_count(self.cluster.voters.keys().copied())
    }

    pub(crate) fn for_quorum(&self, incarnation_id: Uuid, own_address: Option<Address>) -> QuorumConfig {
        QuorumConfig {
            node: self.node_id,
            incarnation_id,
            cluster_id: self.cluster_id.as_ref().map(|given| given.id),
            voters: self.cluster.voters.clone(),
            bootstrap_servers: self.cluster.bootstrap_servers.clone(),
            own_address,
            has_fixed_port: self.has_fixed_quorum_port(),
            session_timeout: self.cluster.session_timeout,
            rebalance_interval: self.cluster.rebalance_interval,
            security: self.controller_security.clone(),
            authorizer: self.security.authorizer.clone(),
        }
    }

    /// Clients are shown `cluster.id` as it was written.
    pub(crate) fn cluster_id_text(&self, image: &MetadataImage) -> String {
        let given = self.cluster_id.as_ref().filter(|given| given.id == image.cluster_id);
        given.map_or_else(|| encode_id(image.cluster_id), |given| given.text.clone())
    }

    pub(crate) fn has_fixed_quorum_port(&self) -> bool {
        self.cluster.voters.contains_key(&self.node_id)
            || self.controller_listener.as_ref().is_some_and(|listener| listener.bind.port != 0)
    }

    pub(crate) fn security_between_brokers(&self) -> &ListenerSecurity {
        &self.listeners[self.replication_listener].security
    }

    /// Returns each listener that has TLS or SASL, by its name.
    pub(crate) fn secured_listeners(&self) -> impl Iterator<Item = (&str, &ListenerSecurity)> {
        let for_clients = self.listeners.iter().map(|listener| (&*listener.name, &*listener.security));
        let all = for_clients.chain([(&*self.controller_listener_name, &*self.controller_security)]);
        all.filter(|(_, security)| !security.is_plaintext())
    }

    /// This node's dynamic configs win over its file.
    pub(crate) fn stores_of(&self, listener: &str, dynamic: &Configs) -> Result<Stores, ConfigError> {
        let mut settings = self.explicit.clone();
        settings.extend(dynamic.clone().into_iter().filter(|(name, _)| is_store_key(name)));
        stores(ListenerKeys { listener, settings: &settings, mechanism: None })
    }

    pub(crate) fn election_configs(&self) -> Configs {
        ELECTION_KEYS.iter().filter_map(|key| Some((key.to_string(), self.explicit(key)?.to_owned()))).collect()
    }

    pub(crate) fn explicit(&self, name: &str) -> Option<&str> {
        self.explicit.get(name).map(String::as_str)
    }
}
