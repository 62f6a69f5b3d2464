"""ingot.triton as a stand-in for Triton's Python: arguments, globals, refusals and checking."""

import enum
import math
import re
import threading
import types
import weakref

import numpy as np
import pytest
import torch
from triton_rig import add, run_script, tl, triton

# --- Arguments ---


def test_views_are_used_where_they_lie(device):
    x, y = torch.randn(2, 301, device=device)
    memory = torch.zeros(320, device=device)
    add[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, y, memory[3:], 301, BLOCK=64)
    assert torch.equal(memory[3:304], x + y)
    assert not memory[:3].any() and not memory[304:].any()


def test_the_cpu_loads_a_whole_block_before_it_stores_to_addresses_that_repeat():
    @triton.jit
    def increment(wrapped, windows, stride):
        places = wrapped + tl.arange(0, 128) % 32
        tl.store(places, tl.load(places) + 1)
        rows = windows + stride * tl.arange(0, 4)[:, None] + tl.arange(0, 16)
        tl.store(rows, tl.load(rows) + 1)

    wrapped, windows = torch.zeros(32), torch.zeros(22)
    increment[(1,)](wrapped, windows, 2)
    assert wrapped.eq(1).all() and windows.eq(1).all()


def test_an_empty_grid_does_nothing(device):
    empty = torch.empty(0, device=device)
    out = torch.zeros(4, device=device)
    add[(0,)](empty, empty, out, 0, 64)
    assert not out.any()


def test_numpy_arrays_may_be_read_only_unless_written():
    x = np.arange(100, dtype=np.float32)
    x.flags.writeable = False
    out = np.zeros_like(x)
    add[(2,)](x, x, out, np.int64(100), BLOCK=64)
    assert np.array_equal(out, 2 * x)
    with pytest.raises(ValueError, match="add: out_ptr is read-only"):
        add[(2,)](out, out, x, 100, BLOCK=64)


@triton.jit(do_not_specialize=["kept"])
def describe(out_ptr, value, kept, wide: tl.int64, pair, absent, factor=2.0):
    tl.static_print(value, kept, wide, pair[0], pair[1], absent, factor)
    tl.store(out_ptr, value)
    tl.store(out_ptr + 1, wide + pair[0] + pair[1] * factor)


def test_arguments_get_tritons_types_and_each_kind_compiles_once(device, capsys):
    out = torch.zeros(2, dtype=torch.float64, device=device)

    def compiled_for(value):
        describe[(1,)](out, value, 1, 3, (1, 5), None)
        assert out.tolist() == [float(value), 14]
        return re.sub(r"\[.*?\]", "", capsys.readouterr().out).split()

    assert compiled_for(7) == ["int32", "int32", "int64", "1", "int32", "None", "fp32"]
    assert compiled_for(-9) == []
    kinds = [(1, "1"), (32, "int32"), (2**31, "int64"), (2**63, "uint64"), (0.5, "fp32")]
    for value, kind in [*kinds, (True, "int1"), (tl.constexpr(7), "7")]:
        assert compiled_for(value)[0] == kind
        assert compiled_for(value) == []


@triton.jit
def number_programs(out_ptr):
    plane = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    number = plane * tl.num_programs(0) + tl.program_id(0)
    tl.store(out_ptr + number, number + 1)


@pytest.mark.parametrize("grid", [(5,), [2, 3], (3, 1, 2)])
def test_every_program_of_a_grid_runs(device, grid):
    out = torch.zeros(8, dtype=torch.int32, device=device)
    number_programs[grid](out)
    count = math.prod(grid)
    assert out.tolist() == [*range(1, count + 1)] + [0] * (8 - count)


