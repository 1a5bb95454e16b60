//! Turns flags and a properties file into a connection to the cluster.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use logwheel_client::{Admin, ClientError, ClientKind, ClientProperties, Endpoint, read_properties};

use crate::{failure::usage_error, output::warn};

/// Properties in their order. A later pair overrides an earlier one.
pub type Pairs = Vec<(String, String)>;

#[derive(clap::Args)]
pub struct ConnectionFlags {
    /// One or more brokers, with commas. They override the properties' bootstrap.servers
    #[arg(long, visible_alias = "broker-list", value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,
    /// A file of client properties, such as those for TLS and SASL
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "", value_parser = refuse_zookeeper)]
    zookeeper: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "", value_parser = refuse_controller)]
    bootstrap_controller: Option<String>,
}

fn refuse_controller(_: &str) -> Result<String> {
    bail!(
        "the tools reach the controllers through a broker\n  Give a broker's address with --bootstrap-server instead."
    )
}

fn refuse_zookeeper(address: &str) -> Result<String> {
    let host = address.split([':', ',', '/']).next().filter(|host| !host.is_empty()).unwrap_or("localhost");
    bail!("the tools talk to brokers, not to ZooKeeper\n  Type --bootstrap-server {host}:9092 instead.")
}

impl ConnectionFlags {
    /// Returns the properties in rising priority: the tool's defaults, the file, `--command-property`, and
    /// `--bootstrap-server`.
    pub fn pairs(&self, defaults: &[(&str, &str)], properties: &[String]) -> Result<Pairs> {
        let mut pairs: Pairs = defaults.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        pairs.extend(self.command_config.as_deref().map(read_properties).transpose()?.unwrap_or_default());
        pairs.extend(key_values("--command-property", properties)?);
        pairs.extend(self.bootstrap_server.clone().map(|servers| ("bootstrap.servers".to_owned(), servers)));
        Ok(pairs)
    }

    pub fn connect(&self) -> Result<Admin> {
        let pairs = self.pairs(&[("client.id", "logwheel-admin")], &[]);
        let (_, endpoint) = pairs
            .and_then(|pairs| configure(without_producer_keys(pairs), &ClientKind::Native))
            .map_err(usage_error)?;
        connect(&endpoint)
    }

    /// Returns the flags as they would be typed in a shell, each after a space, for a command that a tool suggests.
    pub fn as_typed(&self) -> String {
        let file = self.command_config.as_ref().map(|path| path.display().to_string());
        let flags = [("--bootstrap-server", &self.bootstrap_server), ("--command-config", &file)];
        let typed = flags
            .into_iter()
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", shlex::try_quote(value.as_deref()?).ok()?)));
        typed.collect()
    }
}

/// Connects an admin client that warns when a call takes long. A malformed address is a usage error.
pub fn connect(endpoint: &Endpoint) -> Result<Admin> {
    match Admin::connect(endpoint) {
        Ok(admin) => {
            Ok(admin
                .on_slow_retry(|error, timeout| warn(format_args!("{error}\n  Trying again for up to {timeout:?}."))))
        }
        Err(error @ ClientError::Invalid(_)) => Err(usage_error(error)),
        Err(error) => Err(error.into()),
    }
}

/// Overrides the keys that the producer would refuse. An application's file may set them, and they do not matter to a
/// tool that produces nothing.
pub(super) fn without_producer_keys(mut pairs: Pairs) -> Pairs {
    pairs.extend(
        [("transactional.id", ""), ("enable.idempotence", "false")].map(|(key, value)| (key.into(), value.into())),
    );
    pairs
}

/// Reads the properties, and warns of those that have no effect.
pub fn configure(pairs: Pairs, client: &ClientKind) -> Result<(ClientProperties, Endpoint)> {
    let properties = ClientProperties::from_pairs(pairs)?;
    properties.warnings(client).iter().for_each(warn);
    let servers = properties.bootstrap_servers.as_deref();
    let endpoint = properties.endpoint(servers.context("no broker is named: give --bootstrap-server HOST:PORT")?);
    Ok((properties, endpoint))
}

pub fn key_values(flag: &str, words: &[String]) -> Result<Pairs> {
    let pair = |(word, place): (&String, u32)| {
        // The word is not quoted in the error, since it may be half of a password.
        let (key, value) = word.split_once('=').with_context(|| format!("word {place} of {flag} is not KEY=VALUE"))?;
        Ok((key.trim().to_owned(), value.to_owned()))
    };
    words.iter().zip(1..).map(pair).collect()
}

/// Reads a broker's id, which may be one of a list that has spaces after its commas.
pub fn broker_id(text: &str) -> Result<i32> {
    text.trim().parse().ok().filter(|id| *id >= 0).context("expected a broker's id, which is a number from 0 up")
}

/// Reads a flag's number of bytes.
pub fn size(text: &str) -> Result<u64> {
    logwheel_harness::units::size(text, 0..=logwheel_harness::units::TIB)
}
