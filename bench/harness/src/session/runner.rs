//! Makes one run: it starts the brokers, creates the topics and warms memory before, and removes everything after.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    rc::Rc,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use logwheel_client::{ClientProperties, Endpoint};
use logwheel_load::{Interval, LoadError, LoadHosts};

use crate::{
    admin::CancellableAdmin,
    durability::TopicConfig,
    launcher::{LocalCluster, SECURITY_PROTOCOL},
    machine::{
        cpus, disk, network,
        process::{self, Process},
    },
    plan::Trial,
    run::{BrokerActions, FinishedRun, RunMonitor},
    setup::Setup,
    test_bed::{Broker, Target, TestBed},
};

const CONGESTION_KEY: &str = "socket.tcp.congestion";
const REBALANCE_DELAY_KEY: &str = "group.initial.rebalance.delay.ms";
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Runner<'a> {
    pub test_bed: &'a TestBed,
    stop: &'a AtomicBool,
    /// The client file's properties, for their security settings and client id.
    properties: Rc<ClientProperties>,
    congestion: Option<&'static str>,
    /// The directories of `--data-dir` that did not exist, innermost first.
    made_directories: Vec<PathBuf>,
}

/// Brokers that are up and have answered.
pub struct ReadyBrokers {
    pub congestion: Option<String>,
    pub own: Option<LocalCluster>,
    endpoint: Endpoint,
    /// The properties that `endpoint` was made from, which load hosts need.
    properties: ClientProperties,
    processes: Vec<Process>,
}

impl<'a> Runner<'a> {
    /// Also confines the calling thread, and the threads that it starts later, to the load's CPUs.
    pub fn new(test_bed: &'a TestBed, properties: Rc<ClientProperties>, stop: &'a AtomicBool) -> Result<Self> {
        cpus::confine_to(&test_bed.load_cpus)?;
        process::raise_open_file_limit();
        let missing = test_bed.data_dir.ancestors().take_while(|directory| !directory.exists());
        let made_directories = missing.map(PathBuf::from).collect();
        // A running broker's congestion control cannot be changed, and contenders must all have the same.
        let congestion = test_bed.targets.iter().all(Target::is_own).then(network::congestion_override).flatten();
        let runner = Self { test_bed, stop, properties, congestion, made_directories };
        fs::create_dir_all(&test_bed.data_dir)
            .with_context(|| format!("cannot make --data-dir {}", test_bed.data_dir.display()))?;
        Ok(runner)
    }

    pub fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Makes a topic of one partition and deletes it. Returns its effective config or why the broker does not show it,
    /// and its replication factor.
    pub fn try_topic(
        &self,
        brokers: &ReadyBrokers,
        setup: &Setup,
        added_config: &TopicConfig,
    ) -> Result<(Result<TopicConfig, String>, u16)> {
        let topics = [fresh_topic_prefix()];
        let admin = CancellableAdmin { endpoint: &brokers.endpoint, cancel: self.stop };
        let setup = Setup { partitions: 1, ..setup.clone() };
        let (found, deleted) = self.with_topics(brokers, (&topics, &[]), &setup, added_config, || {
            let replicas = setup.replication_factor.map_or_else(|| admin.replication_factor(&topics[0]), Ok)?;
            Ok((admin.effective_config(&topics[0])?, replicas))
        })?;
        deleted.map(|()| found)
    }

