//! DeleteRecords and AlterReplicaLogDirs. Each may name partitions of any core, and is answered in the order of its queries.

use std::time::{Duration, Instant};

use logwheel_protocol::{ErrorCode, Offset};
use logwheel_runtime::{now, sleep};

use super::{dispatch::Query, manager::ReplicaManager, partition::MAX_CONCURRENT_MAINTENANCE};
use crate::{concurrency::map_concurrently, metadata::Route};

const FOLLOWER_POLL_INTERVAL: Duration = Duration::from_millis(10);

impl ReplicaManager {
    /// Deletes the records before each offset, or before the high watermark, and returns each new log start offset once
    /// the followers in the ISR have it too.
    pub async fn delete_records(
        &'static self,
        queries: impl Iterator<Item = Query<Option<Offset>>>,
        deadline: Instant,
    ) -> Vec<Result<Offset, ErrorCode>> {
        let delete_all = async |owner: &Self, queries: Vec<(Route, Option<Offset>)>| {
            let delete = async |(route, offset)| Ok((route, owner.delete_records_here(route, offset).await?));
            map_concurrently(queries, MAX_CONCURRENT_MAINTENANCE, delete).await
        };
        let await_followers = async move |owner: &Self, route: Route, offset| {
            while !owner.table.online(route.key)?.replica.have_followers_deleted_before(route.leader_epoch, offset)? {
                if now() >= deadline {
                    return Err(ErrorCode::RequestTimedOut);
                }
                sleep(FOLLOWER_POLL_INTERVAL).await;
            }
            Ok(offset)
        };
        let deleted = self.query_owners(queries, delete_all).await;
        self.query_owners_in_turn(deleted.into_iter(), await_followers).await
    }

    async fn delete_records_here(&self, route: Route, offset: Option<Offset>) -> Result<Offset, ErrorCode> {
        let partition = self.table.online(route.key)?;
        let (deleted, effects) =
            partition.maintain(async |replica| replica.delete_records(route.leader_epoch, offset).await).await;
        partition.run(effects);
        deleted
    }

    /// Starts to move each partition to the log directory that has the given index.
    pub async fn move_to_log_dirs(
        &'static self,
        queries: impl Iterator<Item = Query<usize>>,
    ) -> Vec<Result<(), ErrorCode>> {
        self.query_owners_in_turn(queries, async |owner: &'static Self, route: Route, place| {
            owner.reconciler.start_move(route.key, place)
        })
        .await
    }
}
