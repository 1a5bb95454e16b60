//! The security settings that all listeners share.

use std::{sync::Arc, time::Duration};

use logwheel_security::{MAX_NAME_BYTES, Secret, acl::Authorizer};

use crate::config::{error::ConfigError, kind::Checked};

#[derive(Debug)]
pub(crate) struct SecurityConfig {
    /// Without an authorizer, every client that has logged in may do everything.
    pub authorizer: Option<Authorizer>,
    pub initial_user: Option<(Arc<str>, Secret)>,
    pub max_login_frame_bytes: usize,
    pub max_pending_logins: usize,
    pub login_timeout: Duration,
    pub failed_login_delay: Duration,
}

impl SecurityConfig {
    pub(in crate::config) fn new<'a>(get: impl Fn(&str) -> Checked<'a>) -> Result<Self, ConfigError> {
        let milliseconds = |name| Duration::from_millis(get(name).number() as u64);
        let initial_user = match (get("sasl.scram.initial.user").0, get("sasl.scram.initial.password").0) {
            ("", "") => None,
            (user, password) if (1..=MAX_NAME_BYTES).contains(&user.len()) && !password.is_empty() => {
                Some((user.into(), Secret::new(password)))
            }
            _ => {
                let problem =
                    format!("it needs a name of up to {MAX_NAME_BYTES} bytes, and sasl.scram.initial.password");
                return Err(ConfigError::new("sasl.scram.initial.user", problem));
            }
        };
        Ok(Self {
            authorizer: authorizer(&get)?,
            initial_user,
            max_login_frame_bytes: get("sasl.server.max.receive.size").number() as usize,
            max_pending_logins: get("max.connections.before.login").number() as usize,
            login_timeout: milliseconds("connections.max.login.ms"),
            failed_login_delay: milliseconds("connection.failed.authentication.delay.ms"),
        })
    }
}

fn authorizer<'a>(get: impl Fn(&str) -> Checked<'a>) -> Result<Option<Authorizer>, ConfigError> {
    // The names are split at semicolons, since a certificate's subject has commas.
    let super_users = get("super.users").0.split(';').map(str::trim).filter(|name| !name.is_empty());
    if let Some(name) = super_users
        .clone()
        .find(|name| !name.starts_with("User:") || name.contains(",User:") || name.contains(", User:"))
    {
        return Err(ConfigError::new("super.users", format!("{name:?} is not of the form User:NAME;User:NAME")));
    }
    if get("authorizer.class.name").0.is_empty() {
        let problem = "authorizer.class.name is not set, so everyone may do everything: set it, or remove this key";
        return if super_users.count() > 0 { Err(ConfigError::new("super.users", problem)) } else { Ok(None) };
    }
    Ok(Some(Authorizer {
        super_users: super_users.map(str::to_owned).collect(),
        allows_if_no_acl_found: get("allow.everyone.if.no.acl.found").is_true(),
    }))
}
