//! Puts into the metadata log what SCRAM needs before the first login: the key for unknown users' salts, and the user of
//! `sasl.scram.initial.user`, without whom nobody could log in to create the others.

use logwheel_cluster::{Command, Quorum, SecurityImage};
use logwheel_runtime::sleep;
use logwheel_security::sasl::{DecoyKey, Mechanism, ScramCredential, ScramHash};

use super::registered_broker::{PROPOSAL_TIMEOUT, RETRY_BACKOFF};
use crate::config::BrokerConfig;

/// Tries until it succeeds.
pub(crate) async fn set_up_scram(quorum: &Quorum, config: &BrokerConfig) {
    let commands = missing(&quorum.images().borrow().security, config);
    while !commands.is_empty() && quorum.propose(commands.clone(), PROPOSAL_TIMEOUT).await.is_err() {
        sleep(RETRY_BACKOFF).await;
    }
}

fn missing(image: &SecurityImage, config: &BrokerConfig) -> Vec<Command> {
    let mut commands = Vec::new();
    let mut mechanisms =
        config.secured_listeners().flat_map(|(_, security)| &security.sasl).flat_map(|sasl| &sasl.mechanisms);
    if image.scram_decoy_key.is_none() && mechanisms.any(|(mechanism, _)| matches!(mechanism, Mechanism::Scram(_))) {
        commands.push(Command::SetScramDecoyKey(DecoyKey::random()));
    }
    if let Some((user, password)) = &config.security.initial_user
        && !image.initial_users.contains(user)
    {
        let credentials = ScramHash::ALL.map(|hash| (hash, ScramCredential::from_password(hash, password.expose())));
        commands.push(Command::AddInitialUser { user: user.clone(), credentials: credentials.into() });
    }
    commands
}
