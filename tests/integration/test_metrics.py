"""/metrics, and the rules and the dashboard that read it."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import yaml

from harness import ROOT, Daemon, eventually, parse_model, rejected
from harness.mock_cuda import MockCuda
from harness.rest import ANY_PORT, fetch, scrape
from harness.team import Member, devices_held, entries

RELU = parse_model("(float[n] x) => (float[n] y) { y = Relu(x) }")
X = {"x": np.ones(4, np.float32)}
ODD_NAME = 'a"b\\c}\n\x1b[2J%é'
MONITORING = ROOT / "deploy/monitoring"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def samples(daemon, token):
    lines = [line.rsplit(" ", 1) for line in scrape(daemon, token).splitlines() if not line.startswith("#")]
    assert len(dict(lines)) == len(lines)
    return {series: float(value) for series, value in lines}


@pytest.fixture(scope="module")
def daemon():
    clients = entries(
        ops={"admin": True},
        alice={"devices": ["cpu:1"], "models": ["relu"]},
        bob={"devices": ["cpu:0"], "memory": "1GiB"},
        prometheus={"all_metrics": True, "devices": [], "models": [], "upload": False},
    )
    models = {"relu.onnx": RELU, "secret.onnx": RELU, f"{ODD_NAME}.onnx": RELU, "broken.onnx": b"\xff"}
    with Daemon(
        models, http=ANY_PORT, clients=clients, devices=[{"backend": "cpu", "cores": [0]}] * 2
    ) as daemon:
        alice, bob = Member(daemon, "alice"), Member(daemon, "bob")
        for _ in range(3):
            alice.infer("relu", X)
        with rejected("INVALID_ARGUMENT"):
            alice.infer("relu", {"z": X["x"]})
        bob.computectl("load", daemon.write("private.onnx", RELU))
        bob.infer("private", X)
        yield daemon


def test_requests_are_counted_by_function_client_and_device(daemon):
    seen = samples(daemon, "prometheus")
    relu = 'model="relu",version="1"'
    expected = {
        f"nv_inference_request_success{{{relu}}}": 3,
        f'nv_inference_request_failure{{{relu},reason="OTHER"}}': 1,
        f"nv_inference_count{{{relu}}}": 3,
        f"nv_inference_exec_count{{{relu}}}": 3,
        f'computed_request_duration_seconds_bucket{{{relu},le="+Inf"}}': 3,
        'nv_inference_request_success{model="private",version="1",owner="bob"}': 1,
        'computed_client_requests_total{client="alice",outcome="succeeded"}': 3,
        'computed_client_request_duration_seconds_count{client="bob"}': 1,
        'computed_client_memory_limit_bytes{client="bob"}': 2**30,
        'computed_device_run_duration_seconds_count{device="cpu:1"}': 3,
        'computed_calls_failed_total{code="INVALID_ARGUMENT"}': 1,
        "computed_functions_failed": 1,
        "computed_ready": 1,
    }
    assert {series: seen.get(series) for series in expected} == expected
    assert (
        seen["computed_kernels_compiled_total"] == Member(daemon, "ops").query("status")["kernels_compiled"]
    )
    _, report = fetch(daemon, "/v2/models/relu/stats", headers={"Authorization": "Bearer ops"})
    nanoseconds = report["model_stats"][0]["inference_stats"]["success"]["ns"]
    assert seen[f"computed_request_duration_seconds_sum{{{relu}}}"] == pytest.approx(nanoseconds / 1e9)


def test_a_caller_sees_only_its_own(daemon):
    text = scrape(daemon, "alice")
    assert [word for word in ("bob", "private", "secret", '"ops"', "cpu:1", "process_") if word in text] == []
    seen = samples(daemon, "alice")
    assert seen['computed_client_device_seconds_total{client="alice",device="cpu:0"}'] > 0
    assert seen["computed_functions_failed"] == 0
    assert 'owner="bob"' in scrape(daemon, "bob") and 'client="bob"' in scrape(daemon, "ops")
    assert fetch(daemon, "/metrics")[0] == 401


def test_the_scraper_can_do_nothing_else(daemon):
    scraper = Member(daemon, "prometheus")
    assert scraper.query("models") == scraper.query("devices") == []
    with rejected("NOT_FOUND"):
        scraper.infer("relu", X)
    assert "upload" in scraper.refusal("load", "private.onnx")
    assert "admin" in scraper.refusal("cache", "clear")
    assert "no client" in scraper.refusal("cancel", "--client", "alice")


def test_pending_requests_show_only_to_their_overseers(daemon):
    pending = 'nv_inference_pending_request_count{model="secret",version="1"}'
    ops = Member(daemon, "ops")
    ops.infer("secret", X, device="cpu:0")
    with devices_held(ops):
        calls = [ops.send("secret", X, device="cpu:0")]
        eventually(lambda: [request["state"] for request in ops.query("queue")] == ["running"])
        calls += [ops.send("secret", X, device="cpu:0") for _ in range(2)]
        eventually(lambda: samples(daemon, "prometheus")[pending] == 2)
        assert samples(daemon, "bob")[pending] == 0
    for call in calls:
        call.result()
    assert samples(daemon, "prometheus")[pending] == 0


def test_only_an_overseer_learns_which_card_it_is(serve, tmp_path):
    clients, environment = entries(ops={"admin": True}, alice={}), MockCuda(tmp_path).environment
    daemon = serve(http=ANY_PORT, clients=clients, devices=[{"backend": "cuda"}], environment=environment)
    (card,) = Member(daemon, "ops").query("devices")
    labels, seen = f'{{device="cuda:0",gpu_uuid="{card["uuid"]}"}}', samples(daemon, "ops")
    assert seen[f"nv_gpu_memory_total_bytes{labels}"] == card["memory_total"]
    assert seen[f"nv_gpu_memory_used_bytes{labels}"] == card["memory_used"] + card["memory_outside"]
    assert card["uuid"] not in scrape(daemon, "alice")


def test_names_stay_text(daemon):
    label = r'model="a\"b\\c}%0A%1B[2J%25é"'
    assert samples(daemon, "prometheus")[f'nv_inference_count{{{label},version="1"}}'] == 0
    ops = Member(daemon, "ops")
    listing = ops.computectl("models").stdout
    assert 'a"b\\c}??[2J%é' in listing and "\x1b" not in listing
    refusal = ops.refusal("run", "relu", "x\ncomputectl: forged\x1b\u202e=f32[4]")
    assert "\n  computectl: forged??" in refusal and "\ncomputectl:" not in refusal


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", [])]


def test_every_metric_that_is_named_exists_and_is_documented(daemon):
    families = dict(re.findall(r"^# TYPE (\S+) (\S+)", scrape(daemon, "prometheus"), re.MULTILINE))
    served = {series.partition("{")[0] for series in samples(daemon, "prometheus")}
    groups = [
        group for file in MONITORING.glob("*.yaml") for group in yaml.safe_load(file.read_text())["groups"]
    ]
    queries = [rule["expr"] for group in groups for rule in group["rules"]] + dashboard_queries()
    pattern = r"\b(?:computed|nv|process)_\w+"
    assert len(queries) > 30 and set(re.findall(pattern, " ".join(queries))) - served == set()
    assert set(families) - set(re.findall(pattern, (ROOT / "docs/monitoring.md").read_text())) == set()


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.long
@needs_promtool
def test_promtool_accepts_the_metrics_the_rules_and_the_dashboard(daemon, tmp_path):
    for token in "prometheus", "alice":
        promtool("check", "metrics", text=scrape(daemon, token))
    queries = [query.replace("$__rate_interval", "1m") for query in dashboard_queries()]
    rules = [{"record": f"panel{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yaml", *MONITORING.glob("*.yaml"))


RELU_JOB = 'job="computed",model="relu"'

# The labels that each alert fires with, and for each series, values that fire it and values that do not.
ALERTS = {
    "Unreachable": ({"job": "computed"}, {'up{job="computed"}': ("0x30", "1x30")}),
    "NotReady": ({}, {"computed_ready": ("0x30", "0x10 1x20")}),
    "DeviceDown": ({}, {"computed_device_down": ("1x30", "0x30")}),
    "WorkerRestarting": ({}, {"computed_device_worker_restarts_total": ("0+1x30", "0x15 1x15")}),
    "FunctionFailedToLoad": ({}, {"computed_functions_failed": ("1x30", "0x30")}),
    "RequestsFailing": (
        {"job": "computed", "model": "relu"},
        {
            f"nv_inference_request_success{{{RELU_JOB}}}": ("0+100x30", "0+100x30"),
            f'nv_inference_request_failure{{{RELU_JOB},reason="BACKEND"}}': ("0+10x30", "0+2x30"),
            f'nv_inference_request_failure{{{RELU_JOB},reason="CANCELED"}}': ("0x30", "0+50x30"),
        },
    ),
    "QueueSlow": (
        {},
        {
            'computed_queue_duration_seconds_bucket{le="1"}': ("0+90x30", "0+99x30"),
            'computed_queue_duration_seconds_bucket{le="2.5"}': ("0+100x30", "0+100x30"),
            'computed_queue_duration_seconds_bucket{le="+Inf"}': ("0+100x30", "0+100x30"),
        },
    ),
    "ClientOverloaded": (
        {"outcome": "refused"},
        {'computed_client_requests_total{outcome="refused"}': ("0+60x30", "0+1x30")},
    ),
    "CallersRefused": (
        {"code": "UNAUTHENTICATED"},
        {'computed_calls_failed_total{code="UNAUTHENTICATED"}': ("0+100x30", "0+1x30")},
    ),
    "LogLinesDropped": ({}, {"computed_log_lines_dropped_total": ("0+1x30", "7x30")}),
}


@pytest.mark.long
@needs_promtool
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    cases = []
    for rule in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]:
        labels, series = ALERTS[rule["alert"].removeprefix("Computed")]
        firing = {"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"]}
        for side, alerts in enumerate([[firing], []]):
            inputs = [{"series": name, "values": values[side]} for name, values in series.items()]
            check = {"eval_time": "25m", "alertname": rule["alert"], "exp_alerts": alerts}
            cases.append({"input_series": inputs, "alert_rule_test": [check]})
    name = "nv_inference_compute_infer_duration_us"
    inputs = [{"series": 'computed_compute_seconds_total{model="m",phase="infer"}', "values": "2x2"}]
    check = {
        "expr": name,
        "eval_time": "1m",
        "exp_samples": [{"labels": f'{name}{{model="m"}}', "value": 2e6}],
    }
    cases.append({"input_series": inputs, "promql_expr_test": [check]})
    files = [str(file) for file in MONITORING.glob("*.yaml")]
    tests = [{"interval": "1m", **case} for case in cases]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": files, "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")
