"""`ingot doctor`, and what `train device=cuda` makes of the same broken libraries."""

import os
import shutil

import pytest
from conftest import ROOT
from fake_libraries import NVIDIA, build_library, build_nvidia_library

HOST_CHECKS = {"cpu", "compiler", "memory", "disk", "cache", "libxsmm", "mpi", "sandbox"}
HOST_CHECKS |= {"libcurl", "server"}
GPU_CHECKS = {"driver", "nvrtc", "cublaslt", "cudnn", "cupti", "nccl"}
TINY_RUN = dict(model=ROOT / "recipes/demo/tiny-model", init="random", dataset="random")
TINY_RUN |= dict(max_length=16, max_steps=1, save=False)


def examine(ingot, **keys):
    (result,) = ingot.json("doctor", **keys)
    for finding in result["findings"]:
        assert finding["found"]
        assert bool(finding["cost"]) == bool(finding["fix"]) == (finding["status"] != "ok")
    usable = {device for device in ("cpu", "cuda") if result[device]}
    return {finding["name"]: finding for finding in result["findings"]} | {"usable": usable}


@pytest.fixture(scope="module")
def sound_libraries(ingot, tmp_path_factory):
    if b"cuDriverGetVersion" not in ingot.path.read_bytes():
        pytest.skip("this build is CPU-only")
    folder = tmp_path_factory.mktemp("nvidia")
    for file in NVIDIA:
        build_nvidia_library(ingot.path, folder, file)
    return folder


@pytest.fixture
def fakes(sound_libraries, tmp_path):
    """An environment with a fake GPU, in which libraries in `tmp_path` come first."""
    return {"LD_LIBRARY_PATH": f"{tmp_path}:{sound_libraries}"}


def test_checks_everything_and_creates_nothing(ingot, device, tmp_path):
    places = {"HOME": tmp_path, "TMPDIR": tmp_path, "XDG_CACHE_HOME": "", "INGOT_CACHE": ""}
    before = tmp_path.stat().st_mtime_ns
    result = examine(ingot, device=device, output_dir=tmp_path / "a" / "b", env=places)
    assert set(result) >= HOST_CHECKS | GPU_CHECKS
    assert device in result["usable"]
    assert str(tmp_path / ".cache" / "ingot") in result["cache"]["found"]
    assert ("runs Python" in result["sandbox"]["found"]) == (shutil.which("bwrap") is not None)
    assert ("Open MPI v" in result["mpi"]["found"]) == (shutil.which("mpirun") is not None)
    assert tmp_path.stat().st_mtime_ns == before and not os.listdir(tmp_path)
    assert "ingot can train here" in ingot("doctor").stdout


def test_a_mount_that_reports_no_blocks_is_not_taken_for_full(ingot, tmp_path):
    source = """
    #include <sys/statvfs.h>
    int statvfs(const char *path, struct statvfs *status) {
        *status = (struct statvfs){.f_frsize = 4096};
        return 0;
    }
    """
    object_store = build_library(tmp_path / "object_store.so", source)
    disk = examine(ingot, device="cpu", env={"LD_PRELOAD": object_store})["disk"]
    assert disk["status"] == "ok" and "does not say" in disk["found"]


@pytest.mark.parametrize(
    ("env", "name", "status", "part"),
    [
        ({"CC": "no-such-compiler"}, "compiler", "error", "cannot start no-such-compiler"),
        ({"CC": "false"}, "compiler", "error", "false fails"),
        ({"INGOT_CPU_ISA": "sse"}, "cpu", "error", "INGOT_CPU_ISA=sse"),
        ({"INGOT_CPU_ISA": "portable"}, "cpu", "warning", "portable instructions"),
        ({"INGOT_CACHE": "/dev/null/cache"}, "cache", "warning", "Not a directory"),
    ],
)
def test_faults_of_the_host(ingot, env, name, status, part):
    result = examine(ingot, device="cpu", env=env, expect=int(status == "error"))
    assert result[name]["status"] == status and part in result[name]["found"]
    assert ("cpu" in result["usable"]) == (status != "error")


def test_a_sandbox_that_cannot_start(ingot, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho denied >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    sandbox = examine(ingot, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})["sandbox"]
    assert sandbox["found"] == "sandbox=bubblewrap: it does not start (denied)"
    assert sandbox["status"] == "warning" and sandbox["fix"].endswith("(see docs/sandbox.md)")


def test_a_libcurl_that_lacks_functions(ingot, tmp_path):
    build_library(tmp_path / "libcurl.so.4", "int curl_easy_init() { return 0; }")
    assert examine(ingot, env={"LD_LIBRARY_PATH": tmp_path})["libcurl"]["status"] == "warning"


def test_a_libmicrohttpd_that_lacks_functions(ingot, tmp_path):
    build_library(tmp_path / "libmicrohttpd.so.12", "int MHD_get_version() { return 0; }")
    env = {"LD_LIBRARY_PATH": tmp_path}
    assert examine(ingot, env=env)["server"]["status"] == "warning"
    assert "apt install libmicrohttpd12" in ingot("serve", model="m", env=env, expect=1).stderr


