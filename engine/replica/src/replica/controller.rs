//! What a replica asks of the controller: a change of the ISR, or a report on its log.

use logwheel_cluster::{Command, LogReport, PartitionId, PartitionState};
use logwheel_storage::Disk;

use super::state::{LocalBroker, Replica, Role};

/// Returns the command that makes this report, unless the metadata shows it already.
pub fn report_command(
    id: &PartitionId,
    state: &PartitionState,
    LocalBroker { node, epoch, .. }: LocalBroker,
    report: LogReport,
) -> Option<Command> {
    let is_known = state.log_reports.get(&node) == Some(&report);
    (!is_known).then(|| Command::ReportLog {
        partition: id.clone(),
        leader_epoch: state.leader_epoch,
        node,
        epoch,
        report,
    })
}

impl<D: Disk, W> Replica<D, W> {
    /// Returns what the controller must know to be wrong with the log, if anything is.
    pub fn fault(&self) -> Option<LogReport> {
        self.health.fault(self.has_failed(), &self.metadata.borrow().state, self.broker.node)
    }

    /// A command stands until the metadata shows its outcome, so one that is lost is simply sent again.
    pub fn controller_command(&self) -> Option<Command> {
        let state = &self.metadata.borrow().state;
        let report = |report| report_command(&self.id, state, self.broker, report);
        let withdrawal = state.has_fault_on(self.broker.node).then_some(LogReport::Healthy);
        if let Some(command) = self.fault().or(withdrawal).and_then(report) {
            return Some(command);
        }
        if self.has_failed() {
            return None;
        }
        match &*self.role.borrow() {
            Role::Leader(leader)
                if self.is_awaited_as_source(state)
                    && self.health.checked_in_epoch.get() == Some(leader.leader_epoch) =>
            {
                report(LogReport::Whole)
            }
            Role::Leader(leader) => {
                Some(Command::AlterPartition { partition: self.id.clone(), change: leader.pending_change()?.clone() })
            }
            Role::Leaderless if state.awaits_report_from(self.broker.node) => {
                report(LogReport::intact(&self.log.leader_epochs(), self.log.log_end_offset()))
            }
            _ => None,
        }
    }
}
