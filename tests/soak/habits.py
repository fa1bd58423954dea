"""The things that clients do, again and again. Each checks what it is told."""

import time
from collections.abc import Callable

import numpy as np

from harness.kept import call_request, message_classes, outputs_of
from soak.functions import CHANGING, LAYERS, TABLE, Layers
from soak.upheavals import QUOTA_BYTES, SHAKY, STEADY
from soak.visitor import Visitor


def burst(visitor: Visitor) -> None:
    """Enough at once to be batched, at any priority that the client has."""
    name, layers = visitor.choices.choice(list(LAYERS.items()))
    inputs = [visitor.rows(visitor.choices.choice([1, 4, 40]), layers.width) for _ in range(12)]
    calls = [visitor.send(name, x, priority=visitor.choices.choice([0, 0, 3])) for x in inputs]
    for call, x in zip(calls, inputs, strict=True):
        visitor.expect(call, layers.answer(x))


def long_run(visitor: Visitor) -> None:
    """Long enough to be paused."""
    x = visitor.rows(600, LAYERS["deep"].width)
    visitor.expect(visitor.send("deep", x, priority=visitor.choices.choice([0, 3])), LAYERS["deep"].answer(x))


def new_shapes(visitor: Visitor) -> None:
    """The rows of these depend on one another, so a batch of them would be wrong."""
    width = visitor.choices.randint(1, 300)
    inputs = [visitor.rows(300, width) for _ in range(3)]
    for call, x in [(visitor.send("centred", x), x) for x in inputs]:
        visitor.expect(call, x - x.max(axis=0))


def new_plan(visitor: Visitor) -> None:
    x = visitor.rows(50, visitor.choices.randint(1, 50))
    by = visitor.choices.randrange(10_000) if visitor.choices.random() < 0.1 else 1
    call = visitor.send("shifted", x, by=by, salt=visitor.choices.getrandbits(30))
    if visitor.choices.random() < 0.1:
        time.sleep(visitor.choices.uniform(0, 0.05))
        call.cancel()
    visitor.expect(call, x + np.float32(by))


def bad_among_good(visitor: Visitor) -> None:
    inputs = [visitor.generator.integers(0, len(TABLE), visitor.choices.randint(1, 5)) for _ in range(8)]
    bad = visitor.choices.choice(inputs)
    bad[-1] = len(TABLE)
    for call, x in [(visitor.send("lookup", x), x) for x in inputs]:
        if x is bad:
            visitor.expect_refusal(call, "INVALID_ARGUMENT")
        else:
            visitor.expect(call, TABLE[x])


def race_the_reply(visitor: Visitor) -> None:
    """Gives up after about as long as the same call has just taken, in one of four ways."""
    name, layers = visitor.choices.choice(list(LAYERS.items()))
    x = visitor.rows(200, layers.width)
    right = layers.answer(x)
    started = time.monotonic()
    visitor.expect(visitor.send(name, x), right)
    patience = min(time.monotonic() - started, 0.2) * visitor.choices.uniform(0.05, 1.2)

    visitor.expect(visitor.send(name, x, deadline=patience), right, codes=("DEADLINE_EXCEEDED", "CANCELLED"))
    visitor.expect(
        visitor.send(name, x, timeout=1 + int(patience * 1e6)), right, codes=("DEADLINE_EXCEEDED",)
    )
    call = visitor.send(name, x)
    time.sleep(patience)
    call.cancel()
    visitor.expect(call, right)
    if visitor.choices.random() < 0.2:
        call = visitor.send(name, x)
        time.sleep(patience)
        visitor.channel.close()
        visitor.expect(call, right, codes=("CANCELLED", "UNAVAILABLE"))
        visitor.connect()


def changing_model(visitor: Visitor) -> None:
    x = visitor.rows(4, CHANGING[0].width)
    visitor.expect(visitor.send("changing", x), *(layers.answer(x) for layers in CHANGING))


