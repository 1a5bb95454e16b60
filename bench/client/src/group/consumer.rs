//! The consumer group protocol of KIP-848, in which each heartbeat may bring a new assignment.

use std::{collections::BTreeMap, time::Duration};

use logwheel_protocol::{
    ErrorCode, StrBytes,
    messages::{
        ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
        consumer_group_heartbeat_request::TopicPartitions, consumer_group_heartbeat_response::Assignment,
    },
};
use uuid::Uuid;

use super::{
    coordinator::{Coordinator, Heartbeat, Protocol},
    partitions::{Partitions, by_topic},
};
use crate::{
    admin::TopicPartition,
    error::{ClientError, Result, check_code},
    requests::{milliseconds, text},
};

const JOINING_EPOCH: i32 = 0;
const LEAVING_EPOCH: i32 = -1;
/// A static member that leaves with this epoch keeps its partitions until its session ends.
const STATIC_LEAVING_EPOCH: i32 = -2;

pub(super) struct ConsumerProtocol {
    member_id: StrBytes,
    member_epoch: i32,
    heartbeat_interval: Duration,
    /// Set when the topics have changed, and while a heartbeat is unanswered. A response that is lost may have held an
    /// assignment, which the coordinator repeats only to a heartbeat that has every field.
    must_send_all: bool,
    topic_ids: BTreeMap<String, Uuid>,
    /// An assignment waits here until the names of its topics are known, since the coordinator sends it only once.
    unresolved: Option<Assignment>,
}

impl ConsumerProtocol {
    /// The member chooses its own id (KIP-1082).
    pub fn new() -> Self {
        Self {
            member_id: text(&Uuid::new_v4().simple().to_string()),
            member_epoch: JOINING_EPOCH,
            heartbeat_interval: Duration::ZERO,
            must_send_all: false,
            topic_ids: BTreeMap::new(),
            unresolved: None,
        }
    }

    fn send(
        &mut self,
        Coordinator { admin, subscription }: &mut Coordinator,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse> {
        let group = &subscription.group;
        let mut request = request
            .with_group_id(text(group))
            .with_member_id(self.member_id.clone())
            .with_instance_id(subscription.wire_instance_id());
        admin.call_coordinator(group, |broker| {
            if broker.writer.version::<ConsumerGroupHeartbeatRequest>().is_err() {
                let problem = "the broker lacks the consumer group protocol of KIP-848; use the classic one";
                return Err(ClientError::Unsupported(problem.to_owned()));
            }
            let must_send_all = std::mem::replace(&mut self.must_send_all, true);
            if request.member_epoch == JOINING_EPOCH || must_send_all && request.member_epoch > JOINING_EPOCH {
                request.rebalance_timeout_ms = milliseconds(subscription.config.max_poll_interval);
                request.subscribed_topic_names = Some(subscription.topics.iter().map(|topic| text(topic)).collect());
                request.server_assignor = subscription.remote_assignor.as_deref().map(text);
            }
            let response = broker.call(&request)?;
            let message = response.error_message.as_deref();
            check_code(response.error_code, message, format_args!("take a heartbeat of group '{group}'"))?;
            self.must_send_all = false;
            Ok(response)
        })
    }

    /// Returns the assignment that is waiting, if the names of all its topics are known.
    fn resolve(&mut self) -> Option<Partitions> {
        let mut partitions = Partitions::new();
        for topic in &self.unresolved.as_ref()?.topic_partitions {
            let (name, _) = self.topic_ids.iter().find(|(_, id)| **id == topic.topic_id)?;
            partitions.extend(topic.partitions.iter().map(|index| TopicPartition::new(name, *index)));
        }
        self.unresolved = None;
        Some(partitions)
    }
}

impl Protocol for ConsumerProtocol {
    fn heartbeat(&mut self, coordinator: &mut Coordinator, owned: &Partitions) -> Result<Heartbeat> {
        let owned = by_topic(owned).map(|(topic, indexes)| {
            TopicPartitions::default().with_topic_id(self.topic_ids[topic]).with_partitions(indexes)
        });
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_member_epoch(self.member_epoch)
            .with_topic_partitions(Some(owned.collect()));
        let response = match self.send(coordinator, request) {
            Err(ClientError::Refused { code: ErrorCode::FencedMemberEpoch | ErrorCode::UnknownMemberId, .. }) => {
                self.member_epoch = JOINING_EPOCH;
                self.unresolved = None;
                return Ok(Heartbeat::Fenced);
            }
            response => response?,
        };
        self.member_epoch = response.member_epoch;
        self.heartbeat_interval = Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64);
        self.unresolved = response.assignment.or(self.unresolved.take());
        let mut assigned = self.resolve();
        if self.unresolved.is_some() {
            let routes = coordinator.admin.topic_routes(&coordinator.subscription.topics)?;
            let known = routes.topics.iter().filter(|topic| !topic.id.is_nil());
            self.topic_ids.extend(known.map(|topic| (topic.name.to_string(), topic.id)));
            assigned = self.resolve();
        }
        Ok(assigned.map_or(Heartbeat::Unchanged, Heartbeat::Assignment))
    }

    fn on_new_topics(&mut self) {
        self.must_send_all = true;
    }

    fn heartbeat_interval(&self) -> Duration {
        self.heartbeat_interval
    }

    fn identity(&self) -> (StrBytes, i32) {
        (self.member_id.clone(), self.member_epoch)
    }

    fn leave(&mut self, coordinator: &mut Coordinator) -> Result<()> {
        self.member_epoch = JOINING_EPOCH;
        self.unresolved = None;
        let epoch = if coordinator.subscription.instance_id.is_some() { STATIC_LEAVING_EPOCH } else { LEAVING_EPOCH };
        self.send(coordinator, ConsumerGroupHeartbeatRequest::default().with_member_epoch(epoch)).map(drop)
    }
}
