"""autotune, heuristics, and the search for block sizes."""

import json
import math
import signal

import pytest
import torch
from triton_rig import add, tl, triton


def blocks_of(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


@pytest.fixture(autouse=True)
def own_choices(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE", str(tmp_path))


def count_choices(folder):
    return sum(len(json.loads(path.read_text())) for path in folder.glob("tuning-*.json"))


# --- Given configurations ---


@triton.jit
def accumulate(x_ptr, total_ptr, n, BLOCK: tl.constexpr, WASTE: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(WASTE >= 0)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=None if EVEN else offsets < n)
    for _ in range(WASTE):
        x = tl.where(tl.sin(x) > 2, 0.0, x)
    tl.atomic_add(total_ptr + offsets, x, mask=offsets < n)


def tuned(*wastes, hook=None, **options):
    configs = [triton.Config({"BLOCK": 64, "WASTE": waste}, pre_hook=hook) for waste in wastes]
    even = triton.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
    return triton.autotune(configs, key=["n"], **options)(even(accumulate))


def test_autotune_takes_the_fastest_once_and_adds_once(device):
    x, total = torch.rand(100, device=device), torch.ones(100, device=device)
    kernel = tuned(20000, -1, 0)
    kernel[blocks_of(100)](x, total, 100)
    assert torch.equal(total, 1 + x)
    slow, refused, quick = kernel.configs_timings.values()
    assert quick < slow < refused == math.inf
    assert kernel.best_config is kernel.configs[2]

    again = tuned(20000, -1, 0)
    again[blocks_of(100)](x, total, 100)
    assert again.best_config == kernel.best_config and not again.configs_timings
    again[blocks_of(99)](x, total, 99)
    assert len(again.cache) == 2 and again.configs_timings


def test_hooks_run_around_each_launch_and_may_raise(device):
    x, total = torch.rand(98, device=device), torch.ones(98, device=device)
    seen = []
    kernel = tuned(
        20000,
        0,
        hook=lambda named: named["total_ptr"].zero_(),
        post_hook=lambda named, exception: seen.append(torch.equal(named["total_ptr"], x)),
    )
    kernel[blocks_of(98)](x, total, 98)
    assert len(seen) >= 4 and all(seen)
    assert torch.equal(total, x)

    def spoil(named):
        named["total_ptr"].zero_()
        raise KeyError("from the hook")

    with pytest.raises(KeyError, match="from the hook"):
        tuned(20000, 0, hook=spoil)[blocks_of(97)](x, total, 97)
    assert torch.equal(total, x)


def test_pruning_comes_before_timing(device):
    x = torch.rand(100, device=device)
    pruning = {
        "early_config_prune": lambda configs, named, **_: configs[: named["n"] // 50],
        "perf_model": lambda WASTE, **_: -WASTE,
        "top_k": 1,
    }
    kernel = tuned(0, 20000, 30000, prune_configs_by=pruning)
    kernel[blocks_of(100)](x, torch.zeros_like(x), 100)
    assert kernel.best_config.kwargs["WASTE"] == 20000


def test_autotune_reports_what_it_cannot_skip(device):
    x = torch.rand(100, device=device)
    with pytest.raises(triton.errors.CompileTimeAssertionFailure):
        tuned(-1, -2)[(2,)](x, x, 100)
    with pytest.raises(ValueError, match="both the launch and a Config give BLOCK"):
        tuned(0, 20000)[(2,)](x, x, 100, BLOCK=64)
    odd = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 48)], key=[])(add)
    with pytest.raises(triton.CompilationError, match="power of"):
        odd[blocks_of(100)](x, x, x, 100)


# --- The search ---


