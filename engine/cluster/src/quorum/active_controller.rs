//! Runs the controller on the quorum's leader: it decides the commands that wait, appends the records, and replies.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use uuid::Uuid;

use super::{
    entry::{Decisions, Replayed},
    wire::Committed,
};
use crate::{command::Command, controller::Controller, image::MetadataImage};

/// Further proposals wait to be queued, and leave nothing behind if they time out meanwhile.
const MAX_QUEUED_PROPOSALS: usize = 256;

struct Proposal {
    commands: Vec<Command>,
    reply: oneshot::Sender<Committed>,
}

#[derive(Clone)]
pub(super) struct ActiveController(mpsc::Sender<Proposal>);

pub(super) struct ProposalQueue {
    proposals: mpsc::Receiver<Proposal>,
    new_cluster_id: Uuid,
}

impl ActiveController {
    pub fn new(cluster_id: Option<Uuid>) -> (Self, ProposalQueue) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_PROPOSALS);
        (Self(sender), ProposalQueue { proposals: receiver, new_cluster_id: cluster_id.unwrap_or_else(Uuid::new_v4) })
    }

    /// Returns `None` if it is not known what became of the commands.
    pub async fn propose(&self, commands: Vec<Command>) -> Option<Committed> {
        let (reply, committed) = oneshot::channel();
        self.0.send(Proposal { commands, reply }).await.ok()?;
        committed.await.ok()
    }
}

pub(super) trait AppendDecisions: Send {
    /// Returns once the entry is committed and its image published, or `None` if that is not known to have happened.
    fn append(&mut self, decisions: Decisions) -> impl Future<Output = Option<Replayed>> + Send;
}

impl ProposalQueue {
    /// One entry is in flight at a time, and the proposals that arrive meanwhile share the next.
    pub async fn run(mut self, images: watch::Receiver<Arc<MetadataImage>>, mut log: impl AppendDecisions) {
        let mut proposals = Vec::new();
        while self.proposals.recv_many(&mut proposals, MAX_QUEUED_PROPOSALS).await > 0 {
            commit(std::mem::take(&mut proposals), &images, &mut log, self.new_cluster_id).await;
        }
    }
}

/// An entry is appended even if it has no records, since only its commit proves that the image was current.
async fn commit(
    mut proposals: Vec<Proposal>,
    images: &watch::Receiver<Arc<MetadataImage>>,
    log: &mut impl AppendDecisions,
    new_cluster_id: Uuid,
) {
    loop {
        proposals.retain(|proposal| !proposal.reply.is_closed());
        if proposals.is_empty() {
            return;
        }
        let mut controller = Controller::new(&images.borrow());
        controller.bootstrap(|| new_cluster_id);
        let decide = |proposal: &Proposal| proposal.commands.iter().map(|command| controller.decide(command)).collect();
        let outcomes: Vec<_> = proposals.iter().map(decide).collect();
        let decisions = Decisions { based_on: controller.image().offset, records: controller.into_records().into() };
        match log.append(decisions).await {
            Some(Replayed::At { offset }) => {
                for (proposal, outcomes) in proposals.into_iter().zip(outcomes) {
                    let _ = proposal.reply.send(Committed { offset, outcomes });
                }
                return;
            }
            Some(Replayed::SkippedAsStale) => {}
            None => return,
        }
    }
}
