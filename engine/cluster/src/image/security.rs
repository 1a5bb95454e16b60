//! The part of the image that says who may log in, and what they may do.

use std::{collections::BTreeMap, sync::Arc};

use imbl::{OrdMap, OrdSet};
use logwheel_security::{
    acl::{Acl, AclSet},
    quota::{QuotaEntity, QuotaSet, QuotaValues},
    sasl::{DecoyKey, ScramCredential, ScramHash},
};
use serde::{Deserialize, Serialize};

pub type ScramCredentials = BTreeMap<ScramHash, ScramCredential>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecurityImage {
    pub acls: AclSet,
    /// A user is here only while it has a credential.
    pub scram_users: OrdMap<Arc<str>, ScramCredentials>,
    /// A node's settings have created these users, and do not bring one back that has been deleted.
    pub initial_users: OrdSet<Arc<str>>,
    /// The first node that offers SCRAM sets this.
    pub scram_decoy_key: Option<DecoyKey>,
    pub quotas: QuotaSet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecurityRecord {
    Acl(Acl),
    RemoveAcl(Acl),
    /// These credentials replace all that the user had.
    ScramUser {
        user: Arc<str>,
        credentials: ScramCredentials,
    },
    InitialUser(Arc<str>),
    ScramDecoyKey(DecoyKey),
    /// These quotas replace all that the entity had.
    Quotas {
        entity: QuotaEntity,
        values: QuotaValues,
    },
}

impl SecurityImage {
    pub(super) fn replay(&mut self, record: &SecurityRecord) {
        match record.clone() {
            SecurityRecord::Acl(acl) => self.acls.insert(acl),
            SecurityRecord::RemoveAcl(acl) => self.acls.remove(&acl),
            SecurityRecord::ScramUser { user, credentials } if credentials.is_empty() => {
                drop(self.scram_users.remove(&user))
            }
            SecurityRecord::ScramUser { user, credentials } => drop(self.scram_users.insert(user, credentials)),
            SecurityRecord::InitialUser(user) => drop(self.initial_users.insert(user)),
            SecurityRecord::ScramDecoyKey(key) => self.scram_decoy_key = Some(key),
            SecurityRecord::Quotas { entity, values } if values.is_empty() => drop(self.quotas.0.remove(&entity)),
            SecurityRecord::Quotas { entity, values } => drop(self.quotas.0.insert(entity, values)),
        }
    }
}
