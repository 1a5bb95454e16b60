//! Prints the quorum's state.

use std::{
    io::{self, Write},
    time::SystemTime,
};

use anyhow::{Context, Result};
use logwheel_client::{Admin, Quorum, QuorumReplica};
use logwheel_protocol::timestamp_ms;
use logwheel_report::printable;
use logwheel_storage::encode_id;
use serde_json::json;

use crate::{common::tabbed_table, output::joined};

pub fn status(admin: &mut Admin) -> Result<()> {
    let cluster_id = admin.describe_cluster()?.id;
    let quorum = admin.describe_quorum()?;
    let leader = leader(&quorum)?;
    let slowest = quorum.voters.iter().filter(|voter| voter.log_end_offset < leader.log_end_offset);
    let slowest = slowest.min_by_key(|voter| voter.log_end_offset);
    let lag_ms =
        slowest.map_or(0, |slowest| match (leader.last_caught_up_timestamp, slowest.last_caught_up_timestamp) {
            (leader_ms @ 0.., slowest_ms @ 0..) => leader_ms - slowest_ms,
            _ => -1,
        });
    let nodes = |replicas: &[QuorumReplica]| {
        format!("[{}]", joined(replicas.iter().map(|replica| node(&quorum, replica)), ", "))
    };
    for (label, value) in [
        ("ClusterId:", printable(&cluster_id)),
        ("LeaderId:", quorum.leader.to_string()),
        ("LeaderEpoch:", quorum.leader_epoch.to_string()),
        ("HighWatermark:", quorum.high_watermark.to_string()),
        ("MaxFollowerLag:", (leader.log_end_offset - slowest.unwrap_or(leader).log_end_offset).to_string()),
        ("MaxFollowerLagTimeMs:", lag_ms.to_string()),
        ("CurrentVoters:", nodes(&quorum.voters)),
        ("CurrentObservers:", nodes(&quorum.observers)),
    ] {
        writeln!(io::stdout(), "{label:24}{value}")?;
    }
    Ok(())
}

pub fn replication(admin: &mut Admin, shows_ages: bool) -> Result<()> {
    let quorum = admin.describe_quorum()?;
    let leader = leader(&quorum)?;
    let now_ms = timestamp_ms(SystemTime::now());
    let time =
        |ms: i64| if shows_ages && ms >= 0 { format!("{} ms ago", (now_ms - ms).max(0)) } else { ms.to_string() };
    let row = |replica: &QuorumReplica, status: &str| {
        [
            replica.replica_id.0.to_string(),
            encode_id(replica.replica_directory_id),
            replica.log_end_offset.to_string(),
            (leader.log_end_offset - replica.log_end_offset).to_string(),
            time(replica.last_fetch_timestamp),
            time(replica.last_caught_up_timestamp),
            status.to_owned(),
        ]
    };
    let mut rows = vec![row(leader, "Leader")];
    rows.extend(quorum.voters.iter().filter(|voter| *voter != leader).map(|voter| row(voter, "Follower")));
    rows.extend(
        quorum.observers.iter().filter(|observer| *observer != leader).map(|observer| row(observer, "Observer")),
    );
    let headings =
        ["NodeId", "DirectoryId", "LogEndOffset", "Lag", "LastFetchTimestamp", "LastCaughtUpTimestamp", "Status"];
    Ok(tabbed_table::print(headings, rows)?)
}

/// A leader that is removing itself from the voters is listed among the observers.
fn leader(quorum: &Quorum) -> Result<&QuorumReplica> {
    let leader = quorum.voters.iter().chain(&quorum.observers).find(|replica| replica.replica_id.0 == quorum.leader);
    leader.context("the quorum has no leader at the moment: try again")
}

fn node(quorum: &Quorum, replica: &QuorumReplica) -> String {
    let mut fields = vec![format!("\"id\": {}", replica.replica_id.0)];
    if !replica.replica_directory_id.is_nil() {
        fields.push(format!("\"directoryId\": \"{}\"", encode_id(replica.replica_directory_id)));
    }
    if let Some(listeners) = quorum.listeners.get(&replica.replica_id.0).filter(|listeners| !listeners.is_empty()) {
        let listeners = listeners.iter().map(|listener| json!(listener.to_string()));
        fields.push(format!("\"endpoints\": [{}]", joined(listeners, ", ")));
    }
    format!("{{{}}}", fields.join(", "))
}
