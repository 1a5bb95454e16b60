//! What transactions ask of partitions, beside their records. Each query may name a partition of any core.

use std::time::Duration;

use bytes::BytesMut;
use futures_channel::oneshot;
use logwheel_protocol::{
    ErrorCode,
    batch::{Batch, EndTxnMarker},
};
use logwheel_replica::{Acks, AppendOrigin, Verification, VerificationGuard, sequencing::AppendFailure};
use logwheel_runtime::now;
use logwheel_storage::ActiveProducer;
use logwheel_transactions::Producer;

use super::{dispatch::Query, manager::ReplicaManager, produce_waiter::ProduceWaiters};
use crate::{clock::now_ms, metadata::Route};

/// A marker that is not committed by then is written again.
const MARKER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Marker {
    pub producer: Producer,
    pub record: EndTxnMarker,
    pub raises_epoch: bool,
}

impl Marker {
    pub fn to_batch(self, now_ms: i64) -> (Batch<BytesMut>, AppendOrigin) {
        let batch = Batch::marker(self.producer.id, self.producer.epoch, self.record, now_ms);
        (batch, AppendOrigin::Marker { raises_epoch: self.raises_epoch })
    }
}

impl ReplicaManager {
    /// Returns a guard for each partition in which the producer has no open transaction.
    pub async fn begin_verifications(
        &'static self,
        routes: impl Iterator<Item = Route>,
        producer: Producer,
        starts_at_zero: bool,
    ) -> Vec<Result<Option<VerificationGuard>, ErrorCode>> {
        let begin = async move |owner: &Self, route: Route, ()| {
            let replica = &owner.table.online(route.key)?.replica;
            replica.begin_verification(route.leader_epoch, (producer.id, producer.epoch), starts_at_zero, now_ms())
        };
        self.query_owners_in_turn(routes.map(|route| Ok((route, ()))), begin).await
    }

    /// Returns once each marker is committed, or has failed.
    pub async fn append_markers(
        &'static self,
        routes: impl Iterator<Item = Result<Route, ErrorCode>>,
        marker: Marker,
    ) -> Vec<Result<(), ErrorCode>> {
        let append = async move |owner: &Self, routes: Vec<(Route, ())>| {
            let (destination, completed) = oneshot::channel();
            let waiters = ProduceWaiters::new(routes.len(), destination);
            let acks = Acks::All { deadline: now() + MARKER_TIMEOUT };
            let now_ms = now_ms();
            let (batch, origin) = marker.to_batch(now_ms);
            for (place, (route, ())) in routes.iter().enumerate() {
                owner.append(*route, batch.clone(), origin, acks, waiters.waiter_for(place, &batch), now_ms);
            }
            drop(waiters);
            let mut results = vec![Err(ErrorCode::NotLeaderOrFollower); routes.len()];
            for (place, result) in completed.await.unwrap_or_default() {
                results[place] = result.map(drop).map_err(|failure| match failure {
                    AppendFailure::Rejected(code) => code,
                    AppendFailure::SequenceGap => unreachable!("a marker has no sequence"),
                });
            }
            results
        };
        self.query_owners(routes.map(|route| Ok((route?, ()))), append).await
    }

    /// Any replica answers, so that an operator can compare them (KIP-664).
    pub async fn active_producers(
        &'static self,
        queries: impl Iterator<Item = Query<()>>,
    ) -> Vec<Result<Vec<ActiveProducer>, ErrorCode>> {
        let describe =
            async |owner: &Self, route: Route, ()| Ok(owner.table.online(route.key)?.replica.active_producers());
        self.query_owners_in_turn(queries, describe).await
    }

    /// The partition must be one of this core's.
    pub fn check_transactional_write(
        &self,
        route: Route,
        producer: Producer,
        verification: Option<Verification>,
    ) -> Result<(), ErrorCode> {
        self.table.online(route.key)?.replica.check_transactional_write((producer.id, producer.epoch), verification)
    }

    /// The partition must be one of this core's.
    pub fn check_marker(
        &self,
        route: Route,
        Marker { producer, record, raises_epoch }: Marker,
    ) -> Result<(), ErrorCode> {
        let replica = &self.table.online(route.key)?.replica;
        replica.check_marker((producer.id, producer.epoch), record.coordinator_epoch, raises_epoch)
    }
}
