//! The SCRAM credentials of users. No error quotes a key or a value, since either may be part of a password.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::{Admin, ConfigEdits, ScramPassword};
use logwheel_report::printable;
use logwheel_security::{
    Secret,
    sasl::{Mechanism, SCRAM_ITERATIONS, ScramHash},
};

use super::flags::{Entity, EntityType, Name};
use crate::output::joined;

pub struct CredentialEdit<'a> {
    user: &'a str,
    hash: ScramHash,
    /// Without a password the credential is deleted.
    password: Option<ScramPassword>,
}

pub fn describe(admin: &mut Admin, entities: &[Entity]) -> Result<()> {
    let user = match entities {
        [(EntityType::Users, Name::Given(user))] => Some(user.as_str()),
        [(EntityType::Users, Name::Every)] => None,
        _ => return Ok(()),
    };
    for (user, credentials) in admin.describe_scram_users(user)? {
        let shown = credentials
            .into_iter()
            .map(|(hash, iterations)| format!("{}=iterations={iterations}", Mechanism::Scram(hash).name()));
        let user = printable(&user);
        writeln!(io::stdout(), "SCRAM credential configs for user-principal '{user}' are {}", joined(shown, ", "))?;
    }
    Ok(())
}

/// Returns nothing if the edits are not about credentials.
pub fn parse_edits<'a>(entities: &'a [Entity], edits: &ConfigEdits) -> Result<Vec<CredentialEdit<'a>>> {
    if !edits.keys().any(|key| key.to_ascii_uppercase().starts_with("SCRAM-")) {
        return Ok(Vec::new());
    }
    let [(EntityType::Users, Name::Given(user))] = entities else {
        bail!("a SCRAM credential belongs to one user: give --user NAME, and no other entity");
    };
    let parse = |(key, value): (&String, &Option<String>)| {
        let Some(mechanism @ Mechanism::Scram(hash)) = Mechanism::from_name(key) else {
            bail!(
                "only SCRAM-SHA-256 and SCRAM-SHA-512 can be changed together: change quotas in another command\n  \
                 A credential is written SCRAM-SHA-512=[iterations=8192,password=PASSWORD]."
            );
        };
        let password = value.as_deref().map(parse_password).transpose().context(mechanism.name())?;
        Ok(CredentialEdit { user, hash, password })
    };
    edits.iter().map(parse).collect()
}

/// As in Kafka, the password comes last and takes the rest of the value, commas included.
fn parse_password(value: &str) -> Result<ScramPassword> {
    const FORM: &str = "it must be [password=PASSWORD] or [iterations=N,password=PASSWORD]";
    let (iterations, rest) = match value.strip_prefix("iterations=") {
        Some(rest) => rest.split_once(',').context(FORM)?,
        None => ("-1", value),
    };
    let iterations = match iterations.parse().ok().context(FORM)? {
        -1 => *SCRAM_ITERATIONS.start(),
        count => count,
    };
    let password = rest.trim_start().strip_prefix("password=").context(FORM)?;
    // What follows a comma would become part of the password, and nobody could then log in.
    for piece in password.split(',').skip(1).map(|piece| piece.trim_start().to_ascii_lowercase()) {
        ensure!(!piece.starts_with("iterations="), "iterations must come before the password");
        ensure!(!piece.starts_with("scram-sha-"), "in a file, each mechanism needs a line of its own");
    }
    Ok(ScramPassword::new(Secret::new(password), iterations)?)
}

pub fn alter(admin: &mut Admin, edits: &[CredentialEdit<'_>]) -> Result<()> {
    // A broker refuses a request that names a user twice, so each mechanism gets its own.
    for CredentialEdit { user, hash, password } in edits {
        admin.alter_scram_user(user, *hash, password.as_ref())?;
    }
    Ok(())
}