    /// Returns the finished run, and whether cleaning up after it went well.
    pub fn run_trial<'t>(
        &'t self,
        trial: &'t Trial,
        added_config: &TopicConfig,
        repeat: u32,
        touch_bytes: u64,
        show_second: &(dyn Fn(&Interval) + Sync),
    ) -> Result<(FinishedRun<'t>, Result<()>)> {
        let test_bed = self.test_bed;
        let setup = &trial.setup;
        let target = &test_bed.targets[trial.target];
        let mut broker_config = setup.broker_config.clone();
        if setup.group_protocol.is_some() {
            // The delay would only lengthen the wait before the run.
            broker_config.entry(REBALANCE_DELAY_KEY.into()).or_insert("0".into());
        }
        let brokers = self.start_brokers(target, &broker_config)?;
        let workload = setup.workload(&fresh_topic_prefix(), &test_bed.load_cpus, repeat);
        let load_hosts = LoadHosts { properties: brokers.properties.to_pairs(), ..test_bed.load_hosts.clone() };
        self.with_topics(&brokers, (&workload.topics, &workload.groups()), setup, added_config, || {
            disk::touch_memory(&test_bed.data_dir, touch_bytes, || self.should_stop()).with_context(|| {
                format!("cannot write a scratch file under {}; choose another --data-dir", test_bed.data_dir.display())
            })?;
            let watched_cpus = test_bed.load_cpus.iter().chain(target.cpus.iter().flatten()).copied().collect();
            let cluster = brokers.own.as_ref();
            let admin = CancellableAdmin { endpoint: &brokers.endpoint, cancel: self.stop };
            let topics = &workload.topics;
            let stop_leader =
                setup.failover.zip(cluster).map(|(how, cluster)| move || how.stop_leader(cluster, &admin, topics));
            let actions = BrokerActions {
                cluster,
                data_directories: cluster.map(LocalCluster::data_dirs).unwrap_or_default(),
                evicts_backlog: setup.cold_reads,
                stop_leader: stop_leader.as_ref().map(|stop_leader| stop_leader as _),
            };
            let monitor = RunMonitor::new(&brokers.processes, watched_cpus, actions, self.stop, show_second);
            let outcome =
                logwheel_load::run(&brokers.endpoint, &workload, &load_hosts, &monitor).map_err(|error| match error {
                    LoadError::Stopped => anyhow!("interrupted"),
                    error => error.into(),
                });
            let (usage, stopped_leader) = monitor.finish()?;
            Ok(FinishedRun {
                setup,
                usage,
                stopped_leader,
                own_nodes: target.own_nodes(),
                outcome: outcome?,
                load_cpus: &test_bed.load_cpus,
                broker_cpus: target.cpus.as_deref(),
                is_local: target.is_local(),
                is_data_in_memory: target.is_own() && test_bed.filesystem.is_memory(),
                loopback_congestion: if target.is_on_loopback() { brokers.congestion.clone() } else { None },
            })
        })
    }

    pub fn start_brokers(&self, target: &Target, config: &BTreeMap<String, String>) -> Result<ReadyBrokers> {
        let (properties, endpoint, own, processes);
        match &target.broker {
            Broker::Running { bootstrap, processes: named } => {
                properties = (*self.properties).clone();
                endpoint = properties.endpoint(bootstrap);
                processes = named.clone();
                own = None;
            }
            Broker::Own { binary, nodes } => {
                let mut config = config.clone();
                if let Some(control) = self.congestion {
                    config.entry(CONGESTION_KEY.into()).or_insert(control.into());
                }
                let cpus = target.cpus.as_deref().unwrap_or_default();
                let mut cluster = LocalCluster::new(binary, *nodes, &self.test_bed.data_dir)?;
                if let Some(protocol) = config.remove(SECURITY_PROTOCOL) {
                    cluster.secure(&protocol)?;
                }
                cluster.spawn_all(cpus, &config)?;
                let addresses = cluster.await_ready(&cluster.ids(), START_TIMEOUT, self.stop)?.join(",");
                properties = cluster.client_properties(&self.properties)?;
                endpoint = Endpoint { congestion: config.remove(CONGESTION_KEY), ..properties.endpoint(&addresses) };
                processes = cluster.processes();
                own = Some(cluster);
            }
        }
        let congestion = CancellableAdmin { endpoint: &endpoint, cancel: self.stop }.tcp_congestion()?;
        Ok(ReadyBrokers { congestion, own, endpoint, properties, processes })
    }

    /// Creates the topics, does the work, and deletes them and the groups even if it failed. Also returns the result of
    /// that.
    fn with_topics<T>(
        &self,
        brokers: &ReadyBrokers,
        (topics, groups): (&[String], &[String]),
        setup: &Setup,
        added_config: &TopicConfig,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Result<()>)> {
        let admin = CancellableAdmin { endpoint: &brokers.endpoint, cancel: self.stop };
        let mut config = setup.topic_config.clone();
        config.extend(added_config.clone());
        let worked =
            admin.create_topics(topics, setup.partitions, setup.replication_factor, &config).and_then(|()| work());
        match (worked, &brokers.own) {
            // The topics of a cluster that the harness started are removed with its directory.
            (Ok(result), Some(own)) => own.check().map(|()| (result, Ok(()))),
            (Err(error), Some(own)) => own.check().and(Err(error)),
            (Ok(result), None) => {
                let deleted = admin.delete_groups(groups).and(admin.delete_topics(topics));
                process::await_idle(&brokers.processes, self.stop);
                Ok((result, deleted))
            }
            // The broker may be the reason for the error, so the deletion is not waited for long.
            (Err(error), None) => {
                let admin = CancellableAdmin { cancel: &AtomicBool::new(true), ..admin };
                match admin.delete_topics(topics).and_then(|()| admin.delete_groups(groups)) {
                    Ok(()) => Err(error),
                    Err(left) => Err(anyhow!("{error:#}\n  {left}")),
                }
            }
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        for directory in &self.made_directories {
            // Removing fails, as intended, if anyone else has put something in the directory.
            let _ = fs::remove_dir(directory);
        }
    }
}

/// Returns a random prefix, so that deleting a run's topics cannot touch anyone else's.
fn fresh_topic_prefix() -> String {
    format!("logwheel-bench-{:016x}", fastrand::u64(..))
}
