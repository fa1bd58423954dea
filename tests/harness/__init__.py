"""What the integration tests, the benchmarks and the demo share: a real daemon, models, and a reference."""

from harness.daemon import BUILD, ROOT, Daemon, eventually, infer_request, rejected
from harness.models import Arrays, GraphBuilder, node_model, parse_model, random_array, row_sum_model
from harness.reference import assert_agrees, assert_near, reference_outputs

__all__ = [
    "BUILD",
    "ROOT",
    "Arrays",
    "Daemon",
    "GraphBuilder",
    "assert_agrees",
    "assert_near",
    "eventually",
    "infer_request",
    "node_model",
    "parse_model",
    "random_array",
    "reference_outputs",
    "rejected",
    "row_sum_model",
]
