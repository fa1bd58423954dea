"""The Python client as pip installs it, and beside other libraries."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

import compute_client
from harness import ROOT, random_array
from harness.python_client import EXAMPLES, PACKAGE, client_environment, run_python

PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
USE = """
import onnx, compute_client, tritonclient.grpc
print(compute_client.__file__, compute_client.connect().function("row_sum")([[1, 2], [3, 4]]))
"""


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module()


def test_the_protocol_and_the_version_are_the_daemons(daemon):
    protos = sorted(path.relative_to(ROOT) for path in ROOT.glob("proto/*.proto"))
    command = ["protoc-c", "--include_imports", "--descriptor_set_out=/dev/stdout", *protos]
    compiled = FileDescriptorSet.FromString(subprocess.check_output(command, cwd=ROOT))
    is_equal = compiled == FileDescriptorSet.FromString(
        (PACKAGE / "compute_client/protocol.binpb").read_bytes()
    )
    assert is_equal, "proto/ has changed; run `make python-protocol`"
    assert compute_client.__version__ == daemon.query("status")["version"]


def as_wheel(folder):
    run_python(os.environ, *PIP, "wheel", *OFFLINE, "--wheel-dir", folder, PACKAGE)
    (wheel,) = folder.glob("compute_client-*-py3-none-any.whl")
    return wheel


def as_git_url(folder):
    """A repository of this tree's package, since the tree itself need not be one."""
    repository = folder / "computed"
    shutil.copytree(PACKAGE, repository / "client/python")
    shutil.copy(ROOT / ".gitignore", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Add the client"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return f"git+{repository.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("make", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.long)])
def test_it_installs_and_runs_beside_tritonclient(daemon, tmp_path, make):
    installed = tmp_path / "site/compute_client"
    run_python(os.environ, *PIP, "install", *OFFLINE, "--target", installed.parent, make(tmp_path))
    assert (installed / "py.typed").exists()
    printed = run_python(client_environment(daemon, PYTHONPATH=installed.parent), "-c", USE)
    assert printed == f"{installed}/__init__.py [3 7]\n"


# ---- PyTorch, which only the exporters' environment has ----

TORCH_DLPACK = """
import torch, compute_client
client = compute_client.connect()
for dtype in (torch.float32, torch.bfloat16, torch.int64):
    sent = torch.arange(6).reshape(2, 3).to(dtype).T
    back = torch.from_dlpack(client.function("row_sum")(sent, keep=True))
    print(back.dtype == dtype and torch.equal(back, sent.sum(1)))
"""

TORCH_ALONE = """
import sys, numpy as np, torch
x, y = map(torch.from_numpy, np.load(sys.argv[1]).values())
torch.manual_seed(0)
w, b, v = (t.requires_grad_() for t in (torch.randn(5, 16) / 4, torch.zeros(16), torch.randn(16) / 4))
optimizer = torch.optim.SGD([w, b, v], lr=0.05, momentum=0.9)
for _ in range(30):
    optimizer.zero_grad()
    ((torch.tanh(x @ w + b) @ v - y) ** 2).mean().backward()
    optimizer.step()
np.savez(sys.argv[2], w=w.detach(), b=b.detach(), v=v.detach())
"""


@pytest.fixture
def torch_python():
    return Path(os.environ["EXPORTS"], "venv/bin/python")


@pytest.mark.exports
def test_dlpack_with_pytorch(daemon, torch_python):
    assert run_python(client_environment(daemon), "-c", TORCH_DLPACK, python=torch_python) == "True\n" * 3


@pytest.mark.exports
def test_two_daemons_learn_what_pytorch_does_alone(serve, tmp_path, torch_python):
    data, together, alone = (tmp_path / f"{name}.npz" for name in ("data", "together", "alone"))
    x = random_array(101, 5)
    np.savez(data, x=x, y=np.sin(x.sum(1)))
    daemons = [serve(), serve()]

    def run_rank(rank):
        meeting = f"file://{tmp_path}/meeting?rank={rank}&world_size=2"
        environment = client_environment(daemons[rank], GLOO_SOCKET_IFNAME="lo")
        options = ["--steps", "30", "--init-method", meeting]
        return subprocess.Popen(
            [torch_python, EXAMPLES / "distributed.py", data, together, *options], env=environment
        )

    ranks = [run_rank(0), run_rank(1)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert all(daemon.query("status")["requests_succeeded"] >= 30 for daemon in daemons)
    run_python(os.environ, "-c", TORCH_ALONE, data, alone, python=torch_python)
    for name, expected in np.load(alone).items():
        np.testing.assert_allclose(np.load(together)[name], expected, atol=1e-4)
