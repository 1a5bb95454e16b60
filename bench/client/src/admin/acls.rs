//! Lists, creates and deletes ACLs (KIP-140).

use std::collections::BTreeSet;

use logwheel_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest, create_acls_request::AclCreation,
    delete_acls_request::DeleteAclsFilter,
};
use logwheel_security::acl::{Acl, AclFilter, Operation, PatternFilter, PatternType, Permission, ResourceType};

use super::client::{Admin, Destination};
use crate::{
    error::{ClientError, Result, check_code},
    net::BlockingConnection,
    requests::text,
};

/// In a filter, this code matches every resource type, pattern type, operation or permission.
const ANY: i8 = 1;
const MATCH: i8 = 2;

impl Admin {
    pub fn describe_acls(&mut self, filter: &AclFilter) -> Result<BTreeSet<Acl>> {
        self.call(Destination::Any, |broker| describe(broker, filter))
    }

    /// Creates ACLs that `scope` matches, and waits until the brokers show them.
    pub fn create_acls(&mut self, acls: &[Acl], scope: &AclFilter) -> Result<()> {
        let creations = acls.iter().map(|acl| {
            AclCreation::default()
                .with_resource_type(acl.resource_type as i8)
                .with_resource_name(text(&acl.name))
                .with_resource_pattern_type(acl.pattern_type as i8)
                .with_principal(text(&acl.principal))
                .with_host(text(&acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        });
        let request = CreateAclsRequest::default().with_creations(creations.collect());
        let brokers = self.brokers()?;
        self.call(Destination::Controller, |broker| {
            for result in broker.call(&request)?.results {
                check_code(result.error_code, result.error_message.as_deref(), format_args!("add an ACL"))?;
            }
            Ok(())
        })?;
        self.await_propagation(&brokers, &|broker| {
            describe(broker, scope).map(|shown| acls.iter().all(|acl| shown.contains(acl)))
        });
        Ok(())
    }

    /// Returns how many ACLs were deleted, once the brokers no longer show them.
    pub fn delete_acls(&mut self, filters: &[AclFilter]) -> Result<usize> {
        let request = DeleteAclsRequest::default().with_filters(filters.iter().map(wire_filter).collect());
        let brokers = self.brokers()?;
        let deleted = self.call(Destination::Controller, |broker| {
            let mut deleted = 0;
            for result in broker.call(&request)?.filter_results {
                check_code(result.error_code, result.error_message.as_deref(), format_args!("remove ACLs"))?;
                for acl in result.matching_acls {
                    check_code(acl.error_code, acl.error_message.as_deref(), format_args!("remove an ACL"))?;
                    deleted += 1;
                }
            }
            Ok(deleted)
        })?;
        self.await_propagation(&brokers, &|broker| {
            filters.iter().try_fold(true, |are_gone, filter| Ok(are_gone && describe(broker, filter)?.is_empty()))
        });
        Ok(deleted)
    }
}

fn wire_filter(filter: &AclFilter) -> DeleteAclsFilter {
    let pattern_type = match filter.pattern {
        PatternFilter::Any => ANY,
        PatternFilter::Match => MATCH,
        PatternFilter::Only(pattern_type) => pattern_type as i8,
    };
    DeleteAclsFilter::default()
        .with_resource_type_filter(filter.resource_type.map_or(ANY, |resource_type| resource_type as i8))
        .with_resource_name_filter(filter.name.as_deref().map(text))
        .with_pattern_type_filter(pattern_type)
        .with_principal_filter(filter.principal.as_deref().map(text))
        .with_host_filter(filter.host.as_deref().map(text))
        .with_operation(filter.operation.map_or(ANY, |operation| operation as i8))
        .with_permission_type(filter.permission.map_or(ANY, |permission| permission as i8))
}

fn describe(broker: &mut BlockingConnection, filter: &AclFilter) -> Result<BTreeSet<Acl>> {
    let filter = wire_filter(filter);
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(filter.resource_type_filter)
        .with_resource_name_filter(filter.resource_name_filter)
        .with_pattern_type_filter(filter.pattern_type_filter)
        .with_principal_filter(filter.principal_filter)
        .with_host_filter(filter.host_filter)
        .with_operation(filter.operation)
        .with_permission_type(filter.permission_type);
    let response = broker.call(&request)?;
    check_code(response.error_code, response.error_message.as_deref(), format_args!("list ACLs"))?;
    let acls = response.resources.iter().flat_map(|resource| {
        resource.acls.iter().map(|entry| {
            Some(Acl {
                resource_type: ResourceType::from_code(resource.resource_type)?,
                pattern_type: PatternType::from_code(resource.pattern_type)?,
                name: resource.resource_name.as_str().into(),
                principal: entry.principal.as_str().into(),
                host: entry.host.as_str().into(),
                operation: Operation::from_code(entry.operation)?,
                permission: Permission::from_code(entry.permission_type)?,
            })
        })
    });
    let unknown = || ClientError::Protocol("an ACL has a resource type or an operation that is unknown".to_owned());
    acls.collect::<Option<_>>().ok_or_else(unknown)
}
