//! This broker's dealings with the cluster. The steward lives on one core: it registers, brings each new image to every
//! core, and carries their requests to the controller.

mod membership;
mod proposals;
mod publishing;

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeSet,
    ops::Range,
    sync::Arc,
};

use logwheel_cluster::{BrokerEpoch, Image, NodeId};
use logwheel_runtime::{Signal, spawn};
pub(crate) use proposals::{carry_out, catch_up, new_producer_id};

use crate::shard::Shard;

pub(crate) const HOME_CORE: usize = 0;

pub(crate) struct Steward {
    pub shard: &'static Shard,
    epoch: OnceCell<BrokerEpoch>,
    standing: Cell<Standing>,
    /// Held while an image goes to the cores.
    publishing: async_lock::Mutex<()>,
    /// A core may have something for the controller.
    is_wanted: Cell<bool>,
    changed: Signal,
    /// Those that partitions without a leader were last said to wait for.
    awaited_brokers: Cell<BTreeSet<NodeId>>,
    producer_ids: async_lock::Mutex<Range<i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Serving,
    Stopping,
    /// Another process has registered under this node's id.
    Superseded,
}

thread_local! {
    static STEWARD: OnceCell<&'static Steward> = const { OnceCell::new() };
}

impl Steward {
    pub fn install(shard: &'static Shard) -> &'static Self {
        let steward = Self {
            shard,
            epoch: OnceCell::new(),
            standing: Standing::Serving.into(),
            publishing: ().into(),
            is_wanted: false.into(),
            changed: Signal::default(),
            awaited_brokers: Cell::default(),
            producer_ids: (0..0).into(),
        };
        STEWARD.with(|installed| *installed.get_or_init(|| Box::leak(Box::new(steward))))
    }

    fn current() -> &'static Self {
        STEWARD.with(|installed| *installed.get().expect("this is the steward's core"))
    }

    /// `image` must show the registration. Returns once the partitions are open and the broker is active.
    pub async fn start(&'static self, image: Arc<Image>) {
        let (shard, version) = (self.shard, image.version);
        spawn(self.publish_from(image));
        shard.until_adopted(version).await;
        spawn(self.speak_for_the_cores());
        if !shard.config.cluster.is_lone() {
            spawn(self.send_heartbeats());
        }
        shard.adopted.until(|| shard.catalog().image.is_active(shard.config.node_id)).await;
        shard.until_adopted(shard.catalog().image.version).await;
    }

    pub async fn until_superseded(&self) {
        self.changed.until(|| self.standing.get() == Standing::Superseded).await;
    }

    fn take_standing(&self, standing: Standing) {
        self.standing.set(standing);
        self.changed.notify();
    }

    fn want(&self) {
        self.is_wanted.set(true);
        self.changed.notify();
    }

    /// No image is published after this. Returns the epoch that ends, if there was one.
    pub async fn stop(&self, may_hand_over: bool) -> Option<BrokerEpoch> {
        self.take_standing(Standing::Stopping);
        if may_hand_over && !self.shard.config.cluster.is_lone() {
            self.hand_over().await;
        }
        std::mem::forget(self.publishing.lock().await);
        // Logs that have not been opened have not been recovered and synced.
        self.epoch.get().copied().filter(|_| self.shard.catalog().image.version > 0)
    }
}

/// Has the steward collect what the cores have for the controller now, and not in its next round.
pub(crate) fn nudge(shard: &'static Shard) {
    shard.send(HOME_CORE, |_| Steward::current().want());
}
