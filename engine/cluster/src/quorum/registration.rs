//! What the quorum's leader checks before it lets a node register.

use std::sync::Arc;

use logwheel_protocol::ErrorCode;

use super::{
    identification::{Silence, check_registration, ended_processes, is_held_by_another},
    node::Node,
    wire::{Committed, Reply},
};
use crate::{
    command::{Command, Rejection},
    image::{ControllerRegistration, NodeId, Registration},
};

impl Node {
    pub(super) async fn register_broker(&self, node: NodeId, registration: &Arc<Registration>) -> Option<Reply> {
        if !self.is_current_leader() {
            return Some(Reply::Declined);
        }
        let image = self.image();
        let previous = image.brokers.get(&node);
        let mut commands = Vec::new();
        if previous.is_none_or(|previous| previous.registration.incarnation_id != registration.incarnation_id) {
            if image.controllers.contains_key(&node)
                && is_held_by_another(&self.network, node, registration.incarnation_id).await
            {
                return Some(self.refuse_duplicate(node));
            }
            if let Err(rejection) = check_registration(&self.network, node, registration, previous).await {
                return Some(self.refuse(rejection));
            }
            // A broker that is back before it was missed has most likely gone down with the whole quorum. Those that went
            // down with it are fenced in the same step, so that all stay eligible and no election waits for a session.
            if let Some(previous) = previous
                && !previous.is_fenced
            {
                let mut others = self.sessions.lock().unwrap().unconfirmed(&image);
                others.retain(|(other, _)| *other != node);
                let mut ended = ended_processes(&self.network, &image, others, Silence::MeansEnded).await;
                ended.push((node, previous.epoch));
                commands.push(Command::FenceBrokers(ended));
            }
        }
        commands.push(Command::RegisterBroker { node, registration: registration.clone() });

        let _registering = self.registration_lock.lock().await;
        if self.image().brokers.get(&node) != previous {
            return Some(Reply::Declined);
        }
        let mut committed = self.controller.propose(commands).await?;
        Some(Reply::Committed(Committed { offset: committed.offset, outcomes: vec![committed.outcomes.pop()?] }))
    }

    pub(super) async fn register_controller(
        &self,
        node: NodeId,
        registration: &ControllerRegistration,
    ) -> Option<Reply> {
        if is_held_by_another(&self.network, node, registration.incarnation_id).await {
            return Some(self.refuse_duplicate(node));
        }
        let command = Command::RegisterController { node, registration: registration.clone() };
        self.controller.propose(vec![command]).await.map(Reply::Committed)
    }

    fn refuse_duplicate(&self, node: NodeId) -> Reply {
        self.refuse(Rejection::new(
            ErrorCode::DuplicateBrokerRegistration,
            format!("Another node is running with node.id {node}."),
        ))
    }

    fn refuse(&self, rejection: Rejection) -> Reply {
        Reply::Committed(Committed { offset: self.image().offset, outcomes: vec![Err(rejection)] })
    }
}
