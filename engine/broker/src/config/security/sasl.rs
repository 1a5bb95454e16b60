//! A listener's `sasl.` keys, and its JAAS entries.

use std::{path::Path, time::Duration};

use logwheel_security::sasl::{
    KeySet, Mechanism, OwnLogin, PlainUsers, SaslSettings, TokenValidator,
    jaas::{self, Entry, Sections},
};

use super::listener::ListenerKeys;
use crate::config::{error::ConfigError, kind::items};

const JAAS_FILE: &str = "java.security.auth.login.config";
const JAAS_LINE: &str = "sasl.jaas.config";
const MECHANISMS: &str = "sasl.enabled.mechanisms";

/// How this node logs in to the listener of another.
#[derive(Clone, Copy)]
pub(in crate::config) struct NodeLogin<'a> {
    pub key: &'static str,
    pub mechanism: &'a str,
    pub is_for_quorum: bool,
}

pub(in crate::config) fn read_jaas_file(path: &str) -> Result<Sections, ConfigError> {
    if path.is_empty() {
        return Ok(Sections::new());
    }
    let sections = jaas::read_file(Path::new(path)).map_err(|problem| ConfigError::new(JAAS_FILE, problem))?;
    let mut values = sections.values().flatten().flat_map(|entry| entry.options.values());
    // Java would put a system property's value there.
    if values.any(|value| value.expose().contains("${")) {
        return Err(ConfigError::new(JAAS_FILE, "an option has a ${...} in it, which is not expanded here"));
    }
    Ok(sections)
}

pub(in crate::config) fn sasl_settings(
    keys: ListenerKeys<'_>,
    jaas_file: &Sections,
    node_login: Option<NodeLogin<'_>>,
) -> Result<(SaslSettings, Option<OwnLogin>), ConfigError> {
    let mut settings = SaslSettings::default();
    let own_login = node_login.map(|login| own_login(keys, jaas_file, login)).transpose()?;
    let is_for_quorum = node_login.is_some_and(|login| login.is_for_quorum);
    // Only nodes use the controller listener, and they have one mechanism.
    for name in items(if is_for_quorum { "PLAIN" } else { keys.get(MECHANISMS).0 }) {
        let unknown = || {
            keys.error(
                MECHANISMS,
                format!("{name} is not supported: list PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"),
            )
        };
        let mechanism = Mechanism::from_name(name).ok_or_else(unknown)?;
        let keys = ListenerKeys { mechanism: Some(mechanism), ..keys };
        let entry = entry_for(keys, jaas_file)?;
        match mechanism {
            Mechanism::Plain => {
                settings.plain_users = entry.as_ref().map(PlainUsers::from_entry).unwrap_or_default();
                // In Kafka only controllers listen for the quorum, so a broker's entry for that listener lists no user.
                if is_for_quorum && let Some(own) = &own_login {
                    settings.plain_users.add(&own.user, own.password.expose());
                }
                if settings.plain_users.is_empty() {
                    return Err(keys.error(JAAS_LINE, "PLAIN needs an entry with at least one user_NAME=\"PASSWORD\""));
                }
            }
            Mechanism::Scram(_) => {}
            // Kafka reads these options to decide which identity provider it trusts.
            Mechanism::OAuthBearer
                if entry.iter().flat_map(|entry| entry.options.keys()).any(|name| name.starts_with("ssl.")) =>
            {
                let problem =
                    "ssl. options are not supported: name the key set's authority in the variable SSL_CERT_FILE";
                return Err(keys.error(JAAS_LINE, problem));
            }
            Mechanism::OAuthBearer => settings.tokens = Some(token_validator(keys)?),
        }
        let longest = keys.get("connections.max.reauth.ms").number() as u64;
        settings.mechanisms.push((mechanism, (longest > 0).then(|| Duration::from_millis(longest))));
    }
    if settings.mechanisms.is_empty() {
        return Err(keys.error(MECHANISMS, "a SASL listener needs a mechanism"));
    }
    if let Some((login, own)) = node_login.zip(own_login.as_ref())
        && settings.mechanisms.iter().all(|(offered, _)| *offered != own.mechanism())
    {
        return Err(ConfigError::new(
            login.key,
            format!("it is not among the {MECHANISMS} of the listener {}", keys.listener),
        ));
    }
    Ok((settings, own_login))
}

