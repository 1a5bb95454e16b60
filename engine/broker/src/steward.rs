//! The way to the controller. It lives on core 0, and brings every core up to date before a proposal is answered.

use std::{
    cell::Cell,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use logwheel_cluster::{Applied, Command, Controller, Image, Rejection};
use logwheel_protocol::ErrorCode;
use logwheel_runtime::{Queue, sleep, spawn, unblock};

use crate::{partition::Arrival, shard::Shard};

const HOME_CORE: usize = 0;
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// Each block costs a write to the metadata log, and a restart skips what is left of it.
const PRODUCER_ID_BLOCK: u32 = 1_000;

struct Steward {
    /// Locked only by the helper thread that is writing to it.
    controller: Arc<Mutex<Controller>>,
    /// Held from a proposal until its image is in use, so that images arrive in order.
    publishing: async_lock::Mutex<()>,
    producer_ids: async_lock::Mutex<Range<i64>>,
}

thread_local! {
    static STEWARD: Cell<Option<&'static Steward>> = const { Cell::new(None) };
}

/// Returns once all cores have opened their partitions.
pub(crate) async fn start(shard: &'static Shard, controller: Arc<Mutex<Controller>>) {
    assert_eq!(shard.index, HOME_CORE);
    let image = controller.lock().unwrap().image();
    let steward = Steward { controller, publishing: ().into(), producer_ids: (0..0).into() };
    STEWARD.set(Some(Box::leak(Box::new(steward))));
    publish(shard, image, Arrival::Restart).await;
    spawn(retry_offline_partitions(shard));
}

/// A partition that met a full disk, or ran out of descriptors, may open later.
async fn retry_offline_partitions(shard: &'static Shard) {
    loop {
        sleep(RETRY_INTERVAL).await;
        if shard.call_all(Queue::Background, async |shard| shard.has_partitions_to_retry()).await.contains(&true) {
            let _publishing = steward().publishing.lock().await;
            publish(shard, shard.catalog().image.clone(), Arrival::Restart).await;
        }
    }
}

/// Waits for the proposal in hand, and lets no other in.
pub(crate) async fn stop() {
    std::mem::forget(steward().publishing.lock().await);
}

fn steward() -> &'static Steward {
    STEWARD.get().expect("the steward starts before any connection")
}

/// Proposes the plans that are not rejected already, or only tries them out, and returns what became of each.
/// By then, new partitions serve and deleted ones have left the disk.
pub(crate) async fn carry_out(
    shard: &'static Shard,
    plans: Vec<Result<Command, Rejection>>,
    validate_only: bool,
) -> Vec<Result<Command, Rejection>> {
    let commands: Vec<_> = plans.iter().flatten().cloned().collect();
    let outcomes: Vec<_> = if commands.is_empty() {
        Vec::new()
    } else if validate_only {
        let mut image = Image::clone(&shard.catalog().image);
        commands.iter().map(|command| image.apply(command)).collect()
    } else {
        shard.call(HOME_CORE, Queue::Requests, async |shard| propose_at_home(shard, commands).await).await
    };
    let mut outcomes = outcomes.into_iter();
    let mut settle = |command| outcomes.next().expect("each command has an outcome").map(|_| command);
    plans.into_iter().map(|plan| plan.and_then(&mut settle)).collect()
}

async fn propose_at_home(shard: &'static Shard, commands: Vec<Command>) -> Vec<Result<Applied, Rejection>> {
    let _publishing = steward().publishing.lock().await;
    let (controller, count) = (steward().controller.clone(), commands.len());
    let proposed = unblock(move || {
        let mut controller = controller.lock().unwrap();
        controller.propose(&commands).map(|results| (results, controller.image()))
    });
    match proposed.await {
        Ok((results, image)) => {
            if results.contains(&Ok(Applied::Done)) {
                publish(shard, image, Arrival::New).await;
            }
            results
        }
        Err(error) => {
            tracing::error!(%error, "a change of metadata is refused");
            vec![Err(Rejection::new(ErrorCode::KafkaStorageError, "The broker cannot write its metadata log.")); count]
        }
    }
}

/// Requests are routed by the new catalog only once the partitions in it are open.
async fn publish(shard: &'static Shard, image: Arc<Image>, arrival: Arrival) {
    let catalog = Arc::new(shard.catalog().updated(image, &shard.config, shard.cores.count()));
    let for_opening = catalog.clone();
    shard.call_all(Queue::Background, async move |shard| shard.open_partitions(&for_opening, arrival).await).await;
    let adopt = async move |shard: &'static Shard| {
        shard.catalog.replace(catalog);
        shard.follow_groups();
        shard.delete_unlisted_partitions().await;
    };
    shard.call_all(Queue::Background, adopt).await;
}

/// An id that no producer has had, also before a crash.
pub(crate) async fn new_producer_id(shard: &'static Shard) -> Result<i64, ErrorCode> {
    let take = async |shard| {
        let mut ids = steward().producer_ids.lock().await;
        if ids.is_empty()
            && let [Ok(Applied::ProducerIds(block))] =
                &propose_at_home(shard, vec![Command::ReserveProducerIds { count: PRODUCER_ID_BLOCK }]).await[..]
        {
            *ids = block.clone();
        }
        // Clients retry on this.
        ids.next().ok_or(ErrorCode::CoordinatorLoadInProgress)
    };
    shard.call(HOME_CORE, Queue::Requests, take).await
}
