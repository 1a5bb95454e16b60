"""Runs the broker's walk through its APIs against Apache Kafka, which shows that the walk expects Kafka's error codes.

The walk is engine/broker/tests/broker/security/rights.rs, and `cargo test` runs it against Logwheel. This command
builds it, so it takes no binary.
"""

import argparse
import os
import re
import subprocess
import sys

from tests.security.listeners import ANONYMOUS, PLAIN_MODULE, STANDARD_AUTHORIZER, Listeners
from tests.support.brokers import REPOSITORY, SCRIPTS, running
from tests.support.checks import progress
from tests.support.namespace import restart_with_only_loopback

CARGO_TEST = ["cargo", "test", "--locked", "--workspace", "--test", "broker"]
# The walk logs in as these users, with this password.
USERS = ["admin", *(f"u{number}" for number in range(200))]
PASSWORD = "open-sesame"
LISTENER = "SASL_PLAINTEXT"


def check() -> bool:
    argparse.ArgumentParser(sys.argv[0], description=__doc__).parse_args()
    os.chdir(REPOSITORY)
    subprocess.check_output([SCRIPTS / "fetch-kafka"])
    subprocess.check_call([*CARGO_TEST, "--no-run"])
    restart_with_only_loopback()
    listeners = Listeners({LISTENER: LISTENER})
    users = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
    properties = [
        "sasl.enabled.mechanisms=PLAIN",
        f"listener.name.{LISTENER.lower()}.plain.sasl.jaas.config={PLAIN_MODULE} required {users};",
        STANDARD_AUTHORIZER,
        f"super.users={ANONYMOUS};User:admin",
        "offsets.topic.num.partitions=1",
        "transaction.state.log.num.partitions=1",
    ]
    environment = os.environ | {"LOGWHEEL_TEST_BROKER": listeners.address(LISTENER)}
    progress("Apache Kafka logs each request that it refuses, and the walk's result follows that log")
    with running(listeners.command(None, properties)):
        walk = subprocess.run([*CARGO_TEST, "security::rights"], env=environment, stdout=subprocess.PIPE, text=True)
    print(walk.stdout)
    # Cargo also succeeds if no test has that name.
    return walk.returncode == 0 and re.search(r"ok\. [1-9]\d* passed", walk.stdout) is not None
