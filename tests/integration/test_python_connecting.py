"""The Python client finds its daemon, and proves who it is, as computectl does."""

import os
import re
import socket
from types import SimpleNamespace

import pytest

import compute_client
from compute_client import InvalidArgumentError, _settings, connect
from harness import Daemon
from harness.certificates import authority, issue, tcp_addresses
from harness.team import entries

pytestmark = pytest.mark.usefixtures("no_client_settings")


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ca = authority(folder, "ca")
    server = issue(folder, "server", ca, "subjectAltName=IP:127.0.0.1")
    return SimpleNamespace(ca=ca, server=server, carol=issue(folder, "carol", ca))


@pytest.fixture(scope="module")
def daemon(pki):
    """Each client sees another number of devices, which tells who it was taken for."""
    clients = entries(**{"0123": {"devices": ["cpu:0"]}, "bob": {"devices": []}})
    served = Daemon(clients=clients | {"carol": {"certificate": "carol"}}, devices=[{"backend": "cpu"}] * 2)
    tls = {"cert": str(pki.server.path), "key": str(pki.server.key), "client_ca": str(pki.ca.path)}
    sockets = [{"unix": str(served.socket)}, {"unix": str(served.folder / "a b?%41#é.sock")}]
    served.configure(listen=[*sockets, {"tcp": "127.0.0.1:0", "tls": tls}, {"tcp": "127.0.0.1:00"}])
    with served:
        served.tls, served.clear = tcp_addresses(served)
        yield served


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "computed").mkdir()
    return tmp_path / "computed/client.yaml"


def who(*address, **settings):
    with connect(*address, **settings) as client:
        return ["bob", "0123", "carol"][len(client.devices())]


def test_arguments_win_over_variables_and_those_over_the_file(daemon, settings_file, monkeypatch):
    settings_file.write_bytes(f"\ufeffaddress: {daemon.address}\r\ntoken: 0123 # mine\r\nca:\r\n".encode())
    assert who() == "0123"
    monkeypatch.setenv("COMPUTED_TOKEN", "bob")
    assert (who(), who(token="0123")) == ("bob", "0123")
    with pytest.raises(compute_client.UnauthenticatedError):
        who(token="wrong")


@pytest.mark.parametrize(
    "data",
    [
        "\u00a0\u00a0token:\u00a00123\u00a0\n".encode(),
        "token: 0123\r\n".encode("utf-16"),
        b"---\rtoken: ' 0123 '\rca: null\rvisible_devices: ~\r---\r",
    ],
)
def test_both_clients_read_a_file_however_it_was_saved(daemon, settings_file, data):
    settings_file.write_bytes(data)
    assert who(daemon.address) == "0123"
    theirs = daemon.write("computed/client.yaml", data)
    assert len(daemon.query("devices")) == 1
    theirs.unlink()


def test_every_kind_of_address(daemon, pki, settings_file, monkeypatch):
    assert who(f"unix:{daemon.folder}/a b?%41#é.sock", token="bob") == "bob"
    assert who(daemon.clear, token="bob") == "bob"
    secure = f"tls://{daemon.tls}"
    assert who(secure, ca=pki.ca.path, token="bob") == "bob"
    with pytest.raises(compute_client.UnavailableError, match="over TLS; check"):
        who(secure, ca=pki.carol.path, token="bob")

    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(pki.ca.path))
    monkeypatch.setenv("HOME", str(pki.carol.key.parent))
    settings_file.write_text(
        f"cert: {os.path.relpath(pki.carol.path, settings_file.parent)}\nkey: ~/carol.key"
    )
    assert who(secure) == "carol"


def test_no_token_goes_in_clear_to_what_may_be_another_machine(daemon):
    """0.0.0.0 does not count as loopback, yet leads to this test's own daemon."""
    address = daemon.clear.replace("127.0.0.1", "0.0.0.0")
    with pytest.raises(compute_client.FailedPreconditionError, match="in clear"):
        connect(address, token="bob")
    assert who(address, token="bob", insecure=True) == "bob"


def test_the_default_is_the_first_socket_that_listens(daemon, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(_settings, "SYSTEM_SOCKET", daemon.socket)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(daemon.folder))
    monkeypatch.setenv("XDG_STATE_HOME", str(daemon.folder / "absent"))
    own = daemon.write("computed/other", "").with_name("computed.sock")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(own))
        assert connect().address == daemon.address
        listener.listen()
        assert connect().address == f"unix:{own}"


def test_no_daemon(daemon):
    with pytest.raises(compute_client.UnavailableError, match=r"no daemon answers at .*; start computed"):
        who(f"unix:{daemon.folder}/absent.sock")


def test_bad_settings_say_what_to_change(daemon, pki):
    secure, carol = f"tls://{daemon.tls}", pki.carol
    for address, settings, message in [
        (f"http://{daemon.clear}", {}, "expected unix:PATH, HOST:PORT or tls://HOST:PORT"),
        ("unix:", {}, "a socket's path has 1 to 107 bytes"),
        (daemon.address, {"token": "line\nbreak"}, "the token must be one short line"),
        (daemon.tls, {"ca": pki.ca.path}, f"write the address as {secure}"),
        (secure, {"ca": daemon.folder / "absent"}, "ca: cannot read"),
        (secure, {"ca": carol.key}, "has no certificate in PEM form"),
        (secure, {"cert": carol.path}, "give both or neither"),
        (secure, {"cert": carol.path, "key": carol.path}, "has no unencrypted private key"),
        (secure, {"cert": carol.path, "key": pki.server.key}, "is not the key of `cert`"),
    ]:
        with pytest.raises(InvalidArgumentError, match=re.escape(message)):
            connect(address, **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nadress: x", 'client.yaml:2: no setting "adress"; there is: address token'),
        ("token: [secret]", "client.yaml:1: expected a name and one value"),
        ("secret", "client.yaml:1: expected lines such as"),
        ("token: secret: x", "client.yaml:1: not valid YAML: mapping values"),
        ("token:secret", "with a space after the colon"),
        ("token: old\ntoken: secret", 'client.yaml:2: "token" is set already, on line 1'),
        ("ca:\n---\ntoken: secret", "client.yaml:3: a second YAML document"),
        ("```yaml\ntoken: secret\n```", "client.yaml:1: found a Markdown code fence"),
        ("ca: a\r\ttoken: secret", "client.yaml:2: YAML does not allow tabs"),
        ("token: \u201csecret\u201d", "client.yaml:1: a name or a value starts with a curly quote"),
        ("insecure: maybe", 'insecure: expected true or false, got "maybe"'),
    ],
)
def test_a_bad_file_is_refused_as_computectl_refuses_it(daemon, settings_file, text, message):
    settings_file.write_text(text)
    with pytest.raises(InvalidArgumentError, match=re.escape(message)) as caught:
        connect(daemon.address)
    assert "secret" not in str(caught.value)
    theirs = daemon.write("computed/client.yaml", text)
    assert message in daemon.computectl("whoami", expect=1).stderr
    theirs.unlink()
