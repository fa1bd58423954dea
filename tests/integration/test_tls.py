"""TCP listeners, with and without TLS, and callers' certificates."""

import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest
import yaml

from harness import BUILD, Daemon, rejected
from harness.certificates import Certificate, authority, issue, tcp_addresses
from harness.daemon import CHANNEL_OPTIONS
from harness.kept import message_classes
from harness.team import Member, entries

SERVER_NAME = "subjectAltName=IP:127.0.0.1"
CLIENTS = entries(ops={"admin": True, "users": [0]}, bob={}) | {
    "alice": {"certificate": "alice"},
    "service": {"certificate": ["build.example", "spiffe://lab/trainer", "carol@example.org"]},
    "dave": {"certificate": "CN=dave,O=Lab"},
}


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ours, foreign = authority(folder, "ours"), authority(folder, "foreign")
    return SimpleNamespace(
        folder=folder,
        ours=ours,
        foreign=foreign,
        server=issue(folder, "server", ours, SERVER_NAME),
        alice=issue(folder, "alice", ours),
        foreign_alice=issue(folder, "foreign-alice", foreign, subject="/CN=alice"),
    )


def tls(server, client_ca=None):
    files = {"cert": str(server.path), "key": str(server.key)}
    return files | ({"client_ca": str(client_ca.path)} if client_ca else {})


def listen(daemon, *settings):
    # An address may be listed only once, so each port of 0 is spelled another way.
    ports = [{"tcp": "127.0.0.1:0" + "0" * place} for place in range(len(settings))]
    listeners = [
        port | ({"tls": files} if files else {}) for port, files in zip(ports, settings, strict=True)
    ]
    daemon.configure(listen=[{"unix": str(daemon.socket)}, *listeners])


@pytest.fixture(scope="module")
def daemon(pki):
    served = Daemon(clients=CLIENTS)
    listen(served, tls(pki.server, pki.ours), tls(pki.server), None)
    with served:
        yield served
        assert served.stop() == 0


def connect(address, trusted, shown=None):
    own = (shown.key.read_bytes(), shown.path.read_bytes()) if shown else ()
    credentials = grpc.ssl_channel_credentials(trusted.path.read_bytes(), *own)
    return grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)


def who(channel, token=None):
    metadata = [("authorization", f"Bearer {token}")] if token else []
    reply = channel.unary_unary("/compute.v1.Compute/GetCaller")(b"", metadata=metadata)
    return message_classes()["compute.v1.GetCallerResponse"].FromString(reply).name


def who_shows(daemon, pki, shown, token=None, listener=0):
    with connect(tcp_addresses(daemon)[listener], pki.ours, shown) as channel:
        return who(channel, token)


def test_a_certificate_is_optional_and_a_token_comes_first(daemon, pki):
    assert who_shows(daemon, pki, pki.alice) == "alice"
    assert who_shows(daemon, pki, None, "bob") == who_shows(daemon, pki, pki.alice, "bob") == "bob"
    with rejected("UNAUTHENTICATED", "token is not known"):
        who_shows(daemon, pki, pki.alice, "guess")
    with rejected("UNAUTHENTICATED", "no identity"):
        who_shows(daemon, pki, None)


@pytest.mark.parametrize("name", ["DNS:build.example", "URI:spiffe://lab/trainer", "email:carol@example.org"])
def test_an_alternative_name_identifies(daemon, pki, name):
    shown = issue(pki.folder, "other", pki.ours, f"subjectAltName=DNS:first.example,{name}")
    assert who_shows(daemon, pki, shown) == "service"


def test_a_whole_subject_identifies_and_an_unlisted_one_does_not(daemon, pki):
    assert who_shows(daemon, pki, issue(pki.folder, "dave", pki.ours, subject="/O=Lab/CN=dave")) == "dave"
    with rejected("UNAUTHENTICATED", '"dave" is no client'):
        who_shows(daemon, pki, issue(pki.folder, "dave", pki.ours, subject="/O=Elsewhere/CN=dave"))


def test_a_chain_through_an_intermediate_authority(daemon, pki):
    middle = authority(pki.folder, "middle", pki.ours)
    shown = issue(pki.folder, "chained", middle, subject="/CN=alice")
    shown.path.write_text(shown.path.read_text() + middle.path.read_text())
    assert who_shows(daemon, pki, shown) == "alice"


