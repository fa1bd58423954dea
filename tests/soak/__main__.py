"""Mixed clients, reloads, drains and killed workers, with no wrong or lost answer, and no leak."""

import argparse
import os
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from harness import Daemon, eventually
from harness.team import Member
from soak.functions import FILES
from soak.gauges import SLACK, Reading, growth, read_gauges
from soak.habits import VISITORS, Habit
from soak.upheavals import STEADY, Admin, team
from soak.visitor import Visitor

ROUNDS = 12
SECONDS_TO_FILL_CACHES = 100
LOG_TAIL = 6000
SANITIZER_REPORT = re.compile(r"^.*(Sanitizer|runtime error:)", re.MULTILINE)


def visit(visitor: Visitor, habits: list[Habit], over: threading.Event) -> Counter[str]:
    try:
        while not over.wait(visitor.choices.uniform(0, 0.04)):
            visitor.begin()
            visitor.choices.choice(habits)(visitor)
    finally:
        visitor.channel.close()
    return visitor.outcomes


def administer(admin: Admin, over: threading.Event) -> Counter[str]:
    while not over.is_set():
        admin.act()
    return Counter()


def play_round(admin: Admin, choices: random.Random, seconds: float) -> Counter[str]:
    over = threading.Event()
    with ThreadPoolExecutor(len(VISITORS) + 1) as pool:
        parts = [pool.submit(administer, admin, over)] + [
            pool.submit(visit, Visitor(admin, name, random.Random(choices.random())), habits, over)
            for name, habits in VISITORS
        ]
        try:
            wait(parts, seconds, FIRST_EXCEPTION)
        finally:
            over.set()
    return sum((part.result() for part in parts), Counter())


def await_rest(admin: Admin) -> None:
    """Nothing may be left behind, whether in a queue or in a client's account."""
    eventually(lambda: not admin.member.query("queue"))
    held = "queued", "running", "memory_used"
    eventually(lambda: not any(client[each] for client in admin.member.query("clients") for each in held))
    Member(admin.daemon, "rationed").infer("lookup", {"x": np.zeros(1, np.int64)})
    time.sleep(0.2)  # for connections to close


def summarise(admin: Admin, outcomes: Counter[str]) -> None:
    status = admin.member.query("status")
    [shallow] = admin.daemon.client.get_inference_statistics(
        "shallow", headers=dict(admin.member.metadata)
    ).model_stats
    print("Outcomes:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    print("Upheavals:", ", ".join(f"{count} {name}s" for name, count in admin.ended.items()))
    print(f"Compiled: {status['plans_compiled']} plans, {status['kernels_compiled']} kernels")
    print(f"Batching: {shallow.inference_stats.success.count} calls in {shallow.execution_count} runs")


def soak(daemon: Daemon, choices: random.Random, seconds: float, gauges: list[str]) -> None:
    admin = Admin(daemon, random.Random(choices.random()))
    pids = {"daemon": daemon.pid, "worker": admin.workers()[STEADY]}
    readings: dict[str, list[Reading]] = {name: [] for name in pids}
    outcomes: Counter[str] = Counter()
    started = time.monotonic()
    for number in range(1, ROUNDS + 1):
        left = started + seconds * number / ROUNDS - time.monotonic()
        outcomes += play_round(admin, choices, max(left, seconds / ROUNDS / 2))
        await_rest(admin)
        if admin.workers().get(STEADY) != pids["worker"]:
            raise AssertionError(f"the worker of {STEADY} was replaced")
        line = f"{time.monotonic() - started:4.0f} s {outcomes.total():7} calls"
        for name, pid in pids.items():
            readings[name].append(read_gauges(pid))
            line += f" | {name} " + ", ".join(
                f"{value:g} {unit}" for unit, value in readings[name][-1].items()
            )
        print(line, flush=True)

    summarise(admin, outcomes)
    if leaks := [f"the {name} {leak}" for name in pids for leak in growth(readings[name], gauges)]:
        raise AssertionError("; ".join(leaks))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.getrandbits(30), help="of the clients' choices")
    arguments = parser.parse_args()
    judges_memory = arguments.seconds >= 3 * SECONDS_TO_FILL_CACHES
    gauges = list(SLACK) if judges_memory else ["files"]
    print(f"Soaking for {arguments.seconds:g} s with --seed {arguments.seed}", flush=True)

    choices, cores = random.Random(arguments.seed), sorted(os.sched_getaffinity(0))
    devices = [{"backend": "cpu", "cores": [core], "memory": "256MiB"} for core in (cores[0], cores[-1])]
    with Daemon(FILES, devices=devices, clients=team(choices), cache={"max_size": "1MiB"}) as daemon:
        try:
            soak(daemon, choices, arguments.seconds, gauges)
            if (exit_status := daemon.stop()) or SANITIZER_REPORT.search(daemon.log):
                raise AssertionError(f"the daemon exited with status {exit_status}, or a sanitizer spoke")
        except Exception:
            report = SANITIZER_REPORT.search(daemon.log)
            print(
                daemon.log[report.start() :][:LOG_TAIL] if report else daemon.log[-LOG_TAIL:], file=sys.stderr
            )
            raise
    print("Passed" if judges_memory else "Passed, though too short to judge memory")


if __name__ == "__main__":
    main()
