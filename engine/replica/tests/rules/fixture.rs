//! Node 1's replica of a partition that is also on nodes 2 and 3, called without an executor.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Waker},
    time::{Duration, Instant},
};

use bytes::Bytes;
use logwheel_cluster::{Command, MetadataImage, MetadataRecord, NodeId, PartitionId, PartitionState};
use logwheel_faulty_disk::{FaultyDisk, run_until_crash};
use logwheel_protocol::{
    Codec, Offset,
    batch::{Batch, BatchBuilder, ProducerSequence},
};
use logwheel_replica::{
    Acks, AppendOrigin, Divergence, Effects, Fetcher, FlushPolicy, FollowerFetch, LeaderResponse, LocalBroker, Replica,
    ReplicaConfig, ReplicaMetadata, sequencing::AppendFailure,
};
use logwheel_storage::{JournalConfig, LogConfig, LogFiles, LogManager};
use uuid::Uuid;

pub const MAX_FOLLOWER_LAG: Duration = Duration::from_secs(30);
pub const EMPTY_RESPONSE: LeaderResponse = LeaderResponse {
    high_watermark: 0,
    log_start_offset: 0,
    offset_on_all_replicas: 0,
    divergence: None,
    records: Bytes::new(),
};
const BROKER_EPOCH: i64 = 1;
const CONFIG: ReplicaConfig = ReplicaConfig { log: LogConfig::KAFKA_DEFAULTS, flush: FlushPolicy::NEVER };

pub struct TestReplica {
    pub replica: Replica<FaultyDisk, ()>,
    pub disk: FaultyDisk,
    pub now: Instant,
    state: PartitionState,
    image: MetadataImage,
}

fn metadata_of(state: &PartitionState) -> ReplicaMetadata {
    ReplicaMetadata { state: Arc::new(state.clone()), min_isr: 1 }
}

fn elect(replica: &Replica<FaultyDisk, ()>, state: &mut PartitionState, leader: NodeId) {
    state.leader = Some(leader);
    state.leader_epoch += 1;
    state.partition_epoch += 1;
    let _ = replica.apply_metadata(metadata_of(state), CONFIG, 0);
}

impl TestReplica {
    /// Returns the partition's first leader.
    pub fn leading(isr: &[NodeId]) -> Self {
        let state = PartitionState { leader: Some(1), isr: isr.to_vec(), ..PartitionState::on(vec![1, 2, 3]) };
        let mut image = MetadataImage::default();
        for &node in &state.replicas {
            image.replay(&MetadataRecord::RegisterBroker { node, epoch: BROKER_EPOCH, registration: Arc::default() });
            image.replay(&MetadataRecord::BrokerFencing { node, is_fenced: false });
        }
        let id = PartitionId { topic: "t".into(), topic_id: Uuid::from_u128(1), index: 0 };
        let broker = LocalBroker { node: 1, epoch: BROKER_EPOCH, max_follower_lag: MAX_FOLLOWER_LAG };
        let disk = FaultyDisk::default();
        // No task prepares the journal's files, so every append writes its own segment.
        let logs =
            LogManager::new(LogFiles::new(disk.clone(), 10), "/data/journal".into(), 0, JournalConfig::for_cores(1));
        let replica = run_until_crash(
            &disk,
            Replica::open(&logs, "/data/t-0".into(), id, broker, metadata_of(&state), CONFIG, 0),
        )
        .unwrap()
        .unwrap();
        let _ = replica.apply_metadata(metadata_of(&state), CONFIG, 0);
        Self { replica, disk, now: Instant::now(), state, image }
    }

    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        run_until_crash(&self.disk, future).unwrap()
    }

    pub fn elect(&mut self, leader: NodeId) {
        elect(&self.replica, &mut self.state, leader);
    }

    /// As a follower, the replica hears of an election while it appends its leader's response.
    pub fn elect_during_append(&mut self, response: &LeaderResponse, leader: NodeId) {
        let leader_epoch = self.state.leader_epoch;
        let position = self.replica.fetch_position(leader_epoch).unwrap();
        let mut append = pin!(self.replica.process_leader_response(leader_epoch, position, response, 0));
        self.disk.0.borrow_mut().is_stalled = true;
        assert!(append.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        elect(&self.replica, &mut self.state, leader);
        self.disk.0.borrow_mut().is_stalled = false;
        assert!(self.run(append).0);
    }

    pub fn queue(&self, base_sequence: i32) -> Effects<()> {
        let mut builder = BatchBuilder::new(Vec::new(), 0);
        builder.push(&builder.next_record(0, None, Some(b"value")));
        let mut batch = builder.finish(Codec::None);
        batch.set_producer(Some(ProducerSequence { id: 7, epoch: 0, base_sequence }));
        batch.update_crc();
        let batch = Batch::new(batch.bytes().into()).unwrap();
        self.replica.produce(self.state.leader_epoch, batch, AppendOrigin::Client(None), Acks::Leader, (), 0)
    }

    /// Sends one record of an idempotent producer, and returns its offset once the leader has it.
    pub fn produce(&self, base_sequence: i32) -> Result<Offset, AppendFailure> {
        let mut effects = self.queue(base_sequence);
        if effects.append {
            effects = self.run(self.replica.append_queued(0, || false));
        }
        let [((), reply)] = effects.replies.into_vec().try_into().unwrap();
        reply.map(|acknowledgement| acknowledgement.base_offset)
    }

    pub fn fetch_as(&self, node: NodeId, offset: Offset) {
        let last_fetched_epoch = self.replica.leader_epoch_at(offset - 1);
        let fetch = FollowerFetch { node, broker_epoch: BROKER_EPOCH, last_fetched_epoch, log_start_offset: 0 };
        let (plan, _) = self.replica.plan_fetch(
            self.state.leader_epoch,
            offset,
            Fetcher::Follower(fetch),
            &self.image,
            self.now,
            || false,
        );
        assert_eq!(plan.unwrap().divergence, None);
    }

    /// As a follower, the replica learns that the first leader epoch ended at this offset.
    pub fn truncate_to(&self, end_offset: Offset) {
        let divergence = Some(Divergence::Epoch { epoch: 0, end_offset });
        let _ = self.receive(&LeaderResponse { divergence, ..EMPTY_RESPONSE });
        assert_eq!(self.replica.log_end_offset(), end_offset);
    }

    /// As a follower, the replica takes in its leader's response.
    pub fn receive(&self, response: &LeaderResponse) -> Effects<()> {
        let leader_epoch = self.state.leader_epoch;
        let position = self.replica.fetch_position(leader_epoch).unwrap();
        let (is_processed, effects) =
            self.run(self.replica.process_leader_response(leader_epoch, position, response, 0));
        assert!(is_processed);
        effects
    }

    /// Returns the nodes that the leader proposes to add to the ISR, and those that it proposes to remove.
    pub fn proposed_isr_change(&self) -> Option<(Vec<NodeId>, Vec<NodeId>)> {
        let Command::AlterPartition { change, .. } = self.replica.controller_command()? else { panic!() };
        Some((change.adding.iter().map(|(node, _)| *node).collect(), change.removing))
    }
}
