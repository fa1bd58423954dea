"""Who a caller is, and what that allows."""

import grp
import hashlib
import json
import os
import pwd
import shutil
import subprocess

import pytest

from harness import BUILD, rejected
from harness.kept import message_classes
from harness.team import Member, entries

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as another user")
NOBODY = pwd.getpwnam("nobody")
LAB, STAFF, UNNAMED_USER = 54321, 54322, 54323
CLIENTS = entries(ops={"admin": True}, alice={"upload": False, "devices": ["CPU:2", "/device:cpu:0"]}) | {
    "twice": {"token_sha256": [hashlib.sha256(token).hexdigest().upper() for token in (b"alice", b"second")]},
    "lab": {"groups": [LAB, "no-such-group"]},
    "staff": {"groups": STAFF},
    "nobodies": {"groups": [grp.getgrgid(NOBODY.pw_gid).gr_name]},
    "me": {"users": [os.geteuid()]},
    "guest": {"anonymous": True, "devices": []},
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    devices = [{"backend": "cpu", "memory": f"{size}GiB"} for size in (1, 2, 3)]
    daemon = serve_for_module(devices=devices, clients=CLIENTS)
    daemon.folder.chmod(0o755)
    (daemon.folder / "bin").mkdir()
    shutil.copy(BUILD / "bin/computectl", daemon.folder / "bin")
    shutil.copytree(BUILD / "lib", daemon.folder / "lib")
    return daemon


def ask(daemon, method, *metadata):
    reply = daemon.channel.unary_unary(f"/compute.v1.Compute/{method}")(b"", metadata=metadata)
    return message_classes()[f"compute.v1.{method}Response"].FromString(reply)


def name_of_process(daemon, user, group, *more_groups):
    command = [daemon.folder / "bin/computectl", "--address", daemon.address, "--json", "whoami"]
    output = subprocess.check_output(command, user=user, group=group, extra_groups=more_groups, env={})
    return json.loads(output)["name"]


def test_a_token_comes_before_the_user_and_the_first_entry_wins(daemon):
    assert daemon.query("whoami")["name"] == "me"
    assert Member(daemon, "alice").query("whoami")["name"] == "alice"
    assert ask(daemon, "GetCaller", ("authorization", "bearer  second")).name == "twice"


@pytest.mark.parametrize(
    "headers",
    [["Bearer hunter2"], ["Bearer"], [""], ["alice"], ["Basic alice"], ["Bearer ops", "Bearer alice"]],
)
def test_a_wrong_token_never_falls_back(daemon, headers):
    with rejected("UNAUTHENTICATED", "token"):
        ask(daemon, "GetCaller", *[("authorization", header) for header in headers])
    assert "refused GetCaller from user" in daemon.log and "hunter2" not in daemon.log


@needs_root
def test_each_member_of_a_group_is_a_client(daemon):
    assert name_of_process(daemon, NOBODY.pw_uid, LAB) == "lab/nobody"
    assert name_of_process(daemon, UNNAMED_USER, STAFF) == f"staff/{UNNAMED_USER}"
    assert name_of_process(daemon, UNNAMED_USER, STAFF, LAB) == f"lab/{UNNAMED_USER}"
    assert name_of_process(daemon, NOBODY.pw_uid, 1) == "nobodies/nobody"
    assert name_of_process(daemon, 0, LAB) == "me"
    assert name_of_process(daemon, UNNAMED_USER, 1) == "guest"
    assert 'no group "no-such-group"' in daemon.log


def test_a_refusal_names_the_setting(daemon):
    alice = Member(daemon, "alice")
    for method in "Reload", "Drain", "Resume", "ListCache", "ClearCache":
        with rejected("PERMISSION_DENIED", '"alice"', "`admin: true`"):
            ask(daemon, method, *alice.metadata)
    with rejected("PERMISSION_DENIED", "`upload: true`"):
        ask(daemon, "Upload", *alice.metadata)
    assert "refused Reload from user" in daemon.log


@pytest.mark.parametrize(
    ("visible", "gibibytes"),
    [
        (None, [3, 1]),
        ("cpu:1, /device:CPU:0", [1, 3]),
        ("cpu:1,cpu:*", [1, 3]),
        ("cpu:2,cuda:0,junk,cpu:1,cpu:1", [1]),
        ("", []),
    ],
)
def test_visible_devices_narrow_and_renumber_but_never_widen(daemon, visible, gibibytes):
    narrowing = [] if visible is None else [("compute-visible-devices", visible)]
    devices = ask(daemon, "ListDevices", *Member(daemon, "alice").metadata, *narrowing).devices
    expected = [(f"cpu:{number}", size << 30) for number, size in enumerate(gibibytes)]
    assert [(device.name, device.memory_total) for device in devices] == expected
