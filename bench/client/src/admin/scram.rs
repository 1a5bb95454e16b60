//! Lists, sets and deletes SCRAM credentials (KIP-554).

use std::collections::BTreeMap;

use logwheel_protocol::{
    ErrorCode,
    messages::{
        AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
        alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion},
        describe_user_scram_credentials_request::UserName,
    },
};
use logwheel_security::{
    Secret,
    sasl::{SCRAM_ITERATIONS, ScramCredential, ScramHash},
};

use super::client::{Admin, Destination};
use crate::{
    error::{Result, check_code, require},
    net::BlockingConnection,
    requests::text,
};

/// The iteration count of each credential, by user and hash.
type ScramUsers = BTreeMap<String, BTreeMap<ScramHash, i32>>;

pub struct ScramPassword {
    password: Secret,
    iterations: i32,
}

impl ScramPassword {
    pub fn new(password: Secret, iterations: i32) -> Result<Self> {
        let (least, most) = SCRAM_ITERATIONS.into_inner();
        require(SCRAM_ITERATIONS.contains(&iterations), format_args!("iterations must be from {least} to {most}"))?;
        require(!password.expose().is_empty(), "the password is empty")?;
        Ok(Self { password, iterations })
    }
}

impl Admin {
    /// Returns the credentials of one user, or of all. A user who has none is left out.
    pub fn describe_scram_users(&mut self, user: Option<&str>) -> Result<ScramUsers> {
        self.call(Destination::Any, |broker| describe(broker, user))
    }

    /// Sets a credential, or deletes it if there is no password. The broker gets only the salted password.
    pub fn alter_scram_user(&mut self, user: &str, hash: ScramHash, password: Option<&ScramPassword>) -> Result<()> {
        let mut request = AlterUserScramCredentialsRequest::default();
        if let Some(ScramPassword { password, iterations }) = password {
            let salt = ScramCredential::new_salt();
            let upsertion = ScramCredentialUpsertion::default()
                .with_name(text(user))
                .with_mechanism(hash as i8)
                .with_iterations(*iterations)
                .with_salted_password(hash.salt_password(password.expose(), &salt, *iterations).into())
                .with_salt(salt.into());
            request.upsertions.push(upsertion);
        } else {
            request.deletions.push(ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(hash as i8));
        }
        let brokers = self.brokers()?;
        self.call(Destination::Controller, |broker| {
            for result in broker.call(&request)?.results {
                let message = result.error_message.as_deref();
                check_code(result.error_code, message, format_args!("change the credentials of user '{user}'"))?;
            }
            Ok(())
        })?;
        let expected = password.map(|password| password.iterations);
        self.await_propagation(&brokers, &|broker| {
            Ok(describe(broker, Some(user))?.get(user).and_then(|shown| shown.get(&hash)).copied() == expected)
        });
        Ok(())
    }
}

fn describe(broker: &mut BlockingConnection, user: Option<&str>) -> Result<ScramUsers> {
    let mut users = ScramUsers::new();
    if broker.writer.version::<DescribeUserScramCredentialsRequest>().is_err() {
        return Ok(users);
    }
    let check = |code, message: Option<&str>| check_code(code, message, format_args!("describe SCRAM credentials"));
    let asked = user.map(|user| vec![UserName::default().with_name(text(user))]);
    let response = broker.call(&DescribeUserScramCredentialsRequest::default().with_users(asked))?;
    check(response.error_code, response.error_message.as_deref())?;
    for result in response.results.iter().filter(|result| result.error_code != ErrorCode::ResourceNotFound.code()) {
        check(result.error_code, result.error_message.as_deref())?;
        let credentials = result.credential_infos.iter();
        let known = credentials.filter_map(|info| Some((ScramHash::from_code(info.mechanism)?, info.iterations)));
        users.insert(result.user.to_string(), known.collect());
    }
    Ok(users)
}
