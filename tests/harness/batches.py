"""Makes requests queue, so that they can be batched, and reads what came of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tritonclient.utils import triton_to_np_dtype

from harness.daemon import Daemon, eventually, infer_request
from harness.faults import await_plan_hits, frozen_worker
from harness.models import Array, Arrays


def queue_up(daemon: Daemon, requests: Sequence[Any], tokens: Sequence[str] = ()) -> list[Any]:
    """Gives their futures, once all but the first have waited together. Their plans must be in memory."""
    identities = [[("authorization", f"Bearer {token}")] for token in tokens] or [[]] * len(requests)
    hits = daemon.query("status")["plan_hits"]
    with frozen_worker(daemon):
        calls = [
            daemon.stub.ModelInfer.future(request, metadata=identity)
            for request, identity in zip(requests, identities, strict=True)
        ]
        await_plan_hits(daemon, hits + len(calls))
    return calls


def outputs_of(call: Any) -> dict[str, Array]:
    reply = call.result()
    return {
        output.name: np.frombuffer(data, triton_to_np_dtype(output.datatype)).reshape(tuple(output.shape))
        for output, data in zip(reply.outputs, reply.raw_output_contents, strict=True)
    }


def answers_when_queued(daemon: Daemon, function: str, inputs: Sequence[Arrays]) -> list[dict[str, Array]]:
    return [outputs_of(call) for call in queue_up(daemon, [infer_request(function, each) for each in inputs])]


def statistics_of(daemon: Daemon, function: str) -> Any:
    return daemon.client.get_inference_statistics(function).model_stats[0]


def runs_saved(daemon: Daemon, function: str) -> int:
    statistics = statistics_of(daemon, function)
    return int(statistics.inference_count - statistics.execution_count)


def batched_answers(
    daemon: Daemon, function: str, inputs: Sequence[Arrays], seconds: float = 60
) -> list[dict[str, Array]]:
    """Queues the requests again and again, until some of them have run as a batch."""
    for each in inputs:
        daemon.infer(function, each)
    saved_before = runs_saved(daemon, function)
    answers: list[dict[str, Array]] = []

    def were_batched() -> bool:
        answers[:] = answers_when_queued(daemon, function, inputs)
        return runs_saved(daemon, function) > saved_before

    eventually(were_batched, seconds)
    return answers
