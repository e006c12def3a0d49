"""Jobs through a link that is cut."""

import pytest

from mpcnode.net.channel import FRAME_BYTES
from mpcnode.net.lane import BUFFER_BYTES, Lane, Position, Stream
from mpcnode.proto.control_pb2 import JobQuery
from tests.support.nodes import ServedNode, assert_works, exit_codes, introduce, serving, submit_both, until
from tests.support.relay import Relay


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    folder, patience = tmp_path_factory.mktemp("nodes"), 'link = "near"\nreconnect_seconds = 6\n'
    bank = ServedNode(folder, "bank", True, patience)
    with Relay(bank.address, remembers=False) as relay:
        shop = ServedNode(folder, "shop", settings=f'{patience}[peers.bank]\naddress = "{relay.address}"')
        introduce(bank, shop)
        with serving(bank, shop):
            yield bank, shop, relay


def start_busy(bank, shop, name, gate):
    options = {"busy_until": str(gate)}
    return [job.reach("stage") for job in submit_both(bank, shop, name, options, options)]


def has_said(job, words):
    return any(words in event.notice for event in job.events)


def test_more_than_a_buffer_in_both_directions_through_resets(linked):
    bank, shop, relay = linked
    relay.cut_after = [relay.carried + megabytes * 10**6 for megabytes in range(1, 90, 11)]
    options = {"size": BUFFER_BYTES + 3 * FRAME_BYTES}
    assert exit_codes(*submit_both(bank, shop, "large", options, options)) == [0, 0] and not relay.cut_after


def test_a_job_waits_out_an_outage_and_a_cancellation_crosses_it(linked, tmp_path):
    bank, shop, relay = linked
    patient, cancelled = (start_busy(bank, shop, name, tmp_path / "go") for name in ("patient", "cancelled"))
    relay.is_down = True
    relay.cut()
    until(lambda: all(has_said(job, "was cut") for job in patient))
    bank.control.Cancel(JobQuery(key="cancelled"))
    (tmp_path / "go").touch()
    relay.is_down = False
    assert exit_codes(*patient, *cancelled) == [0, 0, 1, 3]
    assert all(has_said(job, "is back") for job in patient)


def test_a_longer_outage_ends_the_job(linked, tmp_path):
    bank, shop, relay = linked
    jobs = start_busy(bank, shop, "lost", tmp_path / "go")
    relay.is_down = True
    relay.cut()
    (tmp_path / "go").touch()
    assert exit_codes(*jobs) == [4, 4] and all("not back in 6 s" in job.message for job in jobs)
    relay.is_down = False
    assert_works(bank, shop)


@pytest.mark.parametrize("first", [0, 1])
def test_untrust_ends_the_job_at_once_on_both_sides(linked, first, tmp_path):
    one, other = linked[first], linked[1 - first]
    jobs = start_busy(one, other, "untrusted", tmp_path / "go")
    one.home.untrust(other.name)
    assert exit_codes(*jobs) == [3, 4] and not any("not back" in job.message for job in jobs)
    (tmp_path / "go").touch()
    one.home.trust(other.home.card_path)
    until(lambda: one.peer(other.name).connected and other.peer(one.name).connected)


def test_a_peer_that_comes_back_restarted_ends_the_job(linked, tmp_path):
    bank, shop, _ = linked
    bank.kill()
    config = bank.home.config_path
    config.write_text(config.read_text().replace("reconnect_seconds = 6", ""))
    bank.launch().ready()
    survivor, _ = start_busy(bank, shop, "restart", tmp_path / "go")
    shop.kill()
    shop.launch().ready()
    assert survivor.wait(20).exit_code == 4 and "restarted" in survivor.message


def test_a_new_stream_sends_the_very_frames_that_the_peer_has_not_read():
    lane, frames = Lane(lambda position: None), [bytes([number]) * 10 for number in range(5)]
    for frame in frames:
        lane.send(frame)
    lane.close()
    assert list(lane.outgoing(Stream(0)))[1:] == frames
    lane.hear(Position(read=3))
    number, *again = lane.outgoing(Stream(1))
    assert int.from_bytes(number, "little") == 3 and [*map(id, again)] == [*map(id, frames[3:])]
