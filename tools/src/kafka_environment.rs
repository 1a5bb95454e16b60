//! The settings of `logwheel serve --from-env`, by the rules of the images `apache/kafka` and `confluentinc/cp-kafka`.
//!
//! No message here shows a variable's value, which may be a password.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use logwheel_client::parse_properties;

type Settings = BTreeMap<String, String>;

const PREFIX: &str = "KAFKA_";
const CLUSTER_ID: &str = "CLUSTER_ID";
/// These variables are for Java and for Kafka's scripts. One that ends in `_` stands for all that start so.
const NOT_KEYS: [&str; 10] = [
    "DEBUG",
    "GC_LOG_OPTS",
    "HEAP_OPTS",
    "HOME",
    "JMX_",
    "JVM_PERFORMANCE_OPTS",
    "LOG4J_",
    "OPTS",
    "TOOLS_LOG4J_LOGLEVEL",
    "VERSION",
];
/// A Kafka broker ignores these keys of clients, and Kafka's own examples set the first. As settings about security
/// they would stop the start.
const CLIENT_KEYS: [&str; 2] = ["security.protocol", "sasl.mechanism"];
/// Each of these keys names a file among the secrets, which is the store of the second key or holds its password.
const SECRET_FILES: [(&str, &str); 5] = [
    ("ssl.keystore.filename", "ssl.keystore.location"),
    ("ssl.keystore.credentials", "ssl.keystore.password"),
    ("ssl.key.credentials", "ssl.key.password"),
    ("ssl.truststore.filename", "ssl.truststore.location"),
    ("ssl.truststore.credentials", "ssl.truststore.password"),
];
const MAX_PASSWORD_BYTES: u64 = 64 << 10;

pub struct KafkaEnvironment {
    variables: Settings,
    /// The image's paths are under this one, which is `/` except in tests.
    root: PathBuf,
}

impl KafkaEnvironment {
    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>, root: &Path) -> anyhow::Result<Self> {
        let mut settings = Settings::new();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            let Some(key) = key_of(&name, &value.to_string_lossy()) else { continue };
            let value = value.to_str().ok_or_else(|| anyhow!("its value is not UTF-8")).and_then(unescape);
            let value = value.with_context(|| name.escape_debug().to_string())?;
            if name == CLUSTER_ID && value.is_empty() {
                continue;
            }
            // `CLUSTER_ID` wins over `KAFKA_CLUSTER_ID`, which Kafka ignores.
            if name == CLUSTER_ID || !settings.contains_key(&key) {
                settings.insert(key, value);
            }
        }
        Ok(Self { variables: settings, root: root.to_owned() })
    }

    /// Returns the file that Kafka's image reads, if one is mounted.
    pub fn mounted_file(&self) -> Option<PathBuf> {
        Some(self.root.join("mnt/shared/config/server.properties")).filter(|path| path.exists())
    }

    /// Returns the file's settings with the variables over them, and the image's defaults for what both leave out.
    pub fn apply_to(self, file: Vec<(String, String)>) -> anyhow::Result<Vec<(String, String)>> {
        let mut settings = Settings::from_iter(file);
        settings.extend(self.variables.clone());
        for key in CLIENT_KEYS.into_iter().filter(|key| self.variables.contains_key(*key)) {
            settings.remove(key);
            tracing::warn!("{key} is a key of clients, and has no effect here");
        }
        refuse_other_images(&settings)?;
        self.add_secret_files(&mut settings)?;
        add_default_listeners(&mut settings);
        let volume = self.root.join("var/lib/kafka/data");
        if !settings.contains_key("log.dirs") && !settings.contains_key("log.dir") && volume.is_dir() {
            settings.insert("log.dirs".to_owned(), volume.display().to_string());
        }
        Ok(settings.into_iter().collect())
    }

    /// The image reads these files if an advertised listener's name ends in `SSL`, and the trust store only if clients'
    /// certificates are asked for. With TLS under another name, or between brokers, they fill in for keys that are not
    /// set.
    fn add_secret_files(&self, settings: &mut Settings) -> anyhow::Result<()> {
        let is_named_ssl = get(settings, "advertised.listeners").contains("SSL://");
        let asks_clients = ["required", "requested"].contains(&get(settings, "ssl.client.auth"));
        let has_tls = is_named_ssl || has_tls_listener(settings);
        for (file_key, key) in SECRET_FILES {
            let Some(name) = settings.remove(file_key).filter(|name| !name.is_empty()) else { continue };
            let variable = format!("{PREFIX}{}", file_key.replace('.', "_").to_ascii_uppercase());
            let is_read_by_image = is_named_ssl && (asks_clients || !key.contains("truststore"));
            if !is_read_by_image && (!has_tls || settings.contains_key(key)) {
                let reason = if has_tls { format!("{key} is set") } else { "no listener has TLS".to_owned() };
                tracing::warn!("{variable} has no effect, since {reason}");
                continue;
            }
            let secrets = self.root.join("etc/kafka/secrets");
            let path = secrets.join(name.trim_start_matches('/'));
            let value = if key.ends_with(".password") {
                // The name is not shown, since it is a common mistake to give the password itself.
                read_password(&path)
                    .with_context(|| format!("{variable} must name a password's file in {}", secrets.display()))?
            } else {
                path.display().to_string()
            };
            settings.insert(key.to_owned(), value);
        }
        Ok(())
    }
}

