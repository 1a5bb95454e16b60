//! Leader election, with the eligible leader replicas of KIP-966. A replica that holds every committed record is elected
//! if one is alive, and while one may yet return, no other replica is.

use super::election_context::ElectionContext;
use crate::image::{LogEnd, LogReport, NodeId, PartitionState};

impl PartitionState {
    /// The controller calls this after every change: fenced brokers leave the ISR, and a partition without a leader gets one if it can.
    pub(super) fn maybe_elect_leader(&mut self, context: ElectionContext<'_>) {
        self.record_write_caching(context);
        self.shrink_isr(|node| !context.is_active(node));
        self.remove_degraded_from_isr(context);
        self.leader.take_if(|leader| !self.isr.contains(leader));
        if self.leader.is_none() {
            if let Some(leader) = self.complete_replica(context).or_else(|| self.longest_surviving_log(context)) {
                self.set_leader(leader);
            } else if self.first_usable(context, |_| true).is_some_and(|node| context.allows_unclean_election(node)) {
                self.elect_uncleanly(context);
            }
        }
        self.maybe_complete_reassignment();
        if !self.has_damaged_replica() {
            self.log_reports.retain(|_, report| *report != LogReport::Whole);
        }
        if self.leader.is_some() {
            // A damaged log is now replaced by a copy of the leader's, which proves nothing until it has caught up.
            self.last_known_elr.retain(|node| self.log_reports.get(node) != Some(&LogReport::Damaged));
        }
        // An ISR that reaches the minimum commits records, which the replicas outside it then lack.
        if self.leader.is_some_and(|leader| self.isr.len() >= context.min_isr(self, leader)) {
            self.elr.clear();
            self.last_known_elr.clear();
        }
    }

    /// Turning `write.caching` off syncs nothing at a known time, so only a registration takes a replica off the list.
    fn record_write_caching(&mut self, context: ElectionContext<'_>) {
        let has_cached = |node: &NodeId| self.write_caching.contains(node) || context.caches_writes(*node);
        self.write_caching = self.replicas.iter().copied().filter(has_cached).collect();
    }

    /// A degraded replica holds every committed record, so it stays if no healthy one does.
    fn remove_degraded_from_isr(&mut self, context: ElectionContext<'_>) {
        let degraded: Vec<_> = self.isr.iter().copied().filter(|node| self.has_fault_on(*node)).collect();
        let is_healthy = |node: &NodeId| context.is_active(*node) && !self.has_fault_on(*node);
        if self.isr.iter().chain(&self.elr).any(is_healthy) {
            self.shrink_isr(|node| degraded.contains(&node));
        }
    }

    /// The replicas that leave become eligible, until [`Self::maybe_elect_leader`] finds that the ISR is still large enough.
    pub(super) fn shrink_isr(&mut self, is_leaving: impl Fn(NodeId) -> bool) {
        self.elr.extend(self.isr.extract_if(.., |node| is_leaving(*node)));
    }

    /// The ISR keeps the order of the replicas.
    pub(super) fn expand_isr(&mut self, node: NodeId) {
        self.isr =
            self.replicas.iter().copied().filter(|replica| *replica == node || self.isr.contains(replica)).collect();
        self.elr.retain(|replica| *replica != node);
        self.last_known_elr.retain(|replica| *replica != node);
        self.passed_over.retain(|replica| *replica != node);
        self.former_replicas.retain(|replica| *replica != node);
        self.log_reports.retain(|reporter, report| *reporter != node || report.is_degraded());
    }

    /// A replica that may have lost records is no longer known to be complete.
    pub(super) fn handle_unclean_shutdown(&mut self, node: NodeId) {
        self.shrink_isr(|replica| replica == node);
        self.last_known_elr.extend(self.elr.extract_if(.., |replica| *replica == node));
    }

    pub(super) fn set_leader(&mut self, leader: NodeId) {
        self.expand_isr(leader);
        self.leader = Some(leader);
        self.leader_epoch += 1;
        self.log_reports.retain(|_, report| report.is_fault());
    }

    /// Elects the best live replica, even if it lacks committed records. Returns false if no replica is alive.
    pub(super) fn elect_uncleanly(&mut self, context: ElectionContext<'_>) -> bool {
        let preference = |node: &NodeId| {
            let log =
                if context.is_format_1() { None } else { self.log_reports.get(node).and_then(LogReport::log_end) };
            (self.last_known_elr.contains(node), log.map(LogEnd::rank))
        };
        // Among equals `max_by_key` takes the last, so reversing favours the preferred leader.
        let usable = self.replicas.iter().rev().copied().filter(|node| self.is_usable(context, *node));
        let Some(leader) = usable.max_by_key(preference) else { return false };
        if !context.is_format_1() {
            self.passed_over.clone_from(&self.replicas);
        }
        self.elr.clear();
        self.last_known_elr.clear();
        self.set_leader(leader);
        true
    }

    fn is_usable(&self, context: ElectionContext<'_>, node: NodeId) -> bool {
        context.is_active(node) && !self.is_offline_on(node)
    }

    fn first_usable(&self, context: ElectionContext<'_>, is_candidate: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        self.replicas.iter().copied().find(|node| self.is_usable(context, *node) && is_candidate(*node))
    }

    /// Returns a live replica that holds every committed record: one from the ISR, or else an eligible leader replica.
    fn complete_replica(&self, context: ElectionContext<'_>) -> Option<NodeId> {
        let in_isr = self.first_usable(context, |node| self.isr.contains(&node));
        // An only replica need not report how much a crash has left of its log, since no other can have more.
        let is_eligible = |node| self.elr.contains(&node) || (self.replicas.len() == 1 && self.relies_on(node));
        let healthy = || self.first_usable(context, |node| is_eligible(node) && !self.has_fault_on(node));
        in_isr.or_else(healthy).or_else(|| self.first_usable(context, is_eligible))
    }

    /// This is unclean recovery. Once every complete replica has crashed and reported, the one that kept most leads, or
    /// any live replica that holds all of that and more.
    fn longest_surviving_log(&self, context: ElectionContext<'_>) -> Option<NodeId> {
        let must_report = |node: &NodeId| context.is_active(*node) || self.last_known_elr.contains(node);
        let has_reported =
            |node| self.log_reports.get(node).is_some_and(|report| report.is_offline() || report.log_end().is_some());
        let lacks_report = self.replicas.iter().any(|node| must_report(node) && !has_reported(node));
        if !self.elr.is_empty() || lacks_report {
            return None;
        }
        let log_of = |node: &NodeId| self.log_reports.get(node)?.log_end();
        let best = LogEnd::most_complete(self.last_known_elr.iter().filter_map(log_of))?;
        // A damaged log is then the last copy, and a new leader would have it replaced.
        let is_damaged = |node| self.log_reports.get(node) == Some(&LogReport::Damaged);
        let may_hold_more = if best.is_new() { &self.replicas } else { &self.last_known_elr };
        if best.is_blank() && may_hold_more.iter().any(is_damaged) {
            return None;
        }
        // Among equals `max_by_key` takes the last, so reversing favours the preferred leader.
        let live = self.replicas.iter().rev().filter(|node| context.is_active(**node));
        let candidates = live.filter_map(|node| Some((*node, log_of(node).filter(|log| log.holds_all_of(best))?)));
        candidates.max_by_key(|(_, log)| log.rank()).map(|(node, _)| node)
    }
}