@triton.jit
def row_maximum(x_ptr, out_ptr, columns, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    row = tl.load(x_ptr + tl.program_id(0) * columns + offsets, mask=offsets < columns, other=-1e9)
    tl.store(out_ptr + tl.program_id(0), tl.max(row))


def test_the_search_covers_a_row_whose_values_would_not_show_it(device, tmp_path):
    x, out = torch.zeros(1, 3, device=device), torch.zeros(1, device=device)
    kernel = triton.autotune([], key=[])(row_maximum)
    kernel[(1,)](x, out, 3)
    assert kernel.best_config.kwargs["BLOCK"] >= 4
    assert count_choices(tmp_path) == 1

    x[:, -1] = 5
    row_maximum[(1,)](x, out, 3)
    assert out.tolist() == [5]
    assert count_choices(tmp_path) == 1


@triton.jit
def double(x_ptr, out_ptr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, 2 * tl.load(x_ptr + offsets))


@pytest.mark.parametrize("grid", [blocks_of(6), lambda meta: (6 // meta["BLOCK"],)])
def test_the_search_neither_overruns_nor_stops_short_and_works_in_place_once(device, grid):
    memory = torch.ones(64, device=device)
    double[grid](memory[:6], memory[:6])
    assert memory.tolist() == [2] * 6 + [1] * 58


@triton.jit
def copy_tiles(x_ptr, out_ptr, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    inside = (row < rows) & (column < columns)
    x = tl.load(x_ptr + row * columns + column, mask=inside)
    tl.store(out_ptr + row * columns + column, x, mask=inside)


def test_the_search_finds_two_sizes(device):
    x, out = torch.rand(1, 2, device=device), torch.zeros(1, 2, device=device)
    copy_tiles[lambda meta: (triton.cdiv(1, meta["ROWS"]),)](x, out, 1, 2)
    assert torch.equal(out, x)


@triton.jit
def by_blocks(x_ptr, out_ptr, n_ptr, WAY: tl.constexpr, BLOCK: tl.constexpr, FLAG: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < (tl.load(n_ptr) if WAY == "loaded" else 2)
    x = tl.load(x_ptr + offsets, mask=inside)
    if WAY == "sums":
        tl.store(out_ptr + tl.program_id(0), tl.sum(x))
    else:
        tl.store(out_ptr + offsets, x / tl.max(x) if FLAG else x, mask=inside)


@pytest.mark.parametrize(
    ("way", "given", "cause"),
    [
        ("sums", {"FLAG": True}, "depends on BLOCK: no other size stays in bounds and touches"),
        ("scaled", {"FLAG": True}, "depends on BLOCK: out_ptr differs between"),
        ("loaded", {"FLAG": False}, "a mask depends on loaded values"),
        ("scaled", {"BLOCK": 4}, "FLAG has no argument, and is not a block's size"),
    ],
)
def test_the_search_refuses_what_it_cannot_vouch_for(device, way, given, cause):
    x, out = torch.ones(2, device=device), torch.zeros(2, device=device)
    with pytest.raises(ValueError, match=cause):
        by_blocks[blocks_of(2)](x, out, torch.tensor([2], device=device), way, **given)
    assert not out.any()


def test_an_empty_launch_needs_no_search(device, tmp_path):
    empty = torch.empty(0, device=device)
    add[blocks_of(0)](empty, empty, empty, 0)
    assert count_choices(tmp_path) == 0


def test_ctrl_c_stops_a_search_and_leaves_the_tensors(tmp_path):
    x = torch.ones(77)
    handler = signal.getsignal(signal.SIGINT)
    went_on = []

    def grid(meta):
        if meta["BLOCK"] == 2:
            signal.raise_signal(signal.SIGINT)
            went_on.append(True)  # it is held back until the library has returned
        return (triton.cdiv(77, meta["BLOCK"]),)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        with pytest.raises(KeyboardInterrupt):
            add[grid](x, x, x, 77)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert went_on and torch.equal(x, torch.ones(77)) and count_choices(tmp_path) == 0


def test_a_choice_for_a_grid_that_follows_the_size_is_not_taken_for_a_fixed_one(tmp_path):
    x, out = torch.ones(3), torch.zeros(3)
    add[blocks_of(3)](x, x, torch.zeros(3), 3)
    add[(1,)](x, x, out, 3)
    assert torch.equal(out, 2 * x) and count_choices(tmp_path) == 2


def test_what_autotune_would_drop_is_refused():
    x = torch.ones(64)
    with pytest.raises(ValueError, match="both the launch and a Config give num_warps"):
        tuned(0)[(1,)](x, x, 64, num_warps=8)
    with pytest.raises(ValueError, match="add: the key m is not a parameter"):
        triton.autotune([], key=["m"])(add)
