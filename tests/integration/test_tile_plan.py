"""`conv2d --plan`: every planned tile fits, none moves fewer bytes, and its result equals the reference."""

import itertools
import os
import random

import pytest

CAPACITY = {"l1": 512 << 10, "l0a": 64 << 10, "l0b": 64 << 10, "l0c": 128 << 10}
SAMPLE = [2, 33, 43, 112, 80, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1]
PLAN = ["--plan", "atlas-a2"]
FIRST_SEED, CASES = int(os.environ.get("TILE_SEED", "0")), int(os.environ.get("TILE_CASES", "40"))


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module()


@pytest.fixture(scope="module")
def opencl(serve_on_gpu):
    return serve_on_gpu("opencl")


def needs(problem, tile, stages):
    kh, kw, *_, sh, sw, dh, dw = problem[5:]
    ho, wo, cin1, cout = tile
    hi, wi, k = (ho - 1) * sh + dh * (kh - 1) + 1, (wo - 1) * sw + dw * (kw - 1) + 1, kh * kw * 16
    cout_l0 = max((n for n in range(16, cout + 1, 16) if stages * k * n * 2 <= CAPACITY["l0b"]), default=16)
    return {
        "l1": stages * (cin1 * hi * wi * 16 + cin1 * k * cout) * 2,
        "l0a": stages * ho * wo * k * 2,
        "l0b": stages * k * cout_l0 * 2,
        "l0c": ho * wo * cout * 4,
    }


def fits(problem, tile, stages):
    return all(need <= CAPACITY[buffer] for buffer, need in needs(problem, tile, stages).items())


def bytes_moved(problem, y_shape, tile):
    """Walks the tiles, and adds up what each fetches and stores."""
    kh, kw, *_, sh, sw, dh, dw = problem[5:]
    batch, blocks, height, width, _ = y_shape
    wholes, parts = (height, width, blocks * 16), (tile[0], tile[1], tile[3])
    cuts = [
        [min(part, whole - at) for at in range(0, whole, part)]
        for whole, part in zip(wholes, parts, strict=True)
    ]
    total = 0
    for ho, wo, cout in itertools.product(*cuts):
        pixels = ((ho - 1) * sh + dh * (kh - 1) + 1) * ((wo - 1) * sw + dw * (kw - 1) + 1)
        total += -(-problem[3] // 16) * 16 * (pixels + kh * kw * cout) + ho * wo * cout
    return batch * total * 2


def random_problem(seed):
    pick = random.Random(seed)
    kernel = [pick.choice([1, 1, 2, 3, 3, 5, 7, 9, 11]) for _ in range(2)]
    strides, dilations = ([pick.choice([1, 1, 2, 3]) for _ in range(2)] for _ in range(2))
    image = [(k - 1) * d + pick.choice([1, 7, 20, 33]) for k, d in zip(kernel, dilations, strict=True)]
    channels = [pick.choice([1, 3, 16, 40, 130]) for _ in range(2)]
    return [
        pick.randint(1, 2),
        *image,
        *channels,
        *kernel,
        *pick.choices(range(4), k=4),
        *strides,
        *dilations,
    ]


def check_plan(daemon, problem):
    plan = daemon.query("conv2d", *problem, *PLAN)
    tile, stages, y = plan["tiles"], plan["stages"], plan["y"]
    assert plan["success"] is True
    assert {buffer: plan[buffer] for buffer in CAPACITY} == needs(problem, tile, stages)
    assert fits(problem, tile, stages) and stages == (2 if fits(problem, (1, 1, 1, 16), 2) else 1)
    assert plan["bytes_moved"] == bytes_moved(problem, y, tile)
    for other in itertools.product(range(1, y[2] + 1), range(1, y[3] + 1), [1], range(16, y[1] * 16 + 1, 16)):
        assert not fits(problem, other, stages) or bytes_moved(problem, y, other) >= plan["bytes_moved"]


@pytest.mark.parametrize("seed", range(2))
def test_random_plans(daemon, seed):
    check_plan(daemon, random_problem(seed))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + CASES))
def test_many_random_plans(daemon, seed):
    check_plan(daemon, random_problem(seed + 2))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5))
def test_random_plans_on_opencl(opencl, seed):
    check_plan(opencl, random_problem(seed))


@pytest.mark.long
@pytest.mark.parametrize("device", ["daemon", "opencl"])
@pytest.mark.parametrize(
    "sizes",
    [
        "0 5 5 3 3 3 3",
        "1 5 5 0 3 3 3",
        "1 5 5 3 0 3 3",
        "1 0 4 3 3 1 1",
        "1 1 1 1 1 1 1",
        "1 12 13 20 20 11 11",
        "1 30 30 16 32 1 1",
    ],
)
def test_corners(request, device, sizes):
    check_plan(request.getfixturevalue(device), [*map(int, sizes.split()), 1, 0, 1, 0, 1, 1, 1, 1])


def test_a_given_tile_is_budgeted_and_scheduled_as_it_is(daemon):
    plan = daemon.query("conv2d", *SAMPLE, *PLAN, "--tiles", "8,12,8,96")
    assert [plan[buffer] for buffer in CAPACITY] == [514048, 55296, 55296, 36864] and plan["success"]
    daemon.write("tiles.op", plan["schedule"])
    shapes = [f"{name}=f16{plan[name]}" for name in "xw"]
    used = daemon.computectl("explain", "conv2d_nc1hwc0", *shapes, "--schedule", "tiles.op").stdout
    assert all(f"split {split} into" in used for split in ["i by 8", "j by 12", "c1 by 8", "o1 by 6"])


@pytest.mark.parametrize(
    ("options", "status", "phrases"),
    [
        ([*PLAN, "--tiles", "16,16,8,96"], 1, ["L1 needs 608256 bytes, but holds 524288; L0A needs 147456"]),
        ([*PLAN, "--tiles", ",".join(["2147483632"] * 4)], 1, ["L1", "L0A", "L0C"]),
        ([*PLAN, "--tiles", "8,12,8,90"], 2, ["multiple of 16"]),
        *(([*PLAN, "--tiles", tile], 2, ["HO,WO,CIN1,COUT"]) for tile in ["8,12,8", "0,1,1,16", "1,1,1,16,"]),
        (["--tiles", "1,1,1,16"], 2, ["needs --plan"]),
        (["--plan", "atlas"], 2, ["expected atlas-a2"]),
    ],
)
def test_refuses(daemon, options, status, phrases):
    message = daemon.computectl("conv2d", *SAMPLE, *options, expect=status).stderr
    assert all(phrase in message for phrase in phrases), message


def test_a_kernel_that_no_tile_can_hold(daemon):
    message = daemon.computectl("conv2d", *SAMPLE[:5], 12, 12, *SAMPLE[7:], *PLAN, expect=1).stderr
    assert "no tile fits" in message and "L0B needs 73728 bytes, but holds 65536" in message


def test_a_given_tile_is_not_told_to_shrink_in_vain(daemon):
    large = [*SAMPLE[:5], 9, 9, *SAMPLE[7:], *PLAN]
    message = daemon.computectl("conv2d", *large, "--tiles", "1,1,1,16", expect=1).stderr
    assert "L0B needs 82944 bytes" in message and "None fits in two stages" in message
