"""`make bench-scaling`: how the time to load a model, and to give its first answer, grows with its nodes."""

from collections.abc import Callable

import onnx

from bench.timing import Comparison, describe_machine, parse_command_line, seconds_for
from harness import Daemon, GraphBuilder, random_array

WIDTH = 16
FEW, MANY = 1_000, 10_000
INPUTS = {"x": random_array(4, WIDTH)}
Builder = Callable[[GraphBuilder, str, int], str]


def chain(graph: GraphBuilder, x: str, nodes: int) -> str:
    for _ in range(nodes // 2):
        x = graph.node("Tanh", graph.node("Add", x, graph.weight(WIDTH)))
    return x


def layers(graph: GraphBuilder, x: str, nodes: int) -> str:
    """With reductions, residuals and shape arithmetic, as in a transformer."""
    for _ in range(nodes // 10):
        hidden = graph.node("MatMul", x, graph.weight(WIDTH, WIDTH))
        hidden = graph.node("Relu", graph.node("Add", hidden, graph.weight(WIDTH)))
        heads = graph.node("Reshape", hidden, graph.constant([0, 2, -1]))
        hidden = graph.node("Reshape", graph.node("Softmax", heads), graph.node("Shape", x))
        x = graph.node("Add", x, graph.node("Mul", hidden, graph.weight(WIDTH)))
        x = graph.node("LayerNormalization", x, graph.weight(WIDTH))
    return x


def branches(graph: GraphBuilder, x: str, nodes: int) -> str:
    """One value that every branch reads, and that so lives throughout."""
    total = x
    for _ in range(nodes // 2):
        total = graph.node("Add", total, graph.node("MatMul", x, graph.weight(WIDTH, WIDTH)))
    return total


SHAPES: dict[str, Builder] = {"chain": chain, "layers": layers, "branches": branches}


def build(shape: Builder, nodes: int) -> onnx.ModelProto:
    graph = GraphBuilder()
    graph.output("y", shape(graph, graph.input("x", ["rows", WIDTH]), nodes), None)
    return graph.model()


def load_and_plan(daemon: Daemon, name: str) -> tuple[float, float]:
    """Kernels are in the cache after the first time, so this is our own work, and not the C compiler's."""
    times = (
        seconds_for(lambda: daemon.computectl("load", f"{name}.onnx")),
        seconds_for(lambda: daemon.infer(name, INPUTS)),
    )
    daemon.computectl("unload", name)
    return times


def main() -> None:
    names, rounds = parse_command_line("bench-scaling", __doc__, SHAPES, rounds=5)
    print(f"{describe_machine()}; {rounds} alternating rounds")
    print(f"{'':24}{f'{FEW} NODES':>12}{f'{MANY} NODES':>14}  GROWTH")
    for name in names:
        with Daemon() as daemon:
            for size, nodes in ("few", FEW), ("many", MANY):
                daemon.write(f"{size}.onnx", build(SHAPES[name], nodes))
                load_and_plan(daemon, size)
            turns = [(load_and_plan(daemon, "few"), load_and_plan(daemon, "many")) for _ in range(rounds)]
        for step, label in enumerate(["load", "first answer"]):
            result = Comparison.of([(few[step], many[step]) for few, many in turns])
            times = f"{result.subject:10.3f} s{result.baseline:12.3f} s"
            print(f"{f'{name}, {label}':24}{times}  {result.describe_speed()}", flush=True)


if __name__ == "__main__":
    main()