def test_an_invalid_certificate_is_refused_with_the_reason(daemon, pki):
    def alice(name, issuer, *extensions, days=1):
        return issue(pki.folder, name, issuer, *extensions, subject="/CN=alice", days=days)

    by_a_server = alice("by-a-server", pki.server)
    by_a_server.path.write_text(by_a_server.path.read_text() + pki.server.path.read_text())
    for shown, reason in [
        (alice("expired", pki.ours, days=-1), "has expired"),
        (pki.foreign_alice, "issuer"),
        (alice("self-signed", None), "self-signed"),
        (alice("for-servers", pki.ours, "extendedKeyUsage=serverAuth"), "purpose"),
        (by_a_server, "not valid"),
    ]:
        with rejected("UNAUTHENTICATED", "client_ca", reason):
            who_shows(daemon, pki, shown)
    assert "refused GetCaller from ipv" in daemon.log


def test_certificates_count_only_where_client_ca_is_set(daemon, pki):
    with rejected("UNAUTHENTICATED", "client_ca"):
        who_shows(daemon, pki, pki.alice, listener=1)
    assert who_shows(daemon, pki, pki.alice, "bob", listener=1) == "bob"


def test_plain_tcp_knows_tokens_and_no_unix_users(daemon):
    with grpc.insecure_channel(tcp_addresses(daemon)[2]) as channel:
        assert who(channel, "bob") == "bob"
        assert channel.unary_unary("/inference.GRPCInferenceService/ServerLive")(b"") == b"\x08\x01"
        with rejected("UNAUTHENTICATED"):
            who(channel)


def test_computectl_connects_over_tls(daemon, pki):
    server = ["--address", f"tls://{tcp_addresses(daemon)[0]}", "--ca", pki.ours.path]
    assert (
        daemon.query(*server, "--cert", pki.alice.path, "--key", pki.alice.key, "whoami")["name"] == "alice"
    )
    assert daemon.query(*server, "--token", "bob", "whoami")["name"] == "bob"


def computed(folder, settings, *options):
    (folder / "c.yaml").write_text(yaml.safe_dump({"state_dir": "state", "devices": ["cpu"], **settings}))
    command = [BUILD / "bin/computed", "--config", folder / "c.yaml", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_a_second_daemon_on_the_port_exits(daemon, pki, tmp_path):
    address = tcp_addresses(daemon)[0]
    second = computed(tmp_path, {"listen": [{"unix": "s"}, {"tcp": address}], "clients": CLIENTS})
    assert second.returncode == 1 and f"cannot listen on {address}" in second.stderr
    assert not (tmp_path / "s").exists()
    assert who_shows(daemon, pki, pki.alice) == "alice"


def test_check_config_reads_the_certificates(pki, tmp_path):
    for files, phrase in [
        (tls(pki.server, pki.ours), "is valid"),
        (tls(Certificate(pki.server.path, pki.alice.key)), "is not the key of"),
        (tls(Certificate(pki.server.key, pki.server.key)), "does not hold certificates"),
        (tls(Certificate(pki.server.path, pki.server.path)), "does not hold a private key"),
        (tls(pki.server) | {"client_ca": "absent.pem"}, "absent.pem"),
        ({"cert": str(pki.server.path)}, "needs both"),
    ]:
        settings = {"listen": [{"tcp": "127.0.0.1:0", "tls": files}], "clients": CLIENTS}
        result = computed(tmp_path, settings, "--check-config")
        assert result.returncode == (phrase != "is valid") and phrase in result.stdout + result.stderr


def test_a_reload_replaces_certificates_and_reaches_open_connections(pki):
    daemon = Daemon(clients=CLIENTS)
    listen(daemon, tls(pki.server))
    with daemon, ExitStack() as channels:
        ops, (address,) = Member(daemon, "ops"), tcp_addresses(daemon)
        early = channels.enter_context(connect(address, pki.ours, pki.alice))
        listen(daemon, tls(pki.server, pki.ours))
        ops.computectl("reload")
        assert who(early) == "alice"

        renewed = issue(pki.folder, "renewed", pki.foreign, SERVER_NAME)
        listen(daemon, tls(Certificate(renewed.path, pki.server.key), pki.foreign))
        assert "is not the key of" in ops.refusal("reload")
        assert who(early) == who_shows(daemon, pki, pki.alice) == "alice"

        listen(daemon, tls(renewed, pki.foreign))
        ops.computectl("reload")
        with rejected("UNAUTHENTICATED", "client_ca"):
            who(early)
        assert who(early, "bob") == "bob"
        assert who(channels.enter_context(connect(address, pki.foreign, pki.foreign_alice))) == "alice"
