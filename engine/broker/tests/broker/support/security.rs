//! These helpers log in, and manage users, ACLs and quotas.

use logwheel_security::{Secret, sasl::OwnLogin};
pub use logwheel_security::{
    acl::{Operation, ResourceType},
    sasl::ScramHash,
};

use super::*;

pub const AUTHORIZER: &str = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
pub const PASSWORD: &str = "open-sesame";
pub const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

/// A right is an operation on one resource.
pub type Right = (Operation, ResourceType, &'static str);

/// Starts a broker whose listener has PLAIN for these users, and SCRAM. `admin` is a super user, if there are ACLs.
pub fn start_with_sasl(users: &[String], settings: &[&str]) -> Broker {
    let users = String::from_iter(users.iter().map(|user| format!(" user_{user}={PASSWORD}")));
    let entry =
        format!("listener.name.sasl_plaintext.plain.sasl.jaas.config={PLAIN_MODULE} user_admin={PASSWORD}{users};");
    let usual = [
        "listeners=SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "connection.failed.authentication.delay.ms=0",
        &entry,
        if settings.contains(&AUTHORIZER) { "super.users=User:admin" } else { "super.users=" },
        METRICS,
    ];
    Broker::start(&[&usual, settings].concat())
}

pub fn logged_in(address: &str, user: &str) -> Client {
    let mut client = Client::connect(address);
    client.log_in(None, user, PASSWORD).unwrap();
    client
}

pub fn allow(user: &str, (operation, resource_type, name): Right) -> create_acls_request::AclCreation {
    create_acls_request::AclCreation::default()
        .with_resource_type(resource_type as i8)
        .with_resource_name(text(name))
        .with_principal(text(&format!("User:{user}")))
        .with_host(text("*"))
        .with_operation(operation as i8)
        .with_permission_type(3)
}

pub fn describe_acls_of(user: &str) -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(1)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(1)
        .with_principal_filter(Some(text(&format!("User:{user}"))))
        .with_host_filter(None)
        .with_operation(1)
        .with_permission_type(1)
}

pub fn delete_acls_of(user: &str) -> DeleteAclsRequest {
    let filter = delete_acls_request::DeleteAclsFilter::default()
        .with_resource_type_filter(1)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(1)
        .with_principal_filter(Some(text(&format!("User:{user}"))))
        .with_host_filter(None)
        .with_operation(1)
        .with_permission_type(1);
    DeleteAclsRequest::default().with_filters(vec![filter])
}

/// A value of `None` removes the quota.
pub fn set_quota(entity: &[(&str, Option<&str>)], key: &str, value: Option<f64>) -> AlterClientQuotasRequest {
    use alter_client_quotas_request::{EntityData, EntryData, OpData};
    let parts = entity
        .iter()
        .map(|(kind, name)| EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text)));
    let change = OpData::default().with_key(text(key)).with_value(value.unwrap_or(0.0)).with_remove(value.is_none());
    AlterClientQuotasRequest::default()
        .with_entries(vec![EntryData::default().with_entity(parts.collect()).with_ops(vec![change])])
}

pub fn set_password(user: &str, hash: ScramHash, password: &str, iterations: i32) -> AlterUserScramCredentialsRequest {
    let upsertion = alter_user_scram_credentials_request::ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(hash as i8)
        .with_iterations(iterations)
        .with_salt("salt".into())
        .with_salted_password(hash.salt_password(password, b"salt", iterations).into());
    AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion])
}

pub fn delete_password(user: &str, hash: ScramHash) -> AlterUserScramCredentialsRequest {
    let deletion = alter_user_scram_credentials_request::ScramCredentialDeletion::default().with_name(text(user));
    AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion.with_mechanism(hash as i8)])
}

impl Client {
    /// Logs in by SCRAM, or else by PLAIN. Returns the session's length in milliseconds, or the error with its message.
    pub fn log_in(&mut self, scram: Option<ScramHash>, user: &str, password: &str) -> Result<i64, (ErrorCode, String)> {
        let login = OwnLogin { scram, user: user.to_owned(), password: Secret::new(password) };
        let handshake = self.call(&SaslHandshakeRequest::default().with_mechanism(text(login.mechanism().name())));
        outcome(handshake.error_code, ()).map_err(|code| (code, String::new()))?;
        let (mut exchange, mut message) = login.begin();
        loop {
            let response = self.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()));
            outcome(response.error_code, ()).map_err(|code| (code, response.error_message.unwrap().to_string()))?;
            match exchange.step(&response.auth_bytes).unwrap() {
                Some(next) => message = next,
                None => return Ok(response.session_lifetime_ms),
            }
        }
    }

    /// Begins a login by SCRAM, and returns the salt and the iterations of its challenge.
    pub fn salt_of(mut self, user: &str) -> String {
        self.call(&SaslHandshakeRequest::default().with_mechanism(text("SCRAM-SHA-256")));
        let first = SaslAuthenticateRequest::default().with_auth_bytes(format!("n,,n={user},r=nonce").into());
        str::from_utf8(&self.call(&first).auth_bytes).unwrap().split_once(",s=").unwrap().1.to_owned()
    }

    /// Returns whether a request closes the connection.
    pub fn is_session_over(&mut self) -> bool {
        let in_flight = self.send(&metadata(&[]));
        if self.is_closed() {
            return true;
        }
        self.receive::<MetadataRequest>(in_flight);
        false
    }

    pub fn grant(&mut self, user: &str, rights: &[Right]) {
        let request =
            CreateAclsRequest::default().with_creations(rights.iter().map(|right| allow(user, *right)).collect());
        assert!(self.call(&request).results.iter().all(|result| result.error_code == 0));
    }
}
