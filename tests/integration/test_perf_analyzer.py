"""NVIDIA's load generator, which PERF_ANALYZER names. `make test-perf-analyzer` runs these."""

import csv
import os
import subprocess

import pytest

from harness import parse_model
from harness.certificates import tcp_addresses
from harness.rest import ANY_PORT, http_address

pytestmark = pytest.mark.perf_analyzer

MODEL = parse_model("(float[n, 1000] x) => (float[n, 1000] y) { y = Softmax(x) }")
MODELS = {"plain.onnx": MODEL, "batched/1/model.onnx": MODEL, "batched/config.pbtxt": "max_batch_size: 8"}
MODELS["chain/config.pbtxt"] = """
platform: "ensemble" max_batch_size: 8
input { name: "in" data_type: TYPE_FP32 dims: 1000 } output { name: "out" data_type: TYPE_FP32 dims: 1000 }
ensemble_scheduling { step {
    model_name: "batched" model_version: -1
    input_map { key: "x" value: "in" } output_map { key: "y" value: "out" }
} }"""
MODELS["chain/1/.keep"] = ""
SIZES = {"plain": "--shape x:4,1000", "batched": "-b 4", "chain": "-b 4"}

# A window is a count of requests, and any spread passes for stable, so nothing here depends on speed.
SWEEP = (
    "--concurrency-range 1:7:3 --stability-percentage 999 "
    "--measurement-mode count_windows --measurement-request-count 50"
)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    clients = {"me": {"users": [os.geteuid()]}, "guest": {"anonymous": True}}
    listen = [{"unix": "computed.sock"}, {"tcp": ANY_PORT}]
    return serve_for_module(MODELS, listen=listen, http=ANY_PORT, clients=clients)


@pytest.mark.parametrize("memory", ["none", "system"])
@pytest.mark.parametrize(
    ("model", "protocol"),
    [
        ("plain", "grpc"),
        ("batched", "grpc --async --streaming"),
        ("chain", "grpc --async"),
        ("batched", "http"),
        ("chain", "http --async"),
    ],
)
def test_a_concurrency_sweep(daemon, tmp_path, model, protocol, memory):
    address = http_address(daemon) if protocol.startswith("http") else tcp_addresses(daemon)[0]
    options = f"-m {model} {SIZES[model]} -u {address} -i {protocol} --shared-memory {memory} {SWEEP}"
    command = [os.environ["PERF_ANALYZER"], *options.split(), "-f", "sweep.csv"]
    result = subprocess.run(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(result.stdout)
    assert result.returncode == 0 and "error" not in result.stdout.lower()
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert sorted(int(row["Concurrency"]) for row in rows) == [1, 4, 7]
    assert all(float(row["Inferences/Second"]) > 0 for row in rows)
    assert not any(
        record.inference_stats.fail.count for record in daemon.client.get_inference_statistics().model_stats
    )
