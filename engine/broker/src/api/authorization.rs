//! How a handler asks the ACLs. It names a resource, and its API's row in the table says which operation that needs.
//!
//! A handler asks before it looks whether the resource exists, so that a refusal reveals nothing.

use std::sync::Arc;

use logwheel_cluster::Rejection;
use logwheel_protocol::{ErrorCode, TopicRef};
use logwheel_security::{
    acl::{CLUSTER_NAME, Operation, ResourceType},
    audit::record_refusal,
};

use super::context::{RequestContext, Rule};
use crate::metadata::{CachedTopic, MetadataCache};

const MAX_REMEMBERED_TOPICS: usize = 4_096;

#[derive(Clone, Copy)]
pub(super) enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
    Cluster,
}

impl<'a> Resource<'a> {
    fn type_and_name(self) -> (ResourceType, &'a str) {
        match self {
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(name) => (ResourceType::Group, name),
            Self::TransactionalId(name) => (ResourceType::TransactionalId, name),
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
        }
    }

    fn refusal(self) -> ErrorCode {
        match self {
            Self::Topic(_) => ErrorCode::TopicAuthorizationFailed,
            Self::Group(_) => ErrorCode::GroupAuthorizationFailed,
            Self::TransactionalId(_) => ErrorCode::TransactionalIdAuthorizationFailed,
            Self::Cluster => ErrorCode::ClusterAuthorizationFailed,
        }
    }
}

/// Gives a refusal its message, for the responses that have one beside each code.
pub(super) fn refused(code: ErrorCode) -> Rejection {
    Rejection::new(code, "Authorization failed.")
}

impl RequestContext<'_> {
    fn needed_for(&self, resource_type: ResourceType) -> Operation {
        let needs = if let Rule::Needs(needs) = self.rule { needs } else { &[] };
        needs.iter().find(|(listed, _)| *listed == resource_type).expect("the API's row names this type of resource").1
    }

    /// A refusal is logged and counted.
    pub(super) fn authorize(&self, resource: Resource<'_>) -> Result<(), ErrorCode> {
        self.authorize_to(self.needed_for(resource.type_and_name().0), resource)
    }

    /// As [`Self::authorize`], for an operation that only some requests of an API need, and that its row does not name.
    pub(super) fn authorize_to(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ErrorCode> {
        if self.may(operation, resource) {
            return Ok(());
        }
        let principal = self.client.session.principal();
        record_refusal(principal.name(), principal.host, operation, resource.type_and_name());
        Err(resource.refusal())
    }

    /// As [`Self::authorize`], where a no is not a refusal: it leaves an entry out of a list, or another right does as well.
    pub(super) fn is_authorized(&self, resource: Resource<'_>) -> bool {
        self.may(self.needed_for(resource.type_and_name().0), resource)
    }

    pub(super) fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.services.config.security.authorizer.as_ref().is_none_or(|authorizer| {
            let principal = self.client.session.principal();
            let allows = |cache: &MetadataCache| {
                authorizer.allows(&cache.image.security.acls, &principal, operation, resource.type_and_name())
            };
            self.services.metadata.with_cache(allows)
        })
    }

    pub(super) fn is_authorized_on_some_topic(&self) -> bool {
        self.services.config.security.authorizer.as_ref().is_none_or(|authorizer| {
            let acls = &self.services.metadata.cache().image.security.acls;
            let principal = self.client.session.principal();
            authorizer.allows_on_some(acls, &principal, self.needed_for(ResourceType::Topic), ResourceType::Topic)
        })
    }

    /// Returns a test that another core can run. Without an authorizer there is none.
    pub(super) fn describable_topics(&self) -> Option<impl Fn(&str) -> bool + Send + Sync + use<>> {
        let authorizer = self.services.config.security.authorizer.as_ref()?;
        let acls = self.services.metadata.with_cache(|cache| cache.image.security.acls.clone());
        let principal = self.client.session.principal().clone();
        Some(move |topic: &str| authorizer.allows(&acls, &principal, Operation::Describe, (ResourceType::Topic, topic)))
    }

    /// Looks a topic up for a client that is authorised for it. The connection remembers a yes until the metadata changes, so
    /// producing and fetching cost the same with any number of ACLs.
    pub(super) fn authorized_topic<'c>(
        &self,
        cache: &'c MetadataCache,
        topic: TopicRef<&str>,
    ) -> Result<&'c Arc<CachedTopic>, ErrorCode> {
        let found = cache.topic(topic);
        if self.services.config.security.authorizer.is_none() {
            return found;
        }
        let cached = match (found, topic) {
            (Ok(cached), _) => cached,
            (Err(unknown), TopicRef::Name(name)) => return self.authorize(Resource::Topic(name)).and(Err(unknown)),
            (Err(unknown), TopicRef::Id(_)) => return Err(unknown),
        };
        let current_offset = self.services.metadata.with_cache(|current| current.image.offset);
        let (offset, allowed) = &mut *self.client.allowed.borrow_mut();
        if std::mem::replace(offset, current_offset) != current_offset || allowed.len() > MAX_REMEMBERED_TOPICS {
            allowed.clear();
        }
        let key = (cached.topic.id, self.needed_for(ResourceType::Topic));
        if !allowed.contains(&key) {
            self.authorize(Resource::Topic(&cached.topic.name))?;
            allowed.insert(key);
        }
        Ok(cached)
    }

    /// Returns a bit for each operation that the client may do (KIP-430).
    pub(super) fn authorized_operations(&self, resource: Resource<'_>) -> i32 {
        if matches!(resource, Resource::Cluster) && !self.may(Operation::Describe, resource) {
            return 0;
        }
        let operations = resource.type_and_name().0.operations().iter();
        operations.filter(|operation| self.may(**operation, resource)).map(|operation| 1 << *operation as i32).sum()
    }
}