/// As in Kafka, a line counts only with the prefixes of its listener and its mechanism, and then wins over the file.
fn entry_for(keys: ListenerKeys<'_>, jaas_file: &Sections) -> Result<Option<Entry>, ConfigError> {
    let class = keys.mechanism.expect("entries belong to mechanisms").login_module();
    let own_key = keys.prefixed(JAAS_LINE);
    if let Some(line) = keys.settings.get(&own_key) {
        return match &jaas::parse_entries(line).map_err(|problem| ConfigError::new(&own_key, problem))?[..] {
            [entry] if entry.class == class => Ok(Some(entry.clone())),
            _ => Err(ConfigError::new(&own_key, format!("it must have one entry, of {class}"))),
        };
    }
    let names = [format!("{}.KafkaServer", keys.listener.to_ascii_lowercase()), "KafkaServer".to_owned()];
    let entry = names
        .iter()
        .find_map(|name| jaas_file.get(name))
        .and_then(|entries| entries.iter().find(|entry| entry.class == class));
    if entry.is_none() && keys.mechanism == Some(Mechanism::Plain) && !keys.get(JAAS_LINE).0.is_empty() {
        return Err(keys.error(JAAS_LINE, format!("a broker reads it only as {own_key}")));
    }
    Ok(entry.cloned())
}

fn own_login(keys: ListenerKeys<'_>, jaas_file: &Sections, login: NodeLogin<'_>) -> Result<OwnLogin, ConfigError> {
    let mechanism = Mechanism::from_name(login.mechanism);
    let scram = match mechanism {
        Some(Mechanism::Plain) => None,
        Some(Mechanism::Scram(hash)) if !login.is_for_quorum => Some(hash),
        _ if login.is_for_quorum => {
            return Err(ConfigError::new(
                login.key,
                "it must be PLAIN, since SCRAM's users are kept by the quorum itself",
            ));
        }
        _ => return Err(ConfigError::new(login.key, "it must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")),
    };
    let keys = ListenerKeys { mechanism, ..keys };
    let options = entry_for(keys, jaas_file)?.map(|entry| entry.options).unwrap_or_default();
    let missing = || {
        keys.error(
            JAAS_LINE,
            "this node logs in to the others here, so it needs an entry with a username and a password",
        )
    };
    let (user, password) = options.get("username").zip(options.get("password")).ok_or_else(missing)?;
    Ok(OwnLogin { scram, user: user.expose().to_owned(), password: password.clone() })
}

/// Kafka takes unsigned tokens unless a validator's class is named. Here a key set is always needed.
fn token_validator(keys: ListenerKeys<'_>) -> Result<TokenValidator, ConfigError> {
    let get = |name: &str| keys.get(&format!("sasl.oauthbearer.{name}"));
    let error = |name: &str, problem: String| keys.error(&format!("sasl.oauthbearer.{name}"), problem);
    let url = get("jwks.endpoint.url").0;
    if !["file:", "http://", "https://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(error(
            "jwks.endpoint.url",
            "OAUTHBEARER takes only signed tokens, so it needs a file:, http: or https: URL".to_owned(),
        ));
    }
    for claim in ["audience", "issuer"] {
        let expected = format!("expected.{claim}");
        let waiver = format!("allow.unverified.{claim}");
        if items(get(&expected).0).next().is_none() && !get(&waiver).is_true() {
            return Err(error(
                &expected,
                format!("set it, or set sasl.oauthbearer.{waiver}=true to take a token of any {claim}"),
            ));
        }
    }
    let refresh_interval = Duration::from_millis(get("jwks.endpoint.refresh.ms").number() as u64);
    Ok(TokenValidator {
        keys: KeySet::fetch(url, refresh_interval).map_err(|problem| error("jwks.endpoint.url", problem))?,
        audiences: items(get("expected.audience").0).map(str::to_owned).collect(),
        issuer: Some(get("expected.issuer").0.to_owned()).filter(|issuer| !issuer.is_empty()),
        user_claim: get("sub.claim.name").0.to_owned(),
        clock_skew: Duration::from_secs(get("clock.skew.seconds").number() as u64),
    })
}
