//! `logwheel broker-api-versions`: Kafka's tool of that name.

use std::io::{self, Write};

use logwheel_client::Admin;
use logwheel_protocol::messages::{ApiKey, api_versions_response::ApiVersion};
use logwheel_report::printable;

use crate::{
    common::ConnectionFlags,
    failure::{CommandResult, Failures},
    output::joined,
};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  logwheel broker-api-versions --bootstrap-server 127.0.0.1:9092"
)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionFlags,
}

pub fn execute(args: &Args) -> CommandResult {
    print(&mut args.connection.connect()?)
}

pub fn print(admin: &mut Admin) -> CommandResult {
    let mut failures = Failures::default();
    for (id, broker) in admin.describe_cluster()?.brokers.into_iter().filter(|(_, broker)| !broker.is_fenced) {
        let Some(mut response) = failures.note(admin.api_versions(Some(id)).map_err(Into::into)) else { continue };
        response.api_keys.sort_by_key(|api| api.api_key);
        let rack = broker.rack.as_deref().unwrap_or("null");
        let node = printable(&format!("{} (id: {id} rack: {rack} isFenced: false)", broker.address));
        writeln!(io::stdout(), "{node} -> (\n\t{}\n)", joined(response.api_keys.iter().map(describe), ",\n\t"))?;
    }
    Ok(failures.exit_code())
}

fn describe(api: &ApiVersion) -> String {
    let &ApiVersion { api_key, min_version, max_version, .. } = api;
    let range =
        if min_version == max_version { min_version.to_string() } else { format!("{min_version} to {max_version}") };
    let Ok(key) = ApiKey::try_from(api_key) else { return format!("UNKNOWN({api_key}): {range}") };
    let known = key.valid_versions();
    let usable = if known.max < min_version {
        "unusable: node too new".to_owned()
    } else if known.min > max_version {
        "unusable: node too old".to_owned()
    } else {
        format!("usable: {}", known.max.min(max_version))
    };
    format!("{key:?}({api_key}): {range} [{usable}]")
}
