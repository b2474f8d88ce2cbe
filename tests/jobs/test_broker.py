from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from kombu import Connection

from lowtide.workers.broker import Transport


@pytest.fixture
def connect(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return lambda: Connection(transport=Transport)


def send(connect, numbers):
    with connect() as connection, connection.SimpleQueue("detect") as queue:
        for number in numbers:
            queue.put([number])


def receive(connect):
    numbers = []
    with (
        connect() as connection,
        connection.SimpleQueue("detect", no_ack=True) as queue,
        suppress(queue.Empty),
    ):
        while True:
            numbers += queue.get_nowait().payload
    return numbers


def test_workers_share_the_messages_in_order_and_leave_no_files(connect, tmp_path):
    send(connect, range(60))
    with ThreadPoolExecutor() as pool:
        shares = list(pool.map(receive, [connect] * 3))
    assert all(share == sorted(share) for share in shares)
    assert sorted(number for share in shares for number in share) == list(range(60))
    assert not list(tmp_path.glob("broker/*/*"))


def test_a_message_that_a_power_cut_emptied_holds_nothing_up(connect, tmp_path):
    send(connect, [1, 2])
    min(tmp_path.glob("broker/*/*")).write_text("")
    assert receive(connect) == [2]
