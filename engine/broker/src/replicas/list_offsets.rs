//! ListOffsets and OffsetForLeaderEpoch. Each may name partitions of any core, and is answered in the order of its queries.

use logwheel_protocol::{ErrorCode, Offset};
use logwheel_replica::OffsetQuery;
use logwheel_storage::TimestampAndOffset;

use super::{dispatch::Query, manager::ReplicaManager};
use crate::metadata::Route;

impl ReplicaManager {
    /// Each offset that is found comes with its leader epoch.
    pub async fn list_offsets(
        &'static self,
        queries: impl Iterator<Item = Query<OffsetQuery>>,
        is_read_committed: bool,
    ) -> Vec<Result<Option<(TimestampAndOffset, i32)>, ErrorCode>> {
        let list = async move |owner: &Self, route: Route, query| {
            let partition = owner.table.online(route.key)?;
            partition.after_read(partition.replica.list_offset(route.leader_epoch, query, is_read_committed).await)
        };
        self.query_owners_in_turn(queries, list).await
    }

    pub async fn end_offsets_for_epochs(
        &'static self,
        queries: impl Iterator<Item = Query<i32>>,
    ) -> Vec<Result<Option<(i32, Offset)>, ErrorCode>> {
        let find = async |owner: &Self, route: Route, epoch| {
            let partition = owner.table.online(route.key)?;
            partition.replica.end_offset_for_epoch(route.leader_epoch, epoch, || owner.metadata.may_be_stale())
        };
        self.query_owners_in_turn(queries, find).await
    }
}
