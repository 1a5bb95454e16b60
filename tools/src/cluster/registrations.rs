//! Lists and removes the registrations of brokers.

use std::io::{self, Write};

use anyhow::Result;
use logwheel_client::Admin;
use logwheel_report::printable;

use crate::output::announce;

pub fn list(admin: &mut Admin, includes_fenced: bool) -> Result<()> {
    let brokers =
        admin.describe_cluster()?.brokers.into_iter().filter(|(_, broker)| includes_fenced || !broker.is_fenced);
    let mut rows = vec![["ID", "HOST", "PORT", "RACK", "STATE", "ENDPOINT_TYPE"].map(str::to_owned)];
    let mut rack_width = None;
    for (id, broker) in brokers {
        rack_width = rack_width.max(broker.rack.as_ref().map(|rack| rack.chars().count()));
        let state = if broker.is_fenced { "fenced" } else { "unfenced" };
        let rack = broker.rack.as_deref().unwrap_or("null");
        rows.push(
            [&id.to_string(), &broker.address.host, &broker.address.port.to_string(), rack, state, "broker"]
                .map(printable),
        );
    }
    let host_width = rows.iter().map(|[_, host, ..]| host.chars().count()).max().unwrap_or(0);
    let rack_width = rack_width.unwrap_or(10).max("RACK".len());
    for [id, host, port, rack, state, kind] in rows {
        writeln!(io::stdout(), "{id:10} {host:host_width$} {port:10} {rack:rack_width$} {state:10} {kind:15}")?;
    }
    Ok(())
}

pub fn unregister(admin: &mut Admin, id: i32) -> Result<()> {
    admin.unregister_broker(id)?;
    Ok(announce(format_args!("Broker {id} is no longer registered."))?)
}