def test_a_gpu_that_goes_unused_is_a_warning(ingot, tmp_path):
    """Whether the driver is at fault, as here, or the build is CPU-only."""
    build_library(tmp_path / "libcuda.so.1", "int cuInit() { return 0; }")
    result = examine(ingot, env={"LD_LIBRARY_PATH": tmp_path})
    assert result["driver"]["status"] == "warning"
    assert result["usable"] == {"cpu"}


def test_each_gpu_and_version_is_listed(ingot, fakes):
    result = examine(ingot, device="cuda", env=fakes)
    first = "Fake GPU, compute capability 9.0, 132 multiprocessors, 80.0 GiB"
    assert result["gpu 0"]["found"] == first
    assert [result[name]["status"] for name in ("gpu 0", "gpu 1")] == ["ok", "note"]
    for name, version in {"driver": "for CUDA 12.8", "nvrtc": "12.6", "cublaslt": "12.6.4"}.items():
        assert result[name]["found"].startswith(f"{version}, from /")


OLD_DRIVER = {"cuDriverGetVersion": "(int *version) { *version = 11040; return 0; }"}
OLD_GPU = {"cuDeviceGetAttribute": "(int *value) { *value = 7; return 0; }"}
OLD_NVRTC = {"nvrtcGetSupportedArchs": "(int *known) { known[0] = known[1] = 80; return 0; }"}


@pytest.mark.parametrize(
    ("file", "changes", "name", "part"),
    [
        ("libcuda.so.1", OLD_DRIVER, "driver", "runs only CUDA 11.4"),
        ("libcuda.so.1", {"cuLaunchKernelEx": None}, "driver", "lacks cuLaunchKernelEx"),
        ("libcuda.so.1", {"cuInit": None}, "driver", "lacks cuInit"),
        ("libcuda.so.1", {"cuInit": "() { return 100; }"}, "gpu", "CUDA error 100"),
        ("libcuda.so.1", OLD_GPU, "gpu 0", "compute capability 7.7"),
        ("libnvrtc.so.12", {"nvrtcGetCUBIN": None}, "nvrtc", "lacks nvrtcGetCUBIN"),
        ("libnvrtc.so.12", OLD_NVRTC, "nvrtc", "cannot compile for sm_90"),
        ("libcublasLt.so.12", {"cublasLtMatmul": None}, "cublaslt", "lacks cublasLtMatmul"),
    ],
)
def test_a_broken_library_is_named_and_never_passed_over(
    ingot, fakes, tmp_path, file, changes, name, part
):
    build_nvidia_library(ingot.path, tmp_path, file, **changes)
    result = examine(ingot, device="cuda", env=fakes, expect=1)
    assert result[name]["status"] == "error" and part in result[name]["found"]
    assert result["usable"] == {"cpu"}

    out = tmp_path / "out"
    refusal = ingot("train", **TINY_RUN, device="cuda", output_dir=out, env=fakes, expect=1).stderr
    assert "device=cuda" in refusal and part in refusal
    assert not out.exists()


def test_a_gpu_that_fails_to_start_is_an_error_or_is_told_of(ingot, fakes, tmp_path):
    build_nvidia_library(ingot.path, tmp_path, "libcuda.so.1", cuStreamCreate="() { return 999; }")
    keys = TINY_RUN | dict(output_dir=tmp_path / "out", env=fakes)
    assert "a fake failure" in ingot("train", **keys, device="cuda", expect=1).stderr
    assert "using the CPU, as the GPU does not work" in ingot("train", **keys).stderr


def test_an_old_cudnn_costs_only_speed(ingot, fakes, tmp_path):
    build_nvidia_library(ingot.path, tmp_path, "libcudnn.so.9", cudnnGetVersion="(){return 90100;}")
    cudnn = examine(ingot, device="cuda", env=fakes)["cudnn"]
    assert cudnn["status"] == "warning" and "slower" in cudnn["cost"]
    assert cudnn["found"] in ("cuDNN 9.1 is too old", "ingot was built without cuDNN")


def test_a_library_that_crashes_is_a_finding(ingot, fakes, tmp_path):
    build_nvidia_library(ingot.path, tmp_path, "libcuda.so.1", cuInit="() { __builtin_abort(); }")
    result = examine(ingot, env=fakes)
    assert result["gpu"]["status"] == "warning" and "crashed" in result["gpu"]["found"]
    assert result["usable"] == {"cpu"} and set(result) >= HOST_CHECKS


def test_a_library_that_is_cut_short_is_a_finding(ingot, fakes, sound_libraries, tmp_path):
    os.truncate(shutil.copy(sound_libraries / "libcuda.so.1", tmp_path), 2048)
    assert examine(ingot, device="cuda", env=fakes, expect=1)["driver"]["status"] == "error"
