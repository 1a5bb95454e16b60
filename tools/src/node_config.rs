//! The flags and variables that give a node its config, for the commands that run a node or work on its files.

use std::path::{Path, PathBuf};

use logwheel_broker::BrokerConfig;
use logwheel_client::read_properties;

use crate::{failure::usage_error, kafka_environment::KafkaEnvironment};

#[derive(clap::Args)]
pub struct NodeConfigArgs {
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
}

impl NodeConfigArgs {
    /// Also returns a warning for each setting that does not do what it says.
    pub fn read(self) -> anyhow::Result<(BrokerConfig, Vec<String>)> {
        BrokerConfig::new(settings(self)?).map_err(usage_error)
    }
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
fn settings(args: NodeConfigArgs) -> anyhow::Result<Vec<(String, String)>> {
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
