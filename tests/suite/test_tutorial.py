"""Each step of docs/tutorial.md. The tests share one instance of the application, and a second one that is killed."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.clients.confluent import ConfluentKafka
from tests.clients.groups import Group
from tests.clients.trades import Application, Event, application
from tests.clients.waiting import wait_until
from tests.support.brokers import Broker

TRADES = 30
READERS = ("risk", "positions", "compliance", "notifications")
GUARANTEES = ("at-most-once", "at-least-once", "exactly-once")
STALLED_ON = "T-5"

EACH_POLL = [0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8]
EVERY_FIVE = [0, 0, 0, 0, 0, 5, 5, 5, 5, 5, 10, 10]
# Each entry holds the group's offset as each of twelve records arrives, four to a poll, and its final offset.
COMMITS = {
    "record": (list(range(12)), 12),
    "batch": (EACH_POLL, 12),
    # Spring commits the rest when a poll finds nothing.
    "count": (EVERY_FIVE, 12),
    "count-time-by-count": (EVERY_FIVE, 12),
    "time-never": ([0] * 12, 0),
    # The two manual listeners acknowledge offsets 1, 5 and 9.
    "manual": ([0, 0, 0, 0, 2, 2, 2, 2, 6, 6, 6, 6], 10),
    "manual-immediate": ([0, 0, 2, 2, 2, 2, 6, 6, 6, 6, 10, 10], 10),
}
BY_THE_CLOCK = ("time-soon", "count-time-by-time", "auto-commit")


@pytest.fixture(scope="module")
def directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("trades")


@pytest.fixture(scope="module")
def main(module_broker: Broker, directory: Path) -> Iterator[Application]:
    with application(module_broker, directory) as started:
        started.wait_until_ready()
        started.type(f"start {' '.join(READERS)} clearing")
        send(started, TRADES)
        yield started


@pytest.fixture(scope="module")
def ack_modes(main: Application, module_broker: Broker) -> None:
    """Once the groups that commit by the clock have committed everything, the others have had time to commit too."""
    main.type("ack-modes")
    for group in [*COMMITS, *BY_THE_CLOCK]:
        main.wait_for(group, "saw")
    for group in BY_THE_CLOCK:
        wait_until_committed(Group(module_broker, group), {0: 12})


@pytest.fixture(scope="module")
def crash(main: Application, module_broker: Broker, directory: Path) -> dict[str, list[int]]:
    """Kills a second instance, and returns the partitions that each consumer of `settlement` had before that."""
    settlement = Group(module_broker, "settlement")
    with application(module_broker, directory, "--spring.profiles.active=doomed") as doomed:
        doomed.wait_until_ready()
        main.type("start settlement")
        doomed.type(f"start settlement transactional {' '.join(GUARANTEES)}")
        for group in ("transactional", *GUARANTEES):
            doomed.wait_for(group, "stalled")
        wait_until("the group has four consumers", lambda: len(settlement.owners()) == 4)
        wait_until_caught_up(main, module_broker, "settlement")
        before = settlement.owners()
        doomed.kill()
    main.type(f"start transactional audit {' '.join(GUARANTEES)}")
    return before


def sent(main: Application) -> list[Event]:
    return main.events("exchange", "sent")


def send(main: Application, count: int, command: str | None = None) -> list[Event]:
    before = len(sent(main))
    main.type(command or f"send {count}")
    main.wait_for("exchange", "sent", before + count)
    return sent(main)[before:]


def by_key(events: list[Event]) -> dict[str, list[Event]]:
    return {key: [event for event in events if event.key == key] for key in {event.key for event in events}}


def wait_until_committed(group: Group, offsets: dict[int, int]) -> None:
    wait_until(f"{group.name} has committed {offsets}", lambda: group.committed() == offsets)


def wait_until_caught_up(main: Application, broker: Broker, group: str) -> None:
    wait_until_committed(Group(broker, group), Counter(event.partition for event in sent(main)))


def assert_read_everything_in_order(main: Application, broker: Broker, group: str) -> None:
    wait_until_caught_up(main, broker, group)
    main.wait_for(group, "read", len(sent(main)))
    assert by_key(main.events(group, "read")) == by_key(sent(main))


def test_json_events_spread_over_three_partitions_by_key(
    main: Application, module_broker: Broker, confluent: ConfluentKafka
) -> None:
    stored = [
        Event(json.loads(record.value or b"")["id"], (record.key or b"").decode(), record.partition, offset)
        for offset, record in confluent.consume(module_broker.address, "trades", 3)
    ]
    assert by_key(stored) == by_key(sent(main))
    assert {event.partition for event in stored} == {0, 1, 2}
    assert all(len({event.partition for event in events}) == 1 for events in by_key(stored).values())


@pytest.mark.parametrize("group", READERS)
def test_each_group_reads_everything_in_order_for_each_key(
    main: Application, module_broker: Broker, group: str
) -> None:
    assert_read_everything_in_order(main, module_broker, group)


def test_a_group_added_later_replays_from_the_start(main: Application, module_broker: Broker) -> None:
    for group in READERS:
        wait_until_caught_up(main, module_broker, group)
    assert not main.said("analytics", "read")
    main.type("start analytics")
    assert_read_everything_in_order(main, module_broker, "analytics")


def test_a_poison_record_is_retried_three_times_and_set_aside_with_its_headers(
    main: Application, module_broker: Broker, confluent: ConfluentKafka
) -> None:
    [poison] = send(main, 1, "poison")
    assert poison.partition in {event.partition for event in send(main, 6)}
    wait_until_caught_up(main, module_broker, "clearing")
    main.wait_for("clearing", "read", len(sent(main)) - 1)
    assert main.events("clearing", "refused") == [poison] * 4
    assert by_key(main.events("clearing", "read")) == by_key([event for event in sent(main) if event != poison])

    [(_, letter)] = confluent.consume(module_broker.address, "trades-dlt", 3)
    assert (letter.partition, letter.key) == (poison.partition, poison.key.encode())
    assert json.loads(letter.value or b"") == {"id": poison.id, "symbol": poison.key, "quantity": -1}
    headers = dict(letter.headers)
    assert headers["venue"] == b"floor"
    assert headers["kafka_dlt-original-topic"] == b"trades"
    assert headers["kafka_dlt-original-partition"] == poison.partition.to_bytes(4)
    assert headers["kafka_dlt-original-offset"] == poison.offset.to_bytes(8)
    assert headers["kafka_dlt-original-consumer-group"] == b"clearing"
    assert headers["kafka_dlt-exception-cause-fqcn"] == b"java.lang.IllegalArgumentException"


def offsets_seen(main: Application, group: str) -> list[int]:
    [fields] = main.said(group, "saw")
    return [int(offset) for offset in fields["committed"].split(",")]


@pytest.mark.usefixtures("ack_modes")
@pytest.mark.parametrize("group", COMMITS)
def test_an_ack_mode_commits_when_it_should(main: Application, module_broker: Broker, group: str) -> None:
    on_the_way, last = COMMITS[group]
    assert offsets_seen(main, group) == on_the_way
    wait_until_committed(Group(module_broker, group), {0: last} if last else {})


@pytest.mark.usefixtures("ack_modes")
@pytest.mark.parametrize("group", BY_THE_CLOCK)
def test_a_commit_by_the_clock_comes_unasked_and_covers_only_what_is_finished(
    main: Application, module_broker: Broker, group: str
) -> None:
    finished = EACH_POLL if group == "auto-commit" else list(range(12))
    for offset, seen in enumerate(offsets_seen(main, group)):
        assert seen in finished[: offset + 1]
    assert Group(module_broker, group).committed() == {0: 12}


def test_a_fourth_consumer_is_idle_until_another_dies(
    main: Application, module_broker: Broker, crash: dict[str, list[int]]
) -> None:
    assert crash == {"doomed-0": [0], "main-0": [1], "main-1": [2], "main-2": []}
    settlement = Group(module_broker, "settlement")
    wait_until("the rest take over", lambda: settlement.owners() == {"main-0": [0], "main-1": [1], "main-2": [2]})

    later = send(main, 6)
    assert {event.partition for event in later} == {0, 1, 2}
    wait_until("they have read on", lambda: set(later) <= set(main.events("settlement", "read")))
    wait_until_caught_up(main, module_broker, "settlement")
    assert set(Counter(main.events("settlement", "read")).values()) == {1}


@pytest.mark.usefixtures("crash")
@pytest.mark.parametrize(("group", "bookings"), list(zip(GUARANTEES, [0, 2, 1], strict=True)))
def test_the_order_of_booking_and_committing_decides_what_a_crash_does(
    main: Application, module_broker: Broker, directory: Path, group: str, bookings: int
) -> None:
    expected = Counter({event.id: 1 for event in sent(main)} | {STALLED_ON: bookings})
    ledger = directory / "ledgers" / group
    wait_until_caught_up(main, module_broker, group)
    wait_until("the last trade is booked", lambda: len(ledger.read_text().split()) >= expected.total())
    assert Counter(ledger.read_text().split()) == expected
    if group == "exactly-once":
        main.wait_for(group, "skipped")
        assert [event.id for event in main.events(group, "skipped")] == [STALLED_ON]


@pytest.mark.usefixtures("crash")
def test_a_transaction_books_each_good_trade_once_through_a_crash_and_an_abort(
    main: Application, module_broker: Broker
) -> None:
    [poison] = send(main, 1, "poison")
    send(main, 6)
    wait_until_caught_up(main, module_broker, "transactional")
    wait_until("the poison trade is given up", lambda: {"id": poison.id} in main.said("transactional", "aborted"))

    def trades_in(topic: str, isolation_level: str) -> list[dict]:
        fetched = ConfluentKafka(isolation_level).consume(module_broker.address, topic, 3)
        return [json.loads(record.value or b"") for _, record in fetched]

    good = Counter(trade["id"] for trade in trades_in("trades", "read_committed") if trade["quantity"] > 0)
    # The dead instance's transaction holds the reader back until it has timed out.
    main.wait_for("audit", "read", good.total())
    assert Counter(event.id for event in main.events("audit", "read")) == good
    written = Counter(trade["id"] for trade in trades_in("bookings", "read_uncommitted"))
    assert (written[STALLED_ON], written[poison.id]) == (2, 1)
