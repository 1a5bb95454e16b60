//! Everything around one run: its broker, its topics and warm memory before, and nothing left behind after.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, anyhow};
use logwheel_load::{Endpoint, LoadError, Workload};

use crate::{
    machine::{cpus, disk, network, process::Process},
    plan::Trial,
    rig::{Broker, Rig, Target},
    run::{self, Evidence, Meter, OwnBroker, Remote},
};

const CONGESTION_KEY: &str = "socket.tcp.congestion";

pub struct Stage<'a> {
    pub rig: &'a Rig,
    stop: &'a AtomicBool,
    /// The client file's security and id, for brokers that were running already.
    template: Endpoint,
    congestion: Option<&'static str>,
    /// The part of `--data-dir` that did not exist, innermost first.
    made_folders: Vec<PathBuf>,
}

/// A broker that answers.
pub struct Contact {
    pub congestion: Option<String>,
    pub own: Option<OwnBroker>,
    endpoint: Endpoint,
    process: Option<Process>,
}

impl<'a> Stage<'a> {
    /// From here on the calling thread, and the threads that it starts, keep to the load's CPUs.
    pub fn new(rig: &'a Rig, template: Endpoint, stop: &'a AtomicBool) -> Result<Self> {
        cpus::confine_to(&rig.load_cpus)?;
        let missing = rig.data_dir.ancestors().take_while(|folder| !folder.exists());
        let made_folders = missing.map(PathBuf::from).collect();
        // A running broker's control cannot be changed, and contenders must have the same.
        let congestion = rig.targets.iter().all(Target::is_own).then(network::congestion_override).flatten();
        let stage = Self { rig, stop, template, congestion, made_folders };
        fs::create_dir_all(&rig.data_dir)
            .with_context(|| format!("cannot make --data-dir {}", rig.data_dir.display()))?;
        Ok(stage)
    }

    pub fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn contact(&self, target: &Target, config: &BTreeMap<String, String>) -> Result<Contact> {
        let (endpoint, own, process) = match &target.broker {
            Broker::Running { bootstrap, process } => {
                (Endpoint { bootstrap: Endpoint::new(bootstrap).bootstrap, ..self.template.clone() }, None, *process)
            }
            Broker::Own { binary } => {
                let mut config = config.clone();
                if let Some(control) = self.congestion {
                    config.entry(CONGESTION_KEY.into()).or_insert(control.into());
                }
                let own =
                    OwnBroker::start(binary, target.cpus.as_deref().unwrap_or_default(), &config, &self.rig.data_dir)?;
                let address = own.address(|| self.should_stop())?;
                let process = own.process();
                (
                    Endpoint { congestion: config.remove(CONGESTION_KEY), ..Endpoint::new(&address) },
                    Some(own),
                    Some(process),
                )
            }
        };
        let congestion = Remote { endpoint: &endpoint, hurry: self.stop }.greet()?;
        Ok(Contact { congestion, own, endpoint, process })
    }

    /// The run's evidence, and whether cleaning up after it went well.
    pub fn perform<'t>(&self, trial: &'t Trial, repeat: u32, touch_bytes: u64) -> Result<(Evidence<'t>, Result<()>)>
    where
        'a: 't,
    {
        let contact = self.contact(&self.rig.targets[trial.target], &trial.setup.broker_config)?;
        let workload = trial.setup.workload(&run::fresh_topic_prefix(), &self.rig.load_cpus, repeat);
        let evidence = self.load(&contact, trial, &workload, touch_bytes);
        if let Some(own) = &contact.own {
            // Its topics go with its folder.
            let blame = |error| own.ending().map_or(error, |ending| anyhow!("the broker {ending}"));
            return Ok((evidence.map_err(blame)?, Ok(())));
        }
        // The broker may be the reason that the run failed, so it is not waited for long.
        let hurry = if evidence.is_ok() { self.stop } else { &AtomicBool::new(true) };
        let deleted = Remote { endpoint: &contact.endpoint, hurry }.delete_topics(&workload.topics);
        match (evidence, deleted) {
            (Err(error), Err(left)) => Err(anyhow!("{error:#}\n  {left:#}")),
            (Err(error), Ok(())) => Err(error),
            (Ok(evidence), deleted) => {
                if let Some(process) = contact.process {
                    run::await_quiet(process, self.stop);
                }
                Ok((evidence, deleted))
            }
        }
    }

    fn load<'t>(
        &self,
        contact: &Contact,
        trial: &'t Trial,
        workload: &Workload,
        touch_bytes: u64,
    ) -> Result<Evidence<'t>>
    where
        'a: 't,
    {
        let (rig, setup) = (self.rig, &trial.setup);
        let target = &rig.targets[trial.target];
        Remote { endpoint: &contact.endpoint, hurry: self.stop }.create_topics(&workload.topics, setup)?;
        if target.is_local() {
            disk::touch_memory(&rig.data_dir, touch_bytes, || self.should_stop()).with_context(|| {
                format!(
                    "cannot write a scratch file under {}; choose another folder with --data-dir",
                    rig.data_dir.display()
                )
            })?;
        }
        let watched_cpus = rig.load_cpus.iter().chain(target.cpus.iter().flatten()).copied().collect();
        let cold_folder = contact.own.as_ref().filter(|_| setup.cold_reads).map(OwnBroker::data_dir);
        let meter = Meter::new(contact.process, watched_cpus, cold_folder, self.stop);
        let outcome = logwheel_load::run(&contact.endpoint, workload, &meter);
        Ok(Evidence {
            setup,
            usage: meter.finish()?,
            outcome: outcome.map_err(|error| match error {
                LoadError::Stopped => anyhow!("interrupted"),
                error => error.into(),
            })?,
            load_cpus: &rig.load_cpus,
            broker_cpus: target.cpus.as_deref(),
            is_local: target.is_local(),
            is_data_in_memory: target.is_own() && rig.filesystem.is_memory(),
            loopback_congestion: contact.congestion.clone().filter(|_| target.is_on_loopback()),
        })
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
