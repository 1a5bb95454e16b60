//! What a handler knows: of its request, of the request's connection, and of the broker.

use std::{
    cell::{Cell, RefCell},
    net::IpAddr,
    sync::Arc,
};

use logwheel_cluster::{Address, MetadataImage, NodeId};
use logwheel_protocol::{batch::LogValidator, frame::RequestHeader, messages::BrokerId};
use logwheel_replica::sequencing::RejectedBatches;
use logwheel_security::{
    acl::{Operation, ResourceType},
    quota::{Allowances, QuotaKey},
};
use rustc_hash::FxHashSet;
use uuid::Uuid;

use super::fetch_sessions::{FetchSessionCache, LastSession};
use crate::{
    config::{BrokerConfig, ListenerConfig},
    coordinator::{GroupRuntime, MarkerWriter, TransactionRuntime, TransactionVerifier},
    metadata::{AutoCreations, ControllerClient, MetadataView},
    metrics::CoreMetrics,
    replicas::ReplicaManager,
    security::{ClientQuotas, Session},
};

/// One core's way to the rest of the broker.
pub(crate) struct Services {
    pub config: &'static BrokerConfig,
    pub metrics: &'static CoreMetrics,
    pub metadata: &'static MetadataView,
    pub controller: ControllerClient,
    pub auto_creations: AutoCreations,
    pub replicas: &'static ReplicaManager,
    pub groups: &'static GroupRuntime,
    pub transactions: &'static TransactionRuntime,
    pub markers: &'static MarkerWriter,
    pub verifier: TransactionVerifier,
    pub allowances: Arc<Allowances>,
    pub fetch_sessions: Arc<FetchSessionCache>,
    pub validator: RefCell<LogValidator>,
}

/// What lasts from one request of a connection to the next.
pub(crate) struct ClientConnection {
    /// The listener of this name accepted the connection.
    pub(super) listener: &'static str,
    /// While this broker is the only one, the client is told to reach it here.
    advertised: Address,
    pub(super) is_follower: Cell<bool>,
    /// These brokers were active at the client's last Metadata request, or else when it connected.
    pub(super) listed_brokers: Cell<Vec<NodeId>>,
    pub(super) rejected_batches: RefCell<RejectedBatches>,
    pub(super) last_fetch_session: LastSession,
    pub session: Session,
    pub quotas: ClientQuotas,
    /// The ACLs of the image with this offset allow the client these operations on these topics.
    pub(super) allowed: RefCell<(u64, FxHashSet<(Uuid, Operation)>)>,
}

/// What the ACLs must allow a request of an API.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Anyone,
    /// Each resource that the request names needs the operation that is listed for its type.
    Needs(&'static [(ResourceType, Operation)]),
}

pub(crate) struct RequestContext<'a> {
    pub services: &'static Services,
    pub client: &'a ClientConnection,
    pub header: RequestHeader,
    pub rule: Rule,
    /// Few requests need the client id, so it is read from these bytes only when it is asked for.
    pub header_bytes: &'a [u8],
    /// The request is large and memory is short, so the request should not hold it through a long wait.
    pub should_release_memory: bool,
}

impl ClientConnection {
    pub fn new(services: &Services, listener: &'static ListenerConfig, advertised: Address, address: IpAddr) -> Self {
        Self {
            listener: &listener.name,
            advertised,
            is_follower: false.into(),
            listed_brokers: services.metadata.cache().active_nodes().into(),
            rejected_batches: RefCell::default(),
            last_fetch_session: LastSession::default(),
            session: Session::new(listener.security.sasl.as_ref(), address),
            quotas: ClientQuotas::default(),
            allowed: RefCell::default(),
        }
    }

    /// Whether the last fetch on this connection came from another broker.
    pub fn is_follower(&self) -> bool {
        self.is_follower.get()
    }
}

impl RequestContext<'_> {
    pub(super) fn client_id(&self) -> &[u8] {
        RequestHeader::client_id(self.header_bytes)
    }

    /// What is found lasts for later requests, so the user must be known first.
    pub fn look_up_quotas(&self) {
        let Self { services, client, .. } = self;
        if !client.session.is_logged_in() {
            return;
        }
        let principal = client.session.principal();
        services.metadata.with_cache(|cache| {
            client.quotas.look_up(&cache.image, &services.allowances, principal.user(), || self.client_id());
        });
    }

    /// Counts the request against its client's quotas, and returns its response's `throttle_time_ms`.
    pub(super) fn throttle(&self, bytes: Option<(QuotaKey, usize)>) -> i32 {
        let pause = self.client.quotas.throttle(bytes);
        if pause.is_zero() {
            return 0;
        }
        self.services.metrics.throttled.update(|sum| sum + pause);
        pause.as_micros().div_ceil(1_000) as i32
    }

    /// Returns `None` for a broker that is fenced, or that lacks this client's listener.
    pub(super) fn address_of<'a>(&'a self, image: &'a MetadataImage, node: NodeId) -> Option<&'a Address> {
        // A client that is told of no broker at all forgets those that it knew.
        let is_last_resort = || node == self.services.config.node_id && image.active_brokers().next().is_none();
        let broker = image.brokers.get(&node).filter(|broker| !broker.is_fenced || is_last_resort())?;
        if image.brokers.len() == 1 {
            Some(&self.client.advertised)
        } else {
            broker.registration.listeners.get(self.client.listener)
        }
    }

    /// Returns the brokers that this client is told of.
    pub(super) fn brokers<'a>(&'a self, image: &'a MetadataImage) -> impl Iterator<Item = (BrokerId, &'a Address)> {
        image.brokers.keys().filter_map(|node| Some((BrokerId(*node), self.address_of(image, *node)?)))
    }

    /// Clients send admin requests to the broker that they take for the controller. Any broker takes them.
    pub(super) fn controller_id(&self, image: &MetadataImage) -> BrokerId {
        let own = BrokerId(self.services.config.node_id);
        self.brokers(image).map(|(node, _)| node).min_by_key(|node| *node != own).unwrap_or(BrokerId(-1))
    }
}