fn get<'a>(settings: &'a Settings, key: &str) -> &'a str {
    settings.get(key).map_or("", String::as_str)
}

fn key_of(name: &str, value: &str) -> Option<String> {
    if name == CLUSTER_ID {
        return Some("cluster.id".to_owned());
    }
    let rest = name.strip_prefix(PREFIX)?;
    let is_listed = |listed: &&str| rest == *listed || (listed.ends_with('_') && rest.starts_with(listed));
    if NOT_KEYS.iter().any(is_listed) || is_service_link(name, value) {
        return None;
    }
    let between_dashes = |part: &str| Vec::from_iter(part.split("__").map(|word| word.replace('_', "."))).join("_");
    Some(Vec::from_iter(rest.to_ascii_lowercase().split("___").map(between_dashes)).join("-"))
}

/// Kubernetes describes to a pod each service whose name starts with `kafka`, as in `KAFKA_PORT_9092_TCP_ADDR`.
fn is_service_link(name: &str, value: &str) -> bool {
    let words = Vec::from_iter(name.split('_'));
    (words.last() == Some(&"PORT") && value.contains("://"))
        || words.windows(2).any(|pair| matches!(pair, ["SERVICE", "HOST" | "PORT"]))
        || words.windows(3).any(|three| matches!(three, ["PORT", _, "TCP" | "UDP" | "SCTP"]))
}

/// The image writes values into a properties file, so its escapes apply. A line break is kept, so that a PEM text is.
fn unescape(value: &str) -> anyhow::Result<String> {
    let mut line = "key=".to_owned();
    for part in value.trim().lines() {
        let is_continued = (part.len() - part.trim_end_matches('\\').len()) % 2 == 1;
        line.extend([part, if is_continued { "\n" } else { "\\n" }]);
    }
    Ok(parse_properties(&line)?.pop().map(|(_, value)| value).unwrap_or_default())
}

fn read_password(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    File::open(path)?.take(MAX_PASSWORD_BYTES).read_to_string(&mut text)?;
    unescape(text.trim_start_matches('\u{feff}'))
}

fn has_tls_listener(settings: &Settings) -> bool {
    let list = |key| get(settings, key).split(',').filter_map(|item| item.trim().split_once(':'));
    list("listeners").chain(list("advertised.listeners")).any(|(name, _)| {
        let mapped = list("listener.security.protocol.map").find(|(mapped, _)| mapped.eq_ignore_ascii_case(name));
        mapped.map_or(name, |(_, protocol)| protocol).to_ascii_uppercase().ends_with("SSL")
    })
}

