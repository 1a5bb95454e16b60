//! Changing ACLs, SCRAM users and quotas. The broker that takes a request has checked its form.

use std::{collections::BTreeMap, sync::Arc};

use logwheel_protocol::ErrorCode;
use logwheel_security::{
    acl::{Acl, AclFilter},
    quota::{QuotaEntity, QuotaKey},
    sasl::{DecoyKey, ScramCredential, ScramHash},
};

use super::state::Controller;
use crate::{
    command::Rejection,
    image::{MetadataRecord, ScramCredentials, SecurityRecord},
};

// With these limits a snapshot stays well within the largest message between nodes.
const MAX_ACLS: usize = 100_000;
const MAX_SCRAM_USERS: usize = 20_000;
const MAX_QUOTA_ENTITIES: usize = 20_000;

impl Controller {
    fn emit_security(&mut self, record: SecurityRecord) {
        self.emit(MetadataRecord::Security(record));
    }

    pub(super) fn create_acl(&mut self, acl: &Acl) -> Result<(), Rejection> {
        let acls = &self.image().security.acls;
        if !acls.contains(acl) {
            check_room(acls.count(), MAX_ACLS, "ACLs")?;
            self.emit_security(SecurityRecord::Acl(acl.clone()));
        }
        Ok(())
    }

    pub(super) fn delete_acls(&mut self, filter: &AclFilter) -> Vec<Acl> {
        let matching: Vec<_> = self.image().security.acls.iter().filter(|acl| filter.matches(acl)).cloned().collect();
        for acl in &matching {
            self.emit_security(SecurityRecord::RemoveAcl(acl.clone()));
        }
        matching
    }

    pub(super) fn alter_scram_user(
        &mut self,
        user: &Arc<str>,
        hash: ScramHash,
        credential: Option<ScramCredential>,
    ) -> Result<(), Rejection> {
        let users = &self.image().security.scram_users;
        let mut credentials = users.get(user).cloned().unwrap_or_default();
        if credentials.remove(&hash).is_none() && credential.is_none() {
            return Err(Rejection::new(ErrorCode::ResourceNotFound, "The user has no such credential to delete."));
        }
        credentials.extend(credential.map(|credential| (hash, credential)));
        if !users.contains_key(user) {
            check_room(users.len(), MAX_SCRAM_USERS, "SCRAM users")?;
        }
        self.emit_security(SecurityRecord::ScramUser { user: user.clone(), credentials });
        Ok(())
    }

    pub(super) fn add_initial_user(&mut self, user: &Arc<str>, credentials: &ScramCredentials) {
        if self.image().security.initial_users.contains(user) {
            return;
        }
        self.emit_security(SecurityRecord::InitialUser(user.clone()));
        if !self.image().security.scram_users.contains_key(user) {
            self.emit_security(SecurityRecord::ScramUser { user: user.clone(), credentials: credentials.clone() });
        }
    }

    pub(super) fn set_scram_decoy_key(&mut self, key: &DecoyKey) {
        if self.image().security.scram_decoy_key.is_none() {
            self.emit_security(SecurityRecord::ScramDecoyKey(key.clone()));
        }
    }

    pub(super) fn alter_quotas(
        &mut self,
        entity: &QuotaEntity,
        changes: &BTreeMap<QuotaKey, Option<f64>>,
    ) -> Result<(), Rejection> {
        let quotas = &self.image().security.quotas.0;
        let mut values = quotas.get(entity).cloned().unwrap_or_default();
        values.retain(|key, _| !changes.contains_key(key));
        values.extend(changes.iter().filter_map(|(key, value)| Some((*key, (*value)?))));
        if !values.is_empty() && !quotas.contains_key(entity) {
            check_room(quotas.len(), MAX_QUOTA_ENTITIES, "entities with quotas")?;
        }
        self.emit_security(SecurityRecord::Quotas { entity: entity.clone(), values });
        Ok(())
    }
}

fn check_room(count: usize, limit: usize, what: &str) -> Result<(), Rejection> {
    if count >= limit {
        return Err(Rejection::new(ErrorCode::PolicyViolation, format!("A cluster can have at most {limit} {what}.")));
    }
    Ok(())
}
