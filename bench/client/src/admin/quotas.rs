//! Reads and changes the quotas of users, clients and addresses (KIP-546).

pub use logwheel_protocol::messages::describe_client_quotas_response::EntryData as QuotaEntry;
use logwheel_protocol::{
    Request,
    messages::{
        AlterClientQuotasRequest, DescribeClientQuotasRequest,
        alter_client_quotas_request::{EntityData, EntryData, OpData},
        describe_client_quotas_request::ComponentData,
    },
};

use super::client::{Admin, Destination};
use crate::{
    error::{ClientError, Result, check_code},
    net::BlockingConnection,
    requests::text,
};

/// One part of what a quota applies to.
pub struct QuotaEntity<'a> {
    /// One of `user`, `client-id` and `ip`.
    pub kind: &'a str,
    pub name: QuotaName<'a>,
}

#[derive(Clone, Copy)]
pub enum QuotaName<'a> {
    Given(&'a str),
    Default,
    /// Matches every name. It is only for describing.
    Any,
}

impl Admin {
    pub fn describe_quotas(&mut self, entities: &[QuotaEntity<'_>]) -> Result<Vec<QuotaEntry>> {
        let components = entities.iter().map(|entity| {
            let (match_type, name) = match entity.name {
                QuotaName::Given(name) => (0, Some(text(name))),
                QuotaName::Default => (1, None),
                QuotaName::Any => (2, None),
            };
            ComponentData::default().with_entity_type(text(entity.kind)).with_match_type(match_type).with_match(name)
        });
        let request = DescribeClientQuotasRequest::default().with_components(components.collect()).with_strict(true);
        self.call(Destination::Any, |broker| {
            let response = call_quota_api(broker, &request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("describe quotas"))?;
            Ok(response.entries.unwrap_or_default())
        })
    }

    /// Sets each key to its value, or removes it if it has none.
    pub fn alter_quotas(&mut self, entities: &[QuotaEntity<'_>], edits: &[(&str, Option<f64>)]) -> Result<()> {
        let parts = entities.iter().map(|entity| {
            let name = if let QuotaName::Given(name) = entity.name { Some(text(name)) } else { None };
            EntityData::default().with_entity_type(text(entity.kind)).with_entity_name(name)
        });
        let operations = edits.iter().map(|(key, value)| {
            OpData::default().with_key(text(key)).with_value(value.unwrap_or(0.0)).with_remove(value.is_none())
        });
        let entry = EntryData::default().with_entity(parts.collect()).with_ops(operations.collect());
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        self.call(Destination::Controller, |broker| {
            for result in call_quota_api(broker, &request)?.entries {
                check_code(result.error_code, result.error_message.as_deref(), format_args!("change quotas"))?;
            }
            Ok(())
        })
    }
}

fn call_quota_api<R: Request>(broker: &mut BlockingConnection, request: &R) -> Result<R::Response> {
    if broker.writer.version::<R>().is_err() {
        return Err(ClientError::Unsupported("this broker has no quotas".to_owned()));
    }
    broker.call(request)
}
