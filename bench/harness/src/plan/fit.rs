//! Fits a point to the broker that it is to run on, and refuses one that cannot run there.

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::check_librdkafka_build;
use logwheel_report::Durability;

use super::{
    Plan,
    trial::{ASSUMED_BYTES_PER_SEC, Trial},
};
use crate::{
    launcher::{CLUSTER_KEYS, ClusterSecurity, MAX_VOTERS, SECURITY_PROTOCOL},
    setup::Setup,
    test_bed::{Target, TestBed},
    units::show_size,
};

const MIN_ISR: &str = "min.insync.replicas";

impl Plan {
    /// Adjusts a point to its target, or says why it cannot run there.
    pub(super) fn fit_to_target(&mut self, mut trial: Trial, test_bed: &TestBed) -> Result<Trial> {
        let target = &test_bed.targets[trial.target];
        let held = trial.held_bytes(trial.expected_bytes(ASSUMED_BYTES_PER_SEC));
        let needed = held.saturating_add(test_bed.max_journal_bytes(target));
        let free = test_bed.filesystem.free_bytes.unwrap_or(u64::MAX);
        let setup = &mut trial.setup;
        if target.is_own() {
            let nodes = target.own_nodes();
            let replicas = setup.replicas();
            ensure!(
                replicas <= nodes as u64,
                "a replication factor of {replicas} needs {replicas} brokers, and the harness starts {nodes}; \
                 give --brokers {replicas} or --replication-factor {nodes}"
            );
            if let Some(key) = CLUSTER_KEYS.iter().find(|key| nodes > 1 && setup.broker_config.contains_key(**key)) {
                bail!("the harness chooses {key} for the nodes of its cluster; leave it out of --broker-set");
            }
            check_own_security(setup)?;
            ensure!(
                needed <= free,
                "a run may write {} with its journal, and {} has {} free; lower --max-bytes or choose another --data-dir",
                show_size(needed),
                test_bed.data_dir.display(),
                show_size(free)
            );
        } else {
            setup.broker_config.clear();
            if std::mem::take(&mut setup.cold_reads) {
                self.note(format!(
                    "{} is measured without cold reads: the harness does not own its files",
                    target.name
                ));
            }
        }
        check_failover(setup, target)?;
        if let Some(shape) = setup.shape.filter(|shape| shape.always_syncs())
            && setup.durability == Durability::Cache
        {
            setup.durability = Durability::Disk;
            self.note(format!(
                "the shape {} syncs every append, so it runs with durability disk for cache",
                shape.name
            ));
        }
        if setup.librdkafka {
            check_librdkafka_build(&self.properties.security)?;
        }
        let min_isr = setup.topic_config.get(MIN_ISR).and_then(|count| count.parse::<u16>().ok());
        if let Some(replicas) = setup.replication_factor.filter(|replicas| min_isr > Some(*replicas)) {
            setup.topic_config.insert(MIN_ISR.into(), replicas.to_string());
            self.note(format!("{MIN_ISR} is lowered to the replication factor, {replicas}"));
        }
        self.properties.warnings(&setup.client()).into_iter().for_each(|warning| self.note(warning));
        setup.check().context("a point of the plan cannot run")?;
        ensure!(
            setup.load_hosts > 0 || setup.buffered_bytes() <= test_bed.memory_bytes.unwrap_or(u64::MAX),
            "saturating producers would fill {} of buffers, which is more than this machine's memory; \
             give fewer --producers, a fixed --rate, or a lower buffer.memory in --command-config",
            show_size(setup.buffered_bytes())
        );
        Ok(trial)
    }
}

fn check_own_security(setup: &Setup) -> Result<()> {
    let own = setup.broker_config.get(SECURITY_PROTOCOL);
    // A report names the client file's protocol for every point, so the harness's own broker must have that one.
    if !setup.properties.security.is_plaintext() {
        let asked = setup.properties.explicit(SECURITY_PROTOCOL).unwrap_or_default().to_ascii_lowercase();
        ensure!(
            own == Some(&asked),
            "the client file asks for TLS or SASL, which the harness's own broker lacks; \
             use --bootstrap-server, or give --security {asked} and no other"
        );
    }
    if let Some(protocol) = own
        && setup.librdkafka
    {
        check_librdkafka_build(&ClusterSecurity::generate(protocol)?.client_properties(&setup.properties)?.security)?;
    }
    Ok(())
}

fn check_failover(setup: &Setup, target: &Target) -> Result<()> {
    let Some(failover) = setup.failover else { return Ok(()) };
    ensure!(
        target.is_own(),
        "a failover stops a broker, and the harness stops only those that it started; \
         leave out --bootstrap-server, or give --failover none"
    );
    let nodes = target.own_nodes();
    let replicas = setup.replication_factor.unwrap_or(MAX_VOTERS as u16);
    ensure!(
        nodes >= MAX_VOTERS && replicas > 1,
        "a failover needs a quorum and a replica to be left; give --brokers 3 --replication-factor 3"
    );
    let min_isr = setup.topic_config.get(MIN_ISR).or(setup.broker_config.get(MIN_ISR));
    ensure!(
        min_isr.and_then(|count| count.parse::<u16>().ok()).is_none_or(|count| count < replicas),
        "a failover leaves fewer replicas than {MIN_ISR}; lower that, or raise --replication-factor"
    );
    ensure!(
        !failover.of_controller || setup.partitions as usize >= nodes,
        "--failover {} needs every broker to lead a partition; give --partitions {nodes} or more",
        failover.name
    );
    Ok(())
}