def chosen_device(visitor: Visitor) -> None:
    x, is_soft = visitor.rows(20, 16), visitor.choices.random() < 0.5
    call = visitor.send("shallow", x, device=SHAKY, soft_placement=is_soft)
    visitor.expect(call, LAYERS["shallow"].answer(x), needs_shaky=not is_soft)


def pinned_nodes(visitor: Visitor) -> None:
    x = visitor.rows(40, 16)
    home, away = visitor.choices.sample([STEADY, SHAKY], 2)
    pin = f"{visitor.choices.choice(['matmul_2', 'tanh_*'])}={away}"
    call = visitor.send("shallow", x, device=home, compute_place=pin)
    if visitor.choices.random() < 0.2:
        time.sleep(visitor.choices.uniform(0, 0.01))
        call.cancel()
    visitor.expect(call, LAYERS["shallow"].answer(x), needs_shaky=True)


def over_quota(visitor: Visitor) -> None:
    x = np.zeros((QUOTA_BYTES // 4096 * 2 // 3, 1024), np.float32)
    visitor.expect_refusal(visitor.send("centred", x), "RESOURCE_EXHAUSTED")


def kept_chain(visitor: Visitor) -> None:
    """A tensor is freed while a call that may yet use it is on its way."""
    api, layers = visitor.api, LAYERS["deep"]
    x, device = visitor.rows(300, layers.width), visitor.choices.choice([STEADY, SHAKY])
    with visitor.allowing(needs_shaky=device == SHAKY):
        handle = api.put(x, device)
        for _ in range(2):
            handle = outputs_of(visitor.send("deep", handle, compute_keep=True).result())["y"]
            x = layers.answer(x)
        visitor.check(api.get(handle), x)
        call = visitor.send("deep", handle)
        api.free(handle)
        visitor.expect(call, layers.answer(x), codes=("NOT_FOUND",), needs_shaky=device == SHAKY)
    for handle in api.listing():
        api.free(handle)


def upload(visitor: Visitor) -> None:
    """A function is replaced, and then unloaded, under a call."""
    old, new = (Layers.random(2, 16, visitor.choices.getrandbits(30)) for _ in range(2))
    x = visitor.rows(20, 16)
    visitor.api.upload("mine.onnx", old.model().SerializeToString())
    visitor.expect(visitor.send("mine", x), old.answer(x))
    call = visitor.send("mine", x)
    visitor.api.upload("mine.onnx", new.model().SerializeToString())
    visitor.expect(call, old.answer(x), new.answer(x))
    call = visitor.send("mine", x)
    visitor.api.ask("Unload", name="mine")
    visitor.expect(call, new.answer(x), codes=("NOT_FOUND",))


def bench(visitor: Visitor) -> None:
    runs, request = visitor.choices.randint(1, 100), call_request("deep", {"x": visitor.rows(40, 256)})
    call = message_classes()["inference.ModelInferRequest"].FromString(request.SerializeToString())
    with visitor.allowing():
        report = visitor.api.ask("Bench", call=call, runs=runs, profile=runs % 2 == 0)
        if report.runs != runs or not 0 < report.min_ms <= report.median_ms <= report.max_ms:
            raise AssertionError(f"a benchmark of {runs} runs gave:\n{report}")


Habit = Callable[[Visitor], None]
EVERYDAY: list[Habit] = [burst, long_run, new_shapes, bad_among_good, race_the_reply, changing_model]

# Each row is a thread, with a connection of its own.
VISITORS: list[tuple[str, list[Habit]]] = [
    ("urgent", [*EVERYDAY, pinned_nodes]),
    ("heavy", [*EVERYDAY, chosen_device, pinned_nodes]),
    ("heavy", [new_plan]),
    ("light", [race_the_reply, race_the_reply, new_plan]),
    ("background", [long_run, long_run, race_the_reply, bench]),
    ("confined", EVERYDAY),
    ("rationed", [burst, over_quota, new_shapes]),
    ("keeper", [kept_chain]),
    ("author", [upload]),
    ("victim", [*EVERYDAY, new_plan, pinned_nodes, bench]),
    ("guest", EVERYDAY),
]
