//! Decides whether a principal may do something.

use std::{collections::HashSet, net::IpAddr};

use super::{Acl, AclSet, Operation, PatternType, Permission, ResourceType, set::ByPrincipal};

const USER_PREFIX: &str = "User:";
const ANY_USER: &str = "User:*";

#[derive(Clone, Debug, Default)]
pub struct Authorizer {
    pub super_users: HashSet<String>,
    /// This allows everything on a resource that no ACL of any principal covers.
    pub allows_if_no_acl_found: bool,
}

/// Who asks, and from where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    name: String,
    pub host: IpAddr,
}

impl Principal {
    pub fn new(user: &str, host: IpAddr) -> Self {
        Self { name: format!("{USER_PREFIX}{user}"), host }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn user(&self) -> &str {
        &self.name[USER_PREFIX.len()..]
    }

    fn acls_in<'a>(&'a self, pattern: &'a ByPrincipal, operation: Operation) -> impl Iterator<Item = &'a Acl> {
        let own = [self.name(), ANY_USER].into_iter().filter_map(|name| pattern.get(name)).flatten();
        own.filter(move |acl| acl.applies_to(operation, self.host))
    }
}

impl Authorizer {
    /// A deny wins over any allow.
    pub fn allows(
        &self,
        acls: &AclSet,
        principal: &Principal,
        operation: Operation,
        resource: (ResourceType, &str),
    ) -> bool {
        if self.super_users.contains(principal.name()) {
            return true;
        }
        let mut patterns = acls.covering(resource.0, resource.1).peekable();
        if patterns.peek().is_none() {
            return self.allows_if_no_acl_found;
        }
        let permissions = patterns.flat_map(|pattern| principal.acls_in(pattern, operation)).map(|acl| acl.permission);
        permissions.min() == Some(Permission::Allow)
    }

    /// Whether there is a name, used or not, on which the principal may do this (KIP-679).
    pub fn allows_on_some(
        &self,
        acls: &AclSet,
        principal: &Principal,
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        let allows = |name: &str| self.allows(acls, principal, operation, (resource_type, name));
        let named = |pattern_type| {
            let patterns = acls.patterns((resource_type, pattern_type));
            patterns.filter(|(_, pattern)| principal.acls_in(pattern, operation).next().is_some()).map(|(name, _)| name)
        };
        // A name that ends in a NUL stands for those that have no ACL of their own.
        allows("\0")
            || named(PatternType::Literal).any(|name| allows(name))
            || named(PatternType::Prefixed).any(|prefix| allows(&format!("{prefix}\0")))
    }
}
