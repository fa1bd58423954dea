"""A busy device is kept for the requests that can still be answered in time."""

import numpy as np
import pytest

from harness import eventually, rejected
from harness.team import Member, devices_held, entries

OPS = '''op nap(x: f32[n]) -> (y: f32[n])
kernel nap on cpu """ int usleep(unsigned); usleep((unsigned)x[0]); y[0] = 1; """
op copy(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }
'''
LONG = 2_000_000  # microseconds


def nap(microseconds, size):
    return {"x": np.full(size, microseconds, np.float32)}


def queue_in_order(me, names_and_timeouts, size):
    calls = []
    with devices_held(me):
        for name, timeout in names_and_timeouts:
            hits = me.query("status")["plan_hits"]
            calls.append(me.send(name, nap(0, size), timeout=timeout))
            eventually(lambda hits=hits: me.query("status")["plan_hits"] > hits)
    return calls


@pytest.mark.long
def test_a_request_that_would_end_too_late_gives_way_only_to_another(serve):
    me = Member(serve({"ops.op": OPS}, clients=entries(me={"admin": True})), "me")
    for size in 1000, 100_000:
        me.infer("copy", nap(0, size))
        me.infer("nap", nap(0, size))
    me.infer("nap", nap(LONG, 100_000))

    def wait_between_others(size, *, followers):
        calls = queue_in_order(me, [("copy", 0), ("nap", LONG)] + [("copy", 0)] * followers, size)
        assert all(call.code().name == "OK" for call in calls[::2])
        return calls[1]

    with rejected("DEADLINE_EXCEEDED", "busy device"):
        wait_between_others(100_000, followers=1).result()
    assert wait_between_others(100_000, followers=0).code().name == "OK"
    me.infer("nap", nap(LONG, 100_000))
    assert wait_between_others(1000, followers=1).code().name == "OK"  # a larger run says nothing of it


def test_each_of_several_that_give_way_at_once_is_told(serve):
    me = Member(serve({"ops.op": OPS}, clients=entries(me={"admin": True})), "me")
    me.infer("copy", nap(0, 1))
    me.infer("nap", nap(0, 1))
    me.infer("nap", nap(LONG, 1))
    calls = queue_in_order(me, [("copy", 0), *[("nap", LONG)] * 3, ("copy", 0)], size=1)
    assert [call.code().name for call in calls] == ["OK", *["DEADLINE_EXCEEDED"] * 3, "OK"]
    assert not me.query("queue")
