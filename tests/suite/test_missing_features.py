"""What docs/compatibility.md says that a Java client sees when it asks for something that the broker lacks."""

import json
from pathlib import Path

import pytest

from tests import clients
from tests.clients.interface import NewTopic
from tests.clients.kafka_tools import tool
from tests.clients.waiting import create_and_wait
from tests.support.brokers import Broker

PROGRAM = Path(clients.__file__).with_name("MissingFeatures.java")
ERRORS = {
    "delegation tokens": "UnsupportedVersionException: The node does not support DESCRIBE_DELEGATION_TOKEN",
    "share groups": "UnsupportedVersionException: The cluster does not support the share group protocol",
}


def test_each_ends_in_an_error_and_not_in_a_timeout(broker: Broker, topic: str, pytestconfig: pytest.Config) -> None:
    if pytestconfig.option.kafka:
        pytest.skip("Apache Kafka has these features")
    create_and_wait(broker, NewTopic(topic))
    outcomes = json.loads(tool(PROGRAM, broker, topic))
    assert {feature: outcomes[feature][: len(start)] for feature, start in ERRORS.items()} == ERRORS
