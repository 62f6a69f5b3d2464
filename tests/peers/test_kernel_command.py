"""`ingot kernel`. With constant or counted inputs, what a kernel writes is known."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "triton"
ADD = EXAMPLES / "add.py"
VECTORS = dict(count=3000, x="fp32[count]:arange", y="fp32[count]:2", out="fp32[count]")
GRID = "cdiv(count, BLOCK_SIZE)"

KERNELS = """\
import os
import triton
import triton.language as tl

@triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 128, 256)], key=["n"])
@triton.heuristics({"IS_EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def tuned(out, n, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr):
    tl.static_assert(BLOCK < 256)
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, places, mask=None if IS_EVEN else places < n)

@triton.jit
def clashing(out, seed, grid, HOW: tl.constexpr, TYPE: tl.constexpr = tl.int32):
    tl.store(out, tl.cast(seed + grid if HOW == "add" else 0, TYPE))

@triton.autotune(configs=os.configs(), key=[])
@triton.jit
def hosted(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 7)
"""


@pytest.fixture
def kernels(tmp_path):
    path = tmp_path / "kernels.py"
    path.write_text(KERNELS)
    return path


def test_a_file_alone_is_listed(ingot, kernels):
    tuned, clashing, hosted = ingot.json("kernel", kernels)
    assert (tuned["kernel"], tuned["line"], tuned["configs"]) == ("tuned", 8, 3)
    assert clashing["parameters"][-1] == {"name": "TYPE", "constexpr": True, "optional": True}
    assert "kernels.py:17:26: `os.configs` needs Python" in hosted["error"]
    assert "tuned(out, n, BLOCK: constexpr, " in ingot("kernel", kernels).stdout
    assert ingot("kernel", "--help").stdout.startswith("Usage: ingot kernel FILE.py")


def test_a_kernel_is_run_and_timed(ingot, device):
    keys = dict(VECTORS, BLOCK_SIZE=1024, grid=GRID, device=device)
    [result] = ingot.json("kernel", ADD, **keys)
    assert result["written"] == {"out": {"mean": 1501.5, "min": 2, "max": 3001, "not_finite": 0}}
    assert (result["grid"], result["tensor_bytes"]) == ([3, 1, 1], 36000)
    assert result["time_ms"] > 0
    assert "out has mean 1501.5, from 2 to 3001" in ingot("kernel", ADD, **keys).stdout


def test_tensors_are_drawn_from_the_seed(ingot, device):
    def written(**keys):
        keys = dict(VECTORS, y="fp32[count]:0", BLOCK_SIZE=1024, grid=GRID, device=device) | keys
        return ingot.json("kernel", ADD, **keys)[0]["written"]["out"]

    uniform = written(x="fp32[count]:below(4)")
    assert 0 <= uniform["min"] < 0.1 < 3.9 < uniform["max"] < 4
    normal = written(x="fp32[count]")
    assert normal["min"] < -3 < 3 < normal["max"]
    assert normal == written(x="fp32[count]:normal") != written(x="fp32[count]", seed=1)


def test_a_block_size_that_is_left_out_is_searched_for(ingot, device):
    keys = dict(VECTORS, count=3, y="u8[count]:200", grid=GRID, device=device)
    [result] = ingot.json("kernel", ADD, **keys)
    assert result["grid"][0] == -(-3 // result["settings"]["BLOCK_SIZE"])
    assert result["written"]["out"]["mean"] == 201


def test_the_fastest_configuration_is_taken(ingot, kernels, device):
    keys = dict(n=192, out="i32[n]", grid="cdiv(n, BLOCK)", device=device)
    [result] = ingot.json("kernel", kernels, "tuned", **keys)
    *timed, unfit = result["tuned"]
    assert [row["settings"]["IS_EVEN"] for row in timed] == [True, False]
    assert unfit["time_ms"] is None
    assert result["settings"] == min(timed, key=lambda row: row["time_ms"])["settings"]
    assert result["written"]["out"]["mean"] == 95.5
    [result] = ingot.json("kernel", kernels, "tuned", **keys, BLOCK=128)
    assert (result["tuned"], result["grid"][0]) == ([], 2)


def test_configurations_that_need_python_can_be_done_without(ingot, kernels):
    keys = dict(out="int8[4]", grid=1, device="cpu")
    assert "give every parameter" in ingot("kernel", kernels, "hosted", **keys, expect=2).stderr
    [result] = ingot.json("kernel", kernels, "hosted", **keys, BLOCK=4)
    assert result["written"]["out"]["mean"] == 7


def test_a_parameter_may_have_the_name_of_a_key(ingot, kernels):
    words = ["clashing", "out=fp32[]", "seed=2*half", "half=4", "grid=0.5", "--grid", "1,1"]
    [result] = ingot.json("kernel", kernels, *words, HOW="add", TYPE="fp16", device="cpu")
    assert result["written"]["out"]["mean"] == 8.5
    assert result["settings"] == {"HOW": "add", "TYPE": "fp16"}


def test_an_access_out_of_bounds_names_its_line(ingot, device):
    keys = dict(VECTORS, y="fp32[count - 1]", BLOCK_SIZE=1024, grid=GRID, device=device)
    message = ingot("kernel", ADD, **keys, expect=1).stderr
    assert "add.py:12:48" in message
    assert "^" in message


def test_the_ir_and_the_source_are_shown(ingot):
    keys = dict(VECTORS, BLOCK_SIZE=1024)
    assert "store" in ingot("kernel", ADD, **keys, show="ir", device="cpu").stdout
    assert "tile_kernel" in ingot("kernel", ADD, **keys, show="source", device="cpu").stdout


def test_cuda_is_written_and_compiled_without_a_gpu(ingot, build):
    if "CUDA_INCLUDE_DIR-NOTFOUND" in (build / "CMakeCache.txt").read_text():
        pytest.skip("this build is CPU-only")
    keys = dict(VECTORS, BLOCK_SIZE=1024, card="h100", num_warps=8)
    assert "__global__" in ingot("kernel", ADD, **keys, show="source").stdout
    [result] = ingot.json("kernel", ADD, **keys, grid=GRID)
    assert result["settings"]["num_warps"] == 8
    assert "time_ms" not in result

    # More sums than a program has registers.
    matrices = dict.fromkeys(["a", "b", "out"], "fp16[M, N]") | dict.fromkeys("MNK", 256)
    strides = dict(a_row_stride=256, a_column_stride=1, b_row_stride=256, b_column_stride=1)
    settings = dict(BLOCK_M=256, BLOCK_N=256, BLOCK_K=32, num_warps=16, card="h100", grid=1)
    matmul = EXAMPLES / "matmul.py"
    [result] = ingot.json("kernel", matmul, "matmul_kernel", **matrices, **strides, **settings)
    assert settings["num_warps"] == result["settings"]["num_warps"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(block_size=8), "the nearest known name is BLOCK_SIZE"),
        (dict(devise="cpu"), "the nearest known name is device"),
        (dict(count="count + 1"), "`count` depends on itself"),
        (dict(x="fp32[cuont]"), "x:1:6: `cuont` is not defined\nfp32[cuont]\n     ^"),
        (dict(x="fp32[4, 0]"), "x:1:6: expected up to 8 positive integers"),
        (dict(x="fp32[4]:'a'"), "expected normal, arange, below(NUMBER) or a number"),
        (dict(grid="count / 2"), "grid:1:7: expected up to 3 positive integers"),
        (dict(grid="x"), "`x` is a tensor"),
        (dict(num_warps=3), "num_warps: expected one of 1 2 4"),
        (dict(x=None, y=None), "add.py:9:1: there is no value for x, y."),
        (dict(BLOCK_SIZE=None, tune=False), "there is no value for BLOCK_SIZE."),
        (dict(BLOCK_SIZE=1000), "add.py:10:46: "),
    ],
    ids=str,
)
def test_bad_words_are_refused(ingot, change, message):
    keys = dict(VECTORS, BLOCK_SIZE=1024, grid=GRID, device="cpu") | change
    given = {name: value for name, value in keys.items() if value is not None}
    assert message in ingot("kernel", ADD, **given, expect=2).stderr


def test_bad_files_and_sizes_are_refused(ingot, kernels):
    assert "say which file" in ingot("kernel", expect=2).stderr
    assert "absent.py: cannot read" in ingot("kernel", "absent.py", expect=2).stderr
    assert "has no @triton.jit function" in ingot("kernel", __file__, expect=2).stderr
    assert "has 3 kernels" in ingot("kernel", kernels, n=1, expect=2).stderr
    assert "it has tuned, clashing, hosted" in ingot("kernel", kernels, "tune", expect=2).stderr
    keys = dict(VECTORS, x="fp64[2**39]", BLOCK_SIZE=8, grid=1, device="cpu")
    assert "x=fp64[2**39]: " in ingot("kernel", ADD, **keys, expect=3).stderr
