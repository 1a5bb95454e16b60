//! `logwheel serve`: runs the broker until SIGTERM or Ctrl-C.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use logwheel_broker::{BrokerConfig, Features, allowed_cpus, default_cpus, serve};
use logwheel_client::read_properties;
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
};
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    failure::{CommandResult, usage_error},
    kafka_environment::KafkaEnvironment,
};

const MAX_EXECUTORS: usize = 256;
/// Tests set this variable to run the broker without the features that kernels after 6.1 have added.
const BASELINE_KERNEL: &str = "LOGWHEEL_TEST_BASELINE_KERNEL";

#[derive(clap::Args)]
pub struct Args {
    /// A server.properties, with Kafka's keys.
    #[arg(value_name = "FILE")]
    properties: Option<PathBuf>,
    /// Also read the KAFKA_* variables and CLUSTER_ID, as Kafka's image does. They win over the file.
    #[arg(long)]
    from_env: bool,
    /// Set a key, over the file and the variables. May be repeated.
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
    /// Where the data is kept, over log.dirs [default: logwheel-data]
    #[arg(long, value_name = "DIR", value_parser = parse_data_dir)]
    data_dir: Option<String>,
    /// Where clients connect, over listeners. Port 0 takes a free one [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_listen)]
    listen: Option<String>,
    /// The CPU of each executor; one may be repeated [default: every CPU that the process may use, within its CPU quota]
    #[arg(long, value_name = "CPUS", value_delimiter = ',')]
    cores: Vec<usize>,
    /// The form of the log lines on standard error.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn parse_override(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

fn parse_data_dir(text: &str) -> Result<String, &'static str> {
    if text.contains(',') {
        Err("log.dirs is a list, so a directory's path cannot hold a comma")
    } else {
        Ok(text.to_owned())
    }
}

fn parse_listen(text: &str) -> Result<String, &'static str> {
    let is_address =
        text.rsplit_once(':').is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok());
    if is_address { Ok(format!("PLAINTEXT://{text}")) } else { Err("write it as HOST:PORT, such as 127.0.0.1:9092") }
}

pub fn execute(args: Args) -> CommandResult {
    start_logging(args.log_format);
    let cpus = cpus(args.cores.clone())?;
    let (config, warnings) = BrokerConfig::new(settings(args)?).map_err(usage_error)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    // A panic on one core must stop the whole broker. A release build aborts anyway, and this hook makes a debug build
    // do so.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    // With a handler for SIGXFSZ, a file that hits `ulimit -f` is a failed write and not the end of the process.
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGXFSZ])?;
    let until_stop = move || while signals.forever().next() == Some(SIGXFSZ) {};
    // A failed write is ignored, so that the broker goes on if nobody reads its standard output.
    let ready = |address| drop(writeln!(io::stdout(), "listening on {address}"));
    let features = if std::env::var_os(BASELINE_KERNEL).is_some() { Features::Baseline } else { Features::Probed };
    serve(config, &cpus, features, ready, until_stop)?;
    Ok(ExitCode::SUCCESS)
}

fn start_logging(format: LogFormat) {
    // openraft logs its every step, so it is silenced, and the broker logs the steps that matter.
    let filter = Targets::new().with_default(Level::INFO).with_target("openraft", LevelFilter::OFF);
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.finish().with(filter).init(),
        LogFormat::Json => log.json().flatten_event(true).finish().with(filter).init(),
    }
}

fn cpus(asked: Vec<usize>) -> anyhow::Result<Vec<usize>> {
    let allowed = allowed_cpus()?;
    if let Some(cpu) = asked.iter().find(|cpu| !allowed.contains(cpu)) {
        return Err(usage_error(format!("--cores names CPU {cpu}, and this process may use only {allowed:?}")));
    }
    if asked.len() > MAX_EXECUTORS {
        return Err(usage_error(format!("--cores takes at most {MAX_EXECUTORS} CPUs")));
    }
    Ok(if asked.is_empty() { default_cpus()? } else { asked })
}

/// Kafka's scripts name a JAAS file among the options for Java.
fn jaas_file_from_environment() -> Option<(String, String)> {
    const KEY: &str = "java.security.auth.login.config";
    let options = std::env::var("KAFKA_OPTS").ok()?;
    // A compose file that lists its variables as NAME="VALUE" passes the quotes on.
    let options = options.replace(['"', '\''], "");
    let path = options.split_whitespace().rev().find_map(|option| option.strip_prefix(&format!("-D{KEY}=")))?;
    Some((KEY.to_owned(), path.to_owned()))
}

/// Returns the config in rising priority: the JAAS file, the file, the variables, the overrides, the flags.
fn settings(args: Args) -> anyhow::Result<Vec<(String, String)>> {
    let mut pairs = Vec::from_iter(jaas_file_from_environment());
    let environment = args.from_env.then(|| KafkaEnvironment::new(std::env::vars_os(), Path::new("/")));
    let environment = environment.transpose().map_err(usage_error)?;
    let file = args.properties.or_else(|| environment.as_ref()?.mounted_file());
    pairs.extend(file.map_or(Ok(Vec::new()), |path| read_properties(&path)).map_err(usage_error)?);
    if let Some(environment) = environment {
        pairs = environment.apply_to(pairs).map_err(usage_error)?;
    }
    if args.listen.is_some() {
        // The file's advertised listeners belong to the file's listeners, which `--listen` replaces.
        pairs.retain(|(key, _)| key != "advertised.listeners");
    }
    pairs.extend(args.overrides);
    pairs.extend(args.data_dir.map(|path| ("log.dirs".to_owned(), path)));
    pairs.extend(args.listen.map(|listener| ("listeners".to_owned(), listener)));
    Ok(pairs)
}
