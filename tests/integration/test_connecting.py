"""How our clients reach a daemon and say who they are, shown on the team of docs/sharing.md."""

import json
import os
import re
import select
import socket
import subprocess

import pytest
import yaml

from harness import BUILD, ROOT, row_sum_model
from harness.mock_cuda import Card, MockCuda, card_uuid

PAGE = (ROOT / "docs/sharing.md").read_text()
SEARCH = ["--cert", "search.pem", "--key", "search.key"]


def shown(language):
    [block] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return block


def computectl(home, *arguments, expect=0, **environment):
    """Gives its JSON, or its complaint. It has nothing of ours in its environment but what is given."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("COMPUTE", "XDG_"))}
    command = [BUILD / "bin/computectl", "--json", *arguments]
    result = subprocess.run(
        command, cwd=home, env={**kept, "HOME": str(home), **environment}, capture_output=True, text=True
    )
    assert result.returncode == expect, result.stderr
    return result.stderr if expect else json.loads(result.stdout)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    subprocess.run(["sh", "-ec", shown("sh")], cwd=folder, check=True, capture_output=True)
    return folder


class Team:
    """The page's configuration, with paths and a port of our own, a new token, and ourselves for root."""

    def __init__(self, serve, home):
        made = computectl(home, "token")
        self.token = made["token"]
        settings = yaml.safe_load(shown("yaml"))
        settings["clients"]["alice"]["token_sha256"] = made["token_sha256"]
        settings["clients"]["ops"]["users"] = [os.getuid()]
        tls = {key: str(home / file) for key, file in settings["listen"][1]["tls"].items()}
        self.daemon = serve(
            {"minilm.onnx": row_sum_model(), "other.onnx": row_sum_model()},
            listen=[{"unix": "computed.sock"}, {"tcp": "127.0.0.1:0", "tls": tls}],
            devices=settings["devices"],
            clients=settings["clients"],
            environment=MockCuda(home / "cuda", [Card()] * 4).environment,
        )
        [self.port] = re.findall(r"listening on tls://127.0.0.1:(\d+)", self.daemon.log)
        self.address = f"tls://localhost:{self.port}"


@pytest.fixture(scope="module")
def team(serve_for_module, home):
    return Team(serve_for_module, home)


def test_the_pages_configuration_is_valid_as_it_stands(home):
    (home / "models").mkdir()
    (home / "team.yaml").write_text(shown("yaml").replace("/srv/models", "models"))
    subprocess.run([BUILD / "bin/computed", "--check-config", "--config", home / "team.yaml"], check=True)


def test_a_certificate_or_a_token_identifies_over_tls(team, home):
    tls = ["--address", team.address, "--ca", "ca.pem"]
    assert computectl(home, *tls, *SEARCH, "whoami")["identified_by"] == "certificate"
    assert [model["name"] for model in computectl(home, *tls, *SEARCH, "models")] == ["minilm"]
    alice = computectl(home, *tls, "whoami", COMPUTED_TOKEN=team.token)
    assert (alice["name"], alice["devices"]) == ("alice", ["cuda:0", "cuda:1"])
    assert "no identity" in computectl(home, *tls, "whoami", expect=1)


def test_a_daemon_that_cannot_prove_its_name_is_not_believed(team, home):
    for address, ca in (team.address, "search.pem"), (f"tls://127.0.0.1:{team.port}", "ca.pem"):
        complaint = computectl(
            home, "whoami", "--address", address, "--ca", ca, "--token", team.token, expect=1
        )
        assert "over TLS" in complaint and team.token not in complaint


def test_client_yaml_gives_paths_from_its_own_folder(team, home, tmp_path):
    folder = tmp_path / ".config/computed"
    folder.mkdir(parents=True)
    (folder / "ca.pem").symlink_to(home / "ca.pem")
    (folder / "client.yaml").write_text(f"address: {team.address}\nca: ca.pem\ntoken: {team.token}\n")
    assert computectl(tmp_path, "whoami")["name"] == "alice"
    assert "token" in computectl(tmp_path, "whoami", "--token", "wrong", expect=1)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--ca absent.pem", "absent.pem"),
        ("--ca ca.key", "ca.key has no certificate"),
        ("--cert search.pem", "go together"),
        ("--cert search.pem --key search.pem", "no unencrypted private key"),
        ("--cert search.pem --key server.key", "server.key is not the key"),
        ("--token café", "printable ASCII"),
        ("--address localhost:PORT --ca ca.pem", "write the address as tls://"),
    ],
)
def test_bad_credentials_are_explained(team, home, options, phrase):
    words = options.replace("PORT", team.port).split()
    assert phrase in computectl(home, "whoami", *words, expect=1, COMPUTED_ADDRESS=team.address)


def test_the_environment_narrows_and_renumbers_devices(team, home):
    def devices(names):
        listed = computectl(home, "devices", "--address", team.daemon.address, COMPUTE_VISIBLE_DEVICES=names)
        return [(device["name"], device["uuid"]) for device in listed]

    assert devices("cuda:3,cuda:1") == [("cuda:0", card_uuid(3)), ("cuda:1", card_uuid(1))]
    assert devices("") == []


def test_no_token_goes_in_clear_to_what_may_be_another_machine(home):
    """0.0.0.0 does not count as loopback, yet would lead to this test's own listener."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call = ["whoami", "--token", "secret", "--address", f"0.0.0.0:{listener.getsockname()[1]}"]
        assert "--insecure" in computectl(home, *call, expect=1)
        assert "--insecure" in computectl(home, *call, expect=1, COMPUTED_INSECURE="no")
        # Leave is seen in the next check's being reached, which also comes before any connection.
        assert "are for TLS" in computectl(home, *call, "--insecure", "--ca", "ca.pem", expect=1)
        assert not select.select([listener], [], [], 0)[0]
