//! A core's followers. Those with the same leader share one task and one connection, and fetch as consumers do, so the
//! leader sends to them without copying.

mod fetcher;
mod link;

use std::collections::BTreeMap;

use futures_channel::oneshot;
use logwheel_cluster::{Address, NodeId};
use logwheel_runtime::spawn;

use self::fetcher::Fetcher;
use crate::{catalog::Route, shard::Shard};

/// By leader. A fetcher stops when its receiver is dropped.
pub(crate) type Fetchers = BTreeMap<NodeId, (Errand, oneshot::Receiver<()>)>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Errand {
    address: Address,
    routes: Vec<Route>,
}

impl Shard {
    /// Brings the fetchers in line with the catalog. One whose errand has changed is replaced, since a new follower
    /// must not wait for the end of a long poll.
    pub fn follow_leaders(&'static self) {
        let (catalog, mut errands) = (self.catalog(), BTreeMap::<NodeId, Errand>::new());
        for replica in catalog.replicas_on(self.index) {
            if let Some(leader) = replica.state.leader.filter(|leader| *leader != self.config.node_id)
                && let Some(address) = &catalog.image.brokers[&leader].registration.replication_address
                && self.replica(replica.route.key).is_some()
            {
                let errand =
                    errands.entry(leader).or_insert_with(|| Errand { address: address.clone(), routes: Vec::new() });
                errand.routes.push(replica.route);
            }
        }
        let mut fetchers = self.fetchers.borrow_mut();
        fetchers.retain(|leader, (errand, _)| errands.get(leader) == Some(errand));
        for (leader, errand) in errands {
            fetchers.entry(leader).or_insert_with(|| {
                let (wanted, hold) = oneshot::channel();
                spawn(Fetcher::new(self, leader, &errand).run(wanted));
                (errand, hold)
            });
        }
    }
}
