//! Adds and removes voters.

use std::{
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::{Admin, ClientProperties};
use logwheel_report::printable;
use logwheel_storage::encode_id;
use uuid::Uuid;

use super::{
    flags::ChangeFlags,
    node_config::{NodeConfig, is_for_client},
};
use crate::{
    common::{ConnectionFlags, Pairs, connect},
    failure::usage_error,
    output::{joined, notice},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn add(connection: &ConnectionFlags, id: Option<i32>, change: &ChangeFlags) -> Result<()> {
    let pairs = connection.pairs(&[("client.id", "logwheel-admin")], &[]).map_err(usage_error)?;
    let (node, admin) = match (NodeConfig::read(&pairs).context("--command-config").map_err(usage_error)?, id) {
        (None, Some(id)) => (NodeConfig { id, listeners: Vec::new() }, connection.connect()?),
        (None, None) => {
            return Err(usage_error(
                "no node is named: give --controller-id, or the node's own file as --command-config",
            ));
        }
        (Some(node), Some(id)) if id != node.id => {
            return Err(usage_error(format_args!(
                "--controller-id is {id}, but --command-config has node.id={}",
                node.id
            )));
        }
        (Some(node), _) => (node, connect_with_node_config(pairs)?),
    };
    let admin = &mut admin.with_timeout(change.timeout);
    let directory_id = await_observer(admin, node.id, change.timeout)?;
    let mut listeners = node.listeners;
    if !change.dry_run {
        admin.add_voter(node.id, directory_id, &listeners)?;
    }
    if listeners.is_empty() {
        // The voter has been added by now, so a failure to learn its address is no error.
        let known = admin.describe_quorum().ok().and_then(|mut quorum| quorum.listeners.remove(&node.id));
        listeners = known.unwrap_or_default();
    }
    Ok(writeln!(
        io::stdout(),
        "{} controller {} with directory id {} and endpoints: {}",
        if change.dry_run { "DRY RUN of adding" } else { "Added" },
        node.id,
        encode_id(directory_id),
        printable(&joined(listeners, ", "))
    )?)
}

/// Unlike a client's file, a node's is expected to have keys without effect here, so there is no warning of them.
fn connect_with_node_config(mut pairs: Pairs) -> Result<Admin> {
    pairs.retain(|(key, _)| is_for_client(key));
    let properties = ClientProperties::from_pairs(pairs).map_err(usage_error)?;
    let servers = properties.bootstrap_servers.as_deref();
    let servers = servers.ok_or_else(|| usage_error("no broker is named: give --bootstrap-server HOST:PORT"))?;
    connect(&properties.endpoint(servers))
}

/// Returns the directory id with which the node follows the quorum.
fn await_observer(admin: &mut Admin, id: i32, timeout: Duration) -> Result<Uuid> {
    let start = Instant::now();
    let mut is_first_try = true;
    loop {
        let quorum = admin.describe_quorum()?;
        if quorum.voter(id).is_some() {
            bail!(
                "node {id} is a voter already\n  On Apache Kafka, a voter whose disk has been replaced needs remove-controller first."
            );
        }
        // After a change of disk, the node is listed with its earlier directory id too for a while.
        let observers = quorum.observers.iter().filter(|observer| observer.replica_id.0 == id);
        if let Some(observer) = observers.max_by_key(|observer| observer.last_fetch_timestamp) {
            return Ok(observer.replica_directory_id);
        }
        ensure!(
            start.elapsed() < timeout,
            "node {id} does not follow the quorum\n  Start it first. `describe --replication` then lists it as an observer."
        );
        if std::mem::take(&mut is_first_try) {
            notice(format_args!("Waiting up to {timeout:?} for node {id} to follow the quorum."));
        }
        thread::sleep(POLL_INTERVAL);
    }
}

pub fn remove(connection: &ConnectionFlags, id: i32, directory_id: Option<Uuid>, change: &ChangeFlags) -> Result<()> {
    let mut admin = connection.connect()?.with_timeout(change.timeout);
    let directory_id = match directory_id {
        Some(given) => given,
        None => {
            let quorum = admin.describe_quorum()?;
            let voters = joined(quorum.voters.iter().map(|voter| voter.replica_id.0), ", ");
            quorum
                .voter(id)
                .with_context(|| format!("node {id} is not among the voters: {voters}"))?
                .replica_directory_id
        }
    };
    if !change.dry_run {
        admin.remove_voter(id, directory_id)?;
    }
    let done = if change.dry_run { "DRY RUN of removing" } else { "Removed" };
    Ok(writeln!(io::stdout(), "{done} KRaft controller {id} with directory id {}", encode_id(directory_id))?)
}
