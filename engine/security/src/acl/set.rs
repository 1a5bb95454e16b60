//! A cluster's ACLs, kept so that a decision visits only those of its resource and its principal.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::{Acl, PatternType, ResourceType, binding::WILDCARD};

pub(super) type ByPrincipal = OrdMap<Arc<str>, OrdSet<Acl>>;
type ByName = OrdMap<Arc<str>, ByPrincipal>;

/// Copies share what they have in common. No inner map is ever empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Acl>", into = "Vec<Acl>")]
pub struct AclSet {
    by_kind: OrdMap<(ResourceType, PatternType), ByName>,
    count: usize,
}

impl AclSet {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether nothing has changed since one set was cloned from the other. This visits no ACL.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.by_kind.ptr_eq(&other.by_kind)
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let of_principal =
            || self.by_kind.get(&(acl.resource_type, acl.pattern_type))?.get(&acl.name)?.get(&acl.principal);
        of_principal().is_some_and(|acls| acls.contains(acl))
    }

    pub fn insert(&mut self, acl: Acl) {
        let by_name = self.by_kind.entry((acl.resource_type, acl.pattern_type)).or_default();
        let acls = by_name.entry(acl.name.clone()).or_default().entry(acl.principal.clone()).or_default();
        self.count += usize::from(acls.insert(acl).is_none());
    }

    pub fn remove(&mut self, acl: &Acl) {
        let kind = (acl.resource_type, acl.pattern_type);
        let by_name = self.by_kind.entry(kind).or_default();
        let by_principal = by_name.entry(acl.name.clone()).or_default();
        let acls = by_principal.entry(acl.principal.clone()).or_default();
        self.count -= usize::from(acls.remove(acl).is_some());
        if acls.is_empty() {
            by_principal.remove(&acl.principal);
        }
        if by_principal.is_empty() {
            by_name.remove(&acl.name);
        }
        if by_name.is_empty() {
            self.by_kind.remove(&kind);
        }
    }

    /// The ACLs of one resource pattern come together.
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.by_kind.values().flat_map(OrdMap::values).flat_map(OrdMap::values).flatten()
    }

    pub(super) fn patterns(
        &self,
        kind: (ResourceType, PatternType),
    ) -> impl Iterator<Item = (&Arc<str>, &ByPrincipal)> {
        self.by_kind.get(&kind).into_iter().flatten()
    }

    /// Returns the ACLs of each pattern that covers the name.
    pub(super) fn covering<'a>(
        &'a self,
        resource_type: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a ByPrincipal> {
        let literals = self.by_kind.get(&(resource_type, PatternType::Literal));
        let prefixes = self.by_kind.get(&(resource_type, PatternType::Prefixed));
        let literals = [name, WILDCARD].into_iter().filter_map(move |name| literals?.get(name));
        literals.chain(prefixes.into_iter().flat_map(|prefixes| prefixes_of(prefixes, name)))
    }
}

/// No prefix of a name sorts after it. So each look-up finds a prefix, or shows how much of the name can still be one.
fn prefixes_of<'a>(prefixes: &'a ByName, mut rest: &'a str) -> impl Iterator<Item = &'a ByPrincipal> {
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let (nearest, acls) = prefixes.get_prev(rest)?;
            let shared = nearest.bytes().zip(rest.bytes()).take_while(|(left, right)| left == right).count();
            let is_prefix = shared == nearest.len();
            rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(usize::from(is_prefix)))];
            if is_prefix {
                return Some(acls);
            }
        }
        None
    })
}

impl From<Vec<Acl>> for AclSet {
    fn from(acls: Vec<Acl>) -> Self {
        let mut set = Self::default();
        for acl in acls {
            set.insert(acl);
        }
        set
    }
}

impl From<AclSet> for Vec<Acl> {
    fn from(set: AclSet) -> Self {
        set.iter().cloned().collect()
    }
}
