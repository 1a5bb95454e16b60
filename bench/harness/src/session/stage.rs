//! Everything around one run: its broker, its topics and warm memory before, and nothing left behind after.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    rc::Rc,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, anyhow};
use logwheel_load::{ClientProperties, Endpoint, LoadError};

use crate::{
    machine::{
        cpus, disk, network,
        process::{self, Process},
    },
    plan::Trial,
    rig::{Broker, Rig, Target},
    run::{self, Duties, Evidence, Meter, OwnCluster, Remote},
    setup::Setup,
};

const CONGESTION_KEY: &str = "socket.tcp.congestion";

pub struct Stage<'a> {
    pub rig: &'a Rig,
    stop: &'a AtomicBool,
    /// The client file's security and id.
    properties: Rc<ClientProperties>,
    congestion: Option<&'static str>,
    /// The part of `--data-dir` that did not exist, innermost first.
    made_folders: Vec<PathBuf>,
}

/// Brokers that answer.
pub struct Contact {
    pub congestion: Option<String>,
    pub own: Option<OwnCluster>,
    endpoint: Endpoint,
    processes: Vec<Process>,
}

impl<'a> Stage<'a> {
    /// From here on the calling thread, and the threads that it starts, keep to the load's CPUs.
    pub fn new(rig: &'a Rig, properties: Rc<ClientProperties>, stop: &'a AtomicBool) -> Result<Self> {
        cpus::confine_to(&rig.load_cpus)?;
        process::raise_open_file_limit();
        let missing = rig.data_dir.ancestors().take_while(|folder| !folder.exists());
        let made_folders = missing.map(PathBuf::from).collect();
        // A running broker's control cannot be changed, and contenders must have the same.
        let congestion = rig.targets.iter().all(Target::is_own).then(network::congestion_override).flatten();
        let stage = Self { rig, stop, properties, congestion, made_folders };
        fs::create_dir_all(&rig.data_dir)
            .with_context(|| format!("cannot make --data-dir {}", rig.data_dir.display()))?;
        Ok(stage)
    }

    pub fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn rehearse(&self, target: &Target, setup: &Setup) -> Result<Contact> {
        let contact = self.contact(target, &setup.broker_config)?;
        let topics = [run::fresh_topic_prefix()];
        let ((), deleted) =
            self.with_topics(&contact, &topics, &Setup { partitions: 1, ..setup.clone() }, || Ok(()))?;
        deleted.map(|()| contact)
    }

    /// The run's evidence, and whether cleaning up after it went well.
    pub fn perform<'t>(
        &'t self,
        trial: &'t Trial,
        repeat: u32,
        touch_bytes: u64,
    ) -> Result<(Evidence<'t>, Result<()>)> {
        let (rig, setup) = (self.rig, &trial.setup);
        let target = &rig.targets[trial.target];
        let contact = self.contact(target, &setup.broker_config)?;
        let workload = setup.workload(&run::fresh_topic_prefix(), &rig.load_cpus, repeat);
        self.with_topics(&contact, &workload.topics, setup, || {
            disk::touch_memory(&rig.data_dir, touch_bytes, || self.should_stop()).with_context(|| {
                format!("cannot write a scratch file under {}; choose another --data-dir", rig.data_dir.display())
            })?;
            let watched_cpus = rig.load_cpus.iter().chain(target.cpus.iter().flatten()).copied().collect();
            let (cluster, remote) = (contact.own.as_ref(), Remote { endpoint: &contact.endpoint, hurry: self.stop });
            let topics = &workload.topics;
            let strike = setup.failover.zip(cluster).map(|(how, cluster)| move || how.strike(cluster, &remote, topics));
            let duties = Duties {
                cluster,
                data_folders: cluster.map(OwnCluster::data_dirs).unwrap_or_default(),
                evicts_backlog: setup.cold_reads,
                strike: strike.as_ref().map(|strike| strike as _),
            };
            let meter = Meter::new(&contact.processes, watched_cpus, duties, self.stop);
            let outcome = logwheel_load::run(&contact.endpoint, &workload, &meter).map_err(|error| match error {
                LoadError::Stopped => anyhow!("interrupted"),
                error => error.into(),
            });
            let (usage, victim) = meter.finish()?;
            Ok(Evidence {
                setup,
                usage,
                victim,
                own_nodes: target.own_nodes(),
                outcome: outcome?,
                load_cpus: &rig.load_cpus,
                broker_cpus: target.cpus.as_deref(),
                is_local: target.is_local(),
                is_data_in_memory: target.is_own() && rig.filesystem.is_memory(),
                loopback_congestion: contact.congestion.clone().filter(|_| target.is_on_loopback()),
            })
        })
    }

    fn contact(&self, target: &Target, config: &BTreeMap<String, String>) -> Result<Contact> {
        let (endpoint, own, processes);
        match &target.broker {
            Broker::Running { bootstrap, processes: named } => {
                endpoint = self.properties.endpoint(bootstrap);
                (processes, own) = (named.clone(), None);
            }
            Broker::Own { binary, nodes } => {
                let mut config = config.clone();
                if let Some(control) = self.congestion {
                    config.entry(CONGESTION_KEY.into()).or_insert(control.into());
                }
                let cpus = target.cpus.as_deref().unwrap_or_default();
                let cluster = OwnCluster::start(binary, *nodes, cpus, &config, &self.rig.data_dir)?;
                let count_brokers_at = |address: &str| {
                    Remote { endpoint: &self.properties.endpoint(address), hurry: self.stop }.count_brokers().ok()
                };
                let addresses = cluster.await_ready(count_brokers_at, || self.should_stop())?.join(",");
                endpoint =
                    Endpoint { congestion: config.remove(CONGESTION_KEY), ..self.properties.endpoint(&addresses) };
                (processes, own) = (cluster.processes(), Some(cluster));
            }
        }
        let congestion = Remote { endpoint: &endpoint, hurry: self.stop }.greet()?;
        Ok(Contact { congestion, own, endpoint, processes })
    }

    /// Makes the topics, does the work, and deletes them whatever came of it. Also says how deleting them went.
    fn with_topics<T>(
        &self,
        contact: &Contact,
        topics: &[String],
        setup: &Setup,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Result<()>)> {
        let remote = Remote { endpoint: &contact.endpoint, hurry: self.stop };
        let worked = remote.create_topics(topics, setup).and_then(|()| work());
        match (worked, &contact.own) {
            // Its topics go with its folder.
            (Ok(result), Some(own)) => own.check().map(|()| (result, Ok(()))),
            (Err(error), Some(own)) => own.check().and(Err(error)),
            (Ok(result), None) => {
                let deleted = remote.delete_topics(topics);
                run::await_quiet(&contact.processes, self.stop);
                Ok((result, deleted))
            }
            // The broker may be the reason for the error, so it is not waited for long.
            (Err(error), None) => match (Remote { hurry: &AtomicBool::new(true), ..remote }).delete_topics(topics) {
                Ok(()) => Err(error),
                Err(left) => Err(anyhow!("{error:#}\n  {left}")),
            },
        }
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        for folder in &self.made_folders {
            // It stays if anyone else has put something in it.
            let _ = fs::remove_dir(folder);
        }
    }
}