def test_threads_may_launch_one_kernel(device):
    x = torch.ones(64, device=device)
    outs = [torch.zeros_like(x) for _ in range(4)]

    def work(out):
        for _ in range(50):
            add[(1,)](x, out, out, 64, BLOCK=64)

    threads = [threading.Thread(target=work, args=(out,)) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(torch.equal(out, 50 * x) for out in outs)


def test_on_a_gpu_a_launch_joins_the_current_stream_and_its_graph(device):
    if device != "cuda":
        pytest.skip("needs a GPU")
    x, total = torch.ones(64, device=device), torch.zeros(64, device=device)
    add[(1,)](x, total, total, 64, BLOCK=64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add[(1,)](x, total, total, 64, BLOCK=64)
    graph.replay()
    graph.replay()
    assert torch.equal(total, 3 * x)
    with pytest.raises(ValueError, match="y_ptr: it is on the CPU, and the launch is on cuda:"):
        add[(1,)](x, x.cpu(), total, 64, BLOCK=64)


def test_warmup_compiles_and_does_not_launch(device):
    out = torch.zeros(64, device=device)
    compiled = add.warmup(out, torch.float32, out, 64, BLOCK=64, grid=(1,))
    assert "tile_kernel" in compiled.asm["source"]
    assert compiled.metadata.num_warps == 4


def test_a_compiled_kernel_sizes_a_grid_and_is_launched_with_or_without_its_constants(device):
    x, total = torch.ones(64, device=device), torch.zeros(64, device=device)
    compiled = add.warmup(x, total, total, 64, BLOCK=64, num_warps=16, grid=(1,))
    limits = triton.runtime.driver.active.utils.get_device_properties()
    assert limits["max_num_regs"] // (compiled.n_regs * limits["warpSize"] * 16) >= 1
    assert limits["max_shared_mem"] // compiled.metadata.shared >= 1
    compiled[(1, 1, 1)](x, total, total, 64, 64)
    again = compiled[(1, 1, 1)](x, total, total, 64)
    assert torch.equal(total, 2 * x)
    assert again.metadata == compiled.metadata
    with pytest.raises(TypeError, match="add takes 5 arguments, or 4 without"):
        compiled[(1,)](x)


def test_a_launch_gives_the_compiled_kernel_which_holds_no_tensor(device):
    x = torch.ones(64, device=device)
    compiled = triton.autotune([triton.Config({"BLOCK": 64})])(add)[(1,)](x, x, x, 64)
    reference = weakref.ref(x)
    del x
    assert reference() is None
    assert "tile_kernel" in compiled.asm["source"]
    with pytest.raises(KeyError, match="makes no ptx"):
        compiled.asm["ptx"]


# --- Globals ---


class Mode(enum.Enum):
    DOUBLE = 2


SCALE = tl.constexpr(3.0)
helpers = types.ModuleType("helpers")


@triton.jit
def scaled(x):
    return x * SCALE


helpers.scaled = scaled


def make_kernel(shift):
    @triton.jit
    def kernel(x_ptr, THEN: tl.constexpr):
        x = scaled(tl.load(x_ptr))
        tl.store(x_ptr, THEN(helpers.scaled(x) * Mode.DOUBLE.value + shift))

    return kernel


def test_globals_closures_and_functions_are_resolved_and_a_change_is_seen(device, monkeypatch):
    def result(kernel, then):
        x = torch.ones(1, device=device)
        kernel[(1,)](x, then)
        return x.item()

    kernel = make_kernel(7)
    assert result(kernel, tl.sqrt) == 5
    assert result(kernel, scaled) == 75
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(1.0))
    assert result(kernel, scaled) == 9


def test_a_change_is_seen_wherever_it_lies_and_an_equal_value_is_none(capsys):
    settings, terms, shift = types.SimpleNamespace(gain=1.0), [1.0], 0.0

    @triton.jit
    def inner():
        return settings.gain * terms[0] + shift

    module = types.ModuleType("module")
    module.table = (inner,)

    @triton.jit
    def outer(x_ptr):
        tl.static_print("compiled")
        tl.store(x_ptr, module.table[0]())

    def result():
        x = np.zeros(1, np.float32)
        outer[(1,)](x)
        return x.item(), "compiled" in capsys.readouterr().out

    assert result() == (1, True)
    settings.gain = float("1")
    assert result() == (1, False)
    settings.gain = 2.0
    assert result() == (2, True)
    terms[0] = 0.5
    assert result() == (1, True)
    shift = 1.0
    assert result() == (2, True)


def test_a_helper_keeps_the_defaults_that_it_was_defined_with():
    made = []
    for number in (1.0, 2.0):

        @triton.jit
        def helper(first=number, second=0.0, *, third=number * 0):
            return first + second + third

        made.append(helper)

    @triton.jit
    def kernel(x_ptr, HELPER: tl.constexpr):
        tl.store(x_ptr, HELPER())

    x = np.zeros(1, np.float32)
    kernel[(1,)](x, made[0])
    assert x.item() == 1


def test_a_function_whose_file_has_been_edited_is_refused(tmp_path):
    path = tmp_path / "edited.py"
    scope = {}
    exec(compile("def first(x): pass\n", path, "exec"), scope)
    path.write_text("def second(x): pass\n")
    with pytest.raises(ValueError, match="edited.py:1: `def first` is not there"):
        triton.jit(scope["first"])


# --- Refusals ---

X = torch.zeros(64)


@pytest.mark.parametrize(
    ("grid", "arguments", "keywords", "kind", "message"),
    [
        ((1,), (X, X, X), {}, TypeError, "add.. missing 1 required positional argument: 'n'"),
        ((1,), (X, X, X, 64), {"warps": 4}, TypeError, "no parameter or option warps"),
        ((1,), (X, X, X, 64), {"num_warps": 3}, ValueError, "num_warps is 3"),
        ((1,), (X, {}, X, 64), {}, TypeError, "y_ptr: a kernel cannot take a value of type dict"),
        ((1,), (X, X, X, 2**64), {}, TypeError, "n: 18446744073709551616 does not fit"),
        ((1,), (X, X.cfloat(), X, 64), {}, TypeError, "y_ptr: .* no type for torch.complex64"),
        ((1,), (X, X.to("meta"), X, 64), {}, TypeError, "y_ptr: it is on meta"),
        ((1,), (X, np.zeros(64, ">f4"), X, 64), {}, TypeError, "y_ptr: .* no type for >f4"),
        ((1,), (X, np.zeros(257, "u1")[1:].view("f4"), X, 64), {}, ValueError, "not aligned"),
        (1, (X, X, X, 64), {}, TypeError, "a grid is a tuple of 1 to 3 integers"),
        ((1.0,), (X, X, X, 64), {}, TypeError, "a grid is a tuple of 1 to 3 integers"),
        ((-1,), (X, X, X, 64), {}, ValueError, "grid"),
        ((2**20, 2**20), (X, X, X, 64), {}, ValueError, r"grid is \(1048576, 1048576, 1\)"),
    ],
)
def test_a_bad_launch_is_refused(grid, arguments, keywords, kind, message):
    with pytest.raises(kind, match=message):
        add[grid](*arguments, BLOCK=64, **keywords)


def plain(x):
    return x


@triton.jit
def refused(out_ptr, WAY: tl.constexpr):
    tl.static_assert(WAY != 0, "the way is wrong")
    if WAY == 1:
        tl.store(out_ptr, plain(1))
    else:
        tl.store(out_ptr, tl.load(X))


def test_bad_source_is_refused_with_its_place():
    line = refused.starting_line_number
    for way, kind, place, cause in [
        (0, triton.errors.CompileTimeAssertionFailure, line + 2, "the way is wrong"),
        (1, triton.CompilationError, line + 4, "only functions that have @triton.jit"),
        (2, triton.CompilationError, line + 6, "a tensor must be given as an argument"),
    ]:
        with pytest.raises(
            kind, match=rf"{re.escape(__file__)}:{place}:\d+: .*{cause}.*\n.*\n *\^"
        ):
            refused[(1,)](X, way)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_while_a_name_is_looked_up_stops_the_launch():
    class Settings:
        @property
        def value(self):
            raise KeyboardInterrupt

    settings = Settings()

    @triton.jit
    def kernel(x_ptr):
        tl.store(x_ptr, settings.value)

    with pytest.raises(KeyboardInterrupt):
        kernel[(1,)](X)


# --- Checking ---


@triton.jit(debug=True)
def gather(table_ptr, index_ptr, out_ptr):
    row = tl.program_id(1) * 2 + tl.program_id(0)
    index = tl.load(index_ptr + row)
    tl.device_assert(index != 7, "seven is taken")
    tl.store(out_ptr + row, tl.load(table_ptr + index))


def test_the_checking_mode_names_the_line_the_element_and_the_program(device):
    table = torch.arange(20.0, device=device)[:10]
    memory = torch.zeros(6, device=device)

    def launch(indices, out=memory):
        gather[(2, 3)](table, torch.tensor(indices, device=device), out)

    launch([9, 0, 1, 2, 3, 4])
    assert memory.tolist() == [9, 0, 1, 2, 3, 4]
    with pytest.raises(RuntimeError) as raised:
        launch([0, 1, 2, 3, 4, 10])
    text, caret = str(raised.value).splitlines()[1:]
    assert str(raised.value).splitlines()[0] == (
        f"{__file__}:{gather.starting_line_number + 5}:{len(caret) + 4 - text.index('tl.')}: "
        "load out of bounds: element 10 of table_ptr, which spans 10 elements, "
        "in program (1, 2, 0) of gather"
    )
    assert "tl.load(table_ptr + index)" in text and caret.strip() == "^"

    with pytest.raises(RuntimeError, match="element -1 of table_ptr"):
        launch([0, -1, 2, 3, 4, 5])
    with pytest.raises(RuntimeError, match=r"assertion failed: seven is taken, in program \(0, 1"):
        launch([0, 1, 7, 3, 4, 5])
    memory.zero_()
    with pytest.raises(RuntimeError, match="store out of bounds: element 5 of out_ptr"):
        launch([1] * 6, memory[:5])
    assert memory.tolist() == [1, 1, 1, 1, 1, 0]


# --- Other programs ---

PROGRAM = """
    import numpy as np
    import triton
    import triton.language as tl
    from triton.language.extra.libdevice import tanh

    @triton.jit
    def squash(x_ptr, BLOCK: tl.constexpr):
        offsets = tl.arange(0, BLOCK)
        tl.store(x_ptr + offsets, tanh(tl.load(x_ptr + offsets)))

    x = np.ones(8, np.float32)
    squash[(1,)](x, 8)
    assert np.allclose(x, np.tanh(1))
"""

WITHOUT_TRITON = """
    import sys
    from importlib.machinery import PathFinder

    find = PathFinder.find_spec
    PathFinder.find_spec = lambda name, *rest: None if name == "triton" else find(name, *rest)
"""


def test_floats_keep_their_point_in_a_locale_with_a_decimal_comma(tmp_path, comma_locale):
    source = """
    import locale
    import numpy as np
    import ingot.triton as triton
    import ingot.triton.language as tl

    @triton.jit
    def scale(x_ptr):
        tl.static_assert(str(0.5) == "0.5")
        tl.store(x_ptr, tl.load(x_ptr) * 1.5 + float("0.25"))

    locale.setlocale(locale.LC_NUMERIC, "comma")
    x = np.ones(1, np.float32)
    scale[(1,)](x)
    print(locale.str(x.item()))
    """
    assert run_script(tmp_path / "comma.py", source, **comma_locale) == "1,75\n"


def test_it_needs_neither_triton_nor_pytorch(tmp_path):
    start = """
    import ingot.triton
    assert not {"torch", "numpy", "triton"} & sys.modules.keys()
    ingot.triton.install()
    """
    end = """
    import importlib
    assert importlib.import_module("triton.language") is ingot.triton.language
    assert "torch" not in sys.modules
    """
    run_script(tmp_path / "alone.py", WITHOUT_TRITON + start + PROGRAM + end)


def test_the_module_runs_a_script_as_it_is_and_a_variable_turns_checking_on(tmp_path):
    end = """
    try:
        squash[(1,)](x[:7], 8)
    except RuntimeError as error:
        print(error)
    """
    words = ("-m", "ingot.triton")
    printed = run_script(tmp_path / "plain.py", PROGRAM + end, *words, INGOT_CHECK_BOUNDS="1")
    assert "plain.py:10:" in printed and "element 7 of x_ptr" in printed


def test_pytorch_keeps_the_real_triton(tmp_path):
    end = """
    import sys
    from torch.utils._triton import has_triton_package

    assert has_triton_package() and sys.modules["triton"].__name__ == "triton"
    import triton.language
    assert triton.language.__name__ == "ingot.triton.language"
    """
    run_script(tmp_path / "beside.py", PROGRAM + end, "-m", "ingot.triton")


def test_pytorchs_compiler_sees_no_triton_where_there_is_none(tmp_path):
    start = """
    import ingot.triton
    ingot.triton.install()
    """
    end = """
    import torch
    from torch._inductor.utils import get_triton_attrs_descriptor_version

    assert "NO_TRITON" in get_triton_attrs_descriptor_version().name

    @torch.compile(backend="eager")
    def around(x):
        y = x + 1
        squash[(1,)](y, 8)
        return y * 2

    assert torch.allclose(around(torch.zeros(8)), 2 * torch.ones(8).tanh())
    """
    run_script(tmp_path / "compiled.py", WITHOUT_TRITON + start + PROGRAM + end)


def test_the_small_helpers_agree_with_tritons():
    import triton as theirs

    for n in (0, 1, 2, 3, 1024, 1025, 2**40 + 1):
        assert triton.next_power_of_2(n) == theirs.next_power_of_2(n)
        assert triton.cdiv(n, 7) == theirs.cdiv(n, 7)
    for name in ("int1", "int8", "uint32", "float16", "bfloat16", "float64", "float8e4nv"):
        ours, its = getattr(tl, name), getattr(theirs.language, name)
        for question in (str, repr, lambda t: (t.primitive_bitwidth, t.is_int_signed())):
            assert question(ours) == question(its)


def test_do_bench_gives_milliseconds(device):
    x = torch.ones(64, device=device)
    calls = []

    def launch():
        calls.append(add[(1,)](x, x, x, 64, BLOCK=64))

    low, middle, high = triton.testing.do_bench(launch, 1, 5, quantiles=[0.2, 0.5, 0.8])
    assert 0 < low <= middle <= high and len(calls) > 7


def test_a_report_is_a_table(capsys):
    table = triton.testing.Benchmark(["m", "n"], [2, (3, 40)], "k", [1, 2], ["a", "b"], "sums", {})
    triton.testing.perf_report(table)(lambda m, n, k: (m + n + k, 0, 0)).run(print_data=True)
    assert capsys.readouterr().out == "sums:\nm   n   a   b\n2   2   5   6\n3  40  44  45\n"
