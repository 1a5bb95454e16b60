//! The quotas of users, clients and addresses.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use anyhow::{Context, Result, ensure};
use logwheel_protocol::messages::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest,
    alter_client_quotas_request::{EntityData, EntryData, OpData},
    describe_client_quotas_request::ComponentData,
    describe_client_quotas_response,
};
use logwheel_report::printable;

use super::flags::{Edits, Entity, EntityType, Name};
use crate::{
    client::{Cluster, To, check, text},
    failure::wrong_call,
    output::{java_number, joined},
};

/// The protocol's word for each type, and the one that is printed.
const WORDS: [(EntityType, &str, &str); 3] = [
    (EntityType::Users, "user", "user-principal"),
    (EntityType::Clients, "client-id", "client-id"),
    (EntityType::Ips, "ip", "ip"),
];

fn protocol_word(kind: EntityType) -> &'static str {
    WORDS.iter().find(|(known, ..)| *known == kind).expect("only these types have quotas").1
}

pub fn describe(cluster: &mut Cluster, entities: &[Entity]) -> Result<()> {
    let components = entities.iter().map(|(kind, name)| {
        let (match_type, name) = match name {
            Name::Given(name) => (0, Some(text(name))),
            Name::Default => (1, None),
            Name::Every => (2, None),
        };
        ComponentData::default()
            .with_entity_type(text(protocol_word(*kind)))
            .with_match_type(match_type)
            .with_match(name)
    });
    let request = DescribeClientQuotasRequest::default().with_components(components.collect()).with_strict(true);
    let entries = cluster.ask(To::Any, |broker| {
        ensure!(broker.session.version::<DescribeClientQuotasRequest>().is_ok(), "this broker has no quotas");
        let response = broker.call(&request)?;
        check(response.error_code, response.error_message.as_deref(), "describe quotas").map(|()| response.entries)
    })?;
    for line in entries.iter().flatten().map(entry_line).collect::<BTreeSet<_>>() {
        writeln!(io::stdout(), "{}", printable(&line))?;
    }
    Ok(())
}

fn entry_line(entry: &describe_client_quotas_response::EntryData) -> String {
    let parts = WORDS.iter().filter_map(|(_, word, printed)| {
        let name = &entry.entity.iter().find(|part| part.entity_type.as_str() == *word)?.entity_name;
        Some(name.as_ref().map_or_else(|| format!("the default {printed}"), |name| format!("{printed} '{name}'")))
    });
    let values: BTreeSet<_> =
        entry.values.iter().map(|quota| format!("{}={}", quota.key, java_number(quota.value))).collect();
    format!("Quota configs for {} are {}", joined(parts, ", "), joined(values, ", "))
}

pub fn alter(cluster: &mut Cluster, entities: &[Entity], edits: &Edits) -> Result<()> {
    let operation = |(key, value): (&String, &Option<String>)| {
        ensure!(!key.starts_with("SCRAM-"), "SCRAM credentials are not supported: use Kafka's kafka-configs.sh");
        let number = value.as_deref().map_or(Ok(0.0), str::parse).with_context(|| format!("{key} must be a number"))?;
        Ok(OpData::default().with_key(text(key)).with_value(number).with_remove(value.is_none()))
    };
    let operations = edits.iter().map(operation).collect::<Result<_>>().map_err(wrong_call)?;
    let parts = entities.iter().map(|(kind, name)| {
        let name = if let Name::Given(name) = name { Some(text(name)) } else { None };
        EntityData::default().with_entity_type(text(protocol_word(*kind))).with_entity_name(name)
    });
    let entry = EntryData::default().with_entity(parts.collect()).with_ops(operations);
    let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
    cluster.ask(To::Controller, |broker| {
        ensure!(broker.session.version::<AlterClientQuotasRequest>().is_ok(), "this broker has no quotas");
        let results = broker.call(&request)?.entries;
        results.iter().try_for_each(|result| check(result.error_code, result.error_message.as_deref(), "change quotas"))
    })
}
