//! TLS and SASL for brokers that the harness starts, with a certificate and a password that last for one run.

use anyhow::{Context, Result, anyhow};
use logwheel_client::ClientProperties;
use ring::rand::{self, SystemRandom};

/// A point keeps its protocol among its broker's configs under this key, so that reports compare protocols as they do
/// any other config. The broker itself is not given the key.
pub const SECURITY_PROTOCOL: &str = "security.protocol";
/// The keys of a client's security settings start with one of these.
pub const SECURITY_PREFIXES: [&str; 3] = ["security.", "sasl.", "ssl."];
const USER: &str = "bench";

/// What the nodes of one cluster and their clients need to trust each other.
pub struct ClusterSecurity {
    /// The name of the listener, which is that of its protocol.
    pub(super) listener: String,
    /// The text of a `server.properties`. It holds the private key and the password.
    pub(super) server_properties: String,
    client_properties: Vec<(&'static str, String)>,
}

impl ClusterSecurity {
    /// Takes `ssl`, `sasl_plaintext` or `sasl_ssl`. Followers and the quorum use the same protocol as the clients.
    pub fn generate(protocol: &str) -> Result<Self> {
        let listener = protocol.to_ascii_uppercase();
        let mut server = vec![format!("listener.security.protocol.map=CONTROLLER:{listener}")];
        let mut client = vec![(SECURITY_PROTOCOL, protocol.to_owned())];
        if protocol.ends_with("ssl") {
            let made =
                rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).context("cannot make a certificate")?;
            let certificate = made.cert.pem();
            let stores = [
                ("ssl.keystore.key", &made.signing_key.serialize_pem()),
                ("ssl.keystore.certificate.chain", &certificate),
                ("ssl.truststore.certificates", &certificate),
            ];
            server.extend(stores.map(|(key, pem)| format!("{key}={}", pem.replace('\n', "\\n"))));
            server.extend(["ssl.keystore.type=PEM".into(), "ssl.truststore.type=PEM".into()]);
            client.extend([("ssl.truststore.certificates", certificate), ("ssl.truststore.type", "PEM".into())]);
        }
        if protocol.starts_with("sasl") {
            // The mechanism costs nothing after the login, and the quorum takes only PLAIN.
            let random = rand::generate(&SystemRandom::new()).map_err(|_| anyhow!("cannot make a password"))?;
            let password = format!("{:032x}", u128::from_le_bytes(random.expose()));
            let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
            let login = format!(r#"{module} required username="{USER}" password="{password}""#);
            for name in [protocol, "controller"] {
                server
                    .push(format!(r#"listener.name.{name}.plain.sasl.jaas.config={login} user_{USER}="{password}";"#));
            }
            let keys = ["enabled.mechanisms", "mechanism.inter.broker.protocol", "mechanism.controller.protocol"];
            server.extend(keys.map(|key| format!("sasl.{key}=PLAIN")));
            client.extend([("sasl.mechanism", "PLAIN".into()), ("sasl.jaas.config", format!("{login};"))]);
        }
        Ok(Self { listener, server_properties: server.join("\n"), client_properties: client })
    }

    /// Returns these properties with their security settings replaced by those that this cluster needs.
    pub fn client_properties(&self, given: &ClientProperties) -> Result<ClientProperties> {
        let mut pairs = given.to_pairs();
        pairs.retain(|(key, _)| !SECURITY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
        pairs.extend(self.client_properties.iter().map(|(key, value)| ((*key).to_owned(), value.clone())));
        Ok(ClientProperties::from_pairs(pairs)?)
    }
}