/// These files would start as something else than they describe: without their security, or as several clusters.
fn refuse_other_images(settings: &Settings) -> anyhow::Result<()> {
    let has_listeners = settings.contains_key("listeners") || settings.contains_key("advertised.listeners");
    if !has_listeners && settings.keys().any(|key| key.starts_with("cfg.")) {
        bail!(
            "the KAFKA_CFG_ variables are those of Bitnami's image\n  Write them without CFG_, as in KAFKA_LISTENERS."
        );
    }
    let needs_other_brokers = get(settings, "offsets.topic.replication.factor") != "1";
    let has_quorum = settings.keys().any(|key| key.starts_with("controller.quorum."));
    if settings.contains_key("zookeeper.connect") && needs_other_brokers && !has_quorum {
        bail!(
            "KAFKA_ZOOKEEPER_CONNECT: brokers do not find each other through ZooKeeper here\n  List them in \
             KAFKA_CONTROLLER_QUORUM_VOTERS, or remove the variable if this is the only broker."
        );
    }
    Ok(())
}

fn add_default_listeners(settings: &mut Settings) {
    if !get(settings, "listeners").is_empty() {
        return;
    }
    if get(settings, "advertised.listeners").is_empty() {
        // A lone node is reached through a published port, and one of a cluster by its host's name.
        let host = if settings.keys().any(|key| key.starts_with("controller.quorum.")) { "" } else { "localhost" };
        settings.insert("advertised.listeners".to_owned(), format!("PLAINTEXT://{host}:9092"));
    }
    let on_every_interface = |listener: &str| match (listener.split_once("://"), listener.rsplit_once(':')) {
        (Some((name, _)), Some((_, port))) => format!("{name}://0.0.0.0:{port}"),
        _ => listener.to_owned(),
    };
    let listeners = Vec::from_iter(get(settings, "advertised.listeners").split(',').map(on_every_interface));
    settings.insert("listeners".to_owned(), listeners.join(","));
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Variables and settings are both written as `NAME=VALUE`.
    fn settings(root: &Path, variables: &[&str], file: &str) -> Result<Vec<String>, String> {
        let variables = variables.iter().map(|variable| variable.split_once('=').unwrap());
        let settings = KafkaEnvironment::new(variables.map(|(name, value)| (name.into(), value.into())), root)
            .and_then(|environment| environment.apply_to(parse_properties(file).unwrap()))
            .map_err(|error| format!("{error:#}"))?;
        let root = root.to_str().unwrap();
        Ok(settings.iter().map(|(key, value)| format!("{key}={}", value.replace(root, ""))).collect())
    }

    fn without_files(variables: &[&str], file: &str) -> Result<Vec<String>, String> {
        settings(tempfile::tempdir().unwrap().path(), variables, file)
    }

    #[test]
    fn variables_become_keys_and_win_over_the_file() {
        let variables = [
            "KAFKA_LISTENERS=A://:1",
            "KAFKA_LISTENER_NAME_A__B_SCRAM___SHA___256_SASL_JAAS_CONFIG=x required \\\n  a=\"\\u00e9\\\\\";\n",
            "KAFKA_SSL_KEYSTORE_KEY=one\r\ntwo",
            "KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=",
            "KAFKA_NUM_PARTITIONS= 3 ",
            "KAFKA_CLUSTER_ID=ignored",
            "CLUSTER_ID=ours",
        ];
        assert_eq!(
            without_files(&variables, "num.partitions=2\nnode.id=7").unwrap(),
            [
                "cluster.id=ours",
                "listener.name.a_b.scram-sha-256.sasl.jaas.config=x required a=\"é\\\";",
                "listeners=A://:1",
                "node.id=7",
                "num.partitions=3",
                "ssl.endpoint.identification.algorithm=",
                "ssl.keystore.key=one\ntwo",
            ]
        );
    }

    #[test]
    fn variables_of_java_clients_and_kubernetes_are_no_keys() {
        let variables = [
            "PATH=/bin",
            "CLUSTER_ID=",
            "KAFKA_OPTS=-Dx=y",
            "KAFKA_HEAP_OPTS=-Xmx1g",
            "KAFKA_JMX_PORT=9101",
            "KAFKA_LOG4J_LOGGERS=a=b",
            "KAFKA_SECURITY_PROTOCOL=SSL",
            "KAFKA_PORT=tcp://10.0.0.1:9092",
            "KAFKA_PORT_9092_TCP_ADDR=10.0.0.1",
            "KAFKA_SERVICE_HOST=10.0.0.1",
            "KAFKA_SSL_SERVICE_PORT_CLIENTS=9093",
        ];
        let defaults = ["advertised.listeners=PLAINTEXT://localhost:9092", "listeners=PLAINTEXT://0.0.0.0:9092"];
        assert_eq!(without_files(&variables, "").unwrap(), defaults);
    }

    #[test]
    fn listeners_follow_the_advertised_ones_and_data_goes_to_the_volume() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("var/lib/kafka/data")).unwrap();
        let advertised = "KAFKA_ADVERTISED_LISTENERS=IN://kafka:1,OUT://[::1]:2";
        assert_eq!(
            settings(root.path(), &[advertised], "").unwrap()[1..],
            ["listeners=IN://0.0.0.0:1,OUT://0.0.0.0:2", "log.dirs=/var/lib/kafka/data"]
        );
        assert_eq!(
            settings(root.path(), &[advertised], "listeners=IN://:3\nlog.dir=/data").unwrap()[1..],
            ["listeners=IN://:3", "log.dir=/data"]
        );
    }

    #[test]
    fn stores_and_their_passwords_are_read_from_the_secrets() {
        let root = tempfile::tempdir().unwrap();
        let secrets = root.path().join("etc/kafka/secrets");
        fs::create_dir_all(&secrets).unwrap();
        fs::write(secrets.join("creds"), "\u{feff}pass word\r\n\r\n").unwrap();
        let ssl_keys = |more: &[&str]| {
            let files = ["KAFKA_SSL_KEYSTORE_FILENAME=k.jks", "KAFKA_SSL_KEYSTORE_CREDENTIALS=creds"];
            let all = settings(root.path(), &[&files, more].concat(), "ssl.keystore.location=/own.jks");
            all.map(|all| Vec::from_iter(all.into_iter().filter(|setting| setting.starts_with("ssl."))))
        };
        let named_ssl = "KAFKA_ADVERTISED_LISTENERS=SASL_SSL://a:1";
        let (own, password) = ("ssl.keystore.location=/own.jks", "ssl.keystore.password=pass word");
        assert_eq!(ssl_keys(&[named_ssl]).unwrap(), ["ssl.keystore.location=/etc/kafka/secrets/k.jks", password]);
        let mapped = ["KAFKA_LISTENERS=OUT://:1", "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=OUT:SSL"];
        assert_eq!(ssl_keys(&mapped).unwrap(), [own, password]);
        assert_eq!(ssl_keys(&["KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=SSL:SSL"]).unwrap(), [own]);

        let error = ssl_keys(&[named_ssl, "KAFKA_SSL_KEY_CREDENTIALS=hunter2"]).unwrap_err();
        assert!(error.starts_with("KAFKA_SSL_KEY_CREDENTIALS must name") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn files_that_would_start_as_something_else_are_refused() {
        let zookeeper = "KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181";
        assert!(without_files(&[zookeeper], "").unwrap_err().contains("KAFKA_CONTROLLER_QUORUM_VOTERS"));
        assert!(without_files(&[zookeeper, "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1"], "").is_ok());
        assert!(without_files(&["KAFKA_CFG_LISTENERS=SASL_SSL://:1"], "").unwrap_err().contains("without CFG_"));
        let error = without_files(&["KAFKA_SSL_KEY_PASSWORD=hunter\\user"], "").unwrap_err();
        assert!(error.starts_with("KAFKA_SSL_KEY_PASSWORD: ") && !error.contains("hunter"), "{error}");
    }
}
