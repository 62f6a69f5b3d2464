"""The hub client, against a mock hub and against huggingface_hub's view of the cache."""

import gzip
import json
import os
import random
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import REAL_MODEL
from huggingface_hub import (
    hf_hub_download,
    scan_cache_dir,
    snapshot_download,
    try_to_load_from_cache,
)
from mock_hub import REPOSITORY, MockHub

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    files = {
        "config.json": b'{"model_type": "llama"}',
        "tokenizer.json": b"{}",
        WEIGHTS: random.Random(0).randbytes(50_000),
    }
    with MockHub(files) as hub, MockHub(files) as hub.storage:
        hub.storage.url = hub.storage.url.replace("127.0.0.1", "localhost")  # another host
        monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        yield hub


@pytest.fixture
def resolve(tool, hub):
    return lambda model=REPOSITORY, *words, **keys: tool("resolve_model")(model, *words, **keys)


def contents(result):
    folder = Path(result.stdout)
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def downloads(server):
    return [request for request in server.requests if request.method == "GET"]


def test_huggingface_hub_reads_our_cache(hub, resolve, tmp_path):
    result = resolve()
    assert contents(result) == hub.files
    assert f"downloading {WEIGHTS}: 50.0 of 50.0 kB (done)" in result.stderr
    cache = tmp_path / "hub"
    found = hf_hub_download(REPOSITORY, WEIGHTS, cache_dir=cache, local_files_only=True)
    assert found == f"{result.stdout}/{WEIGHTS}"
    assert try_to_load_from_cache(REPOSITORY, "chat_template.jinja", cache) is not None
    assert scan_cache_dir(cache).warnings == []
    hub.requests.clear()
    assert resolve().stderr == ""
    assert [request.method for request in hub.requests] == ["HEAD"]


def test_we_read_the_cache_of_huggingface_hub(hub, resolve, tmp_path):
    for name in hub.files:
        hf_hub_download(REPOSITORY, name, cache_dir=tmp_path / "other", endpoint=hub.url)
    hub.requests.clear()
    env = {"HF_HUB_CACHE": str(tmp_path / "other")}
    assert contents(resolve(env=env | {"HF_HUB_OFFLINE": "1"})) == hub.files
    assert hub.requests == []
    assert contents(resolve(env=env)) == hub.files
    assert downloads(hub) == []


def test_weights_come_only_when_asked_for(hub, resolve):
    assert set(contents(resolve(REPOSITORY, "without-weights"))) == set(hub.files) - {WEIGHTS}
    result = resolve(env={"HF_HUB_OFFLINE": "true"}, expect=2)
    assert "HF_HUB_OFFLINE is set" in result.stderr and "no safetensors weights" in result.stderr


def test_a_pipeline_comes_by_its_parts(hub, resolve):
    shard = "diffusion_pytorch_model-00001-of-00001.safetensors"
    index = json.dumps({"weight_map": {"x": shard}}).encode()
    small = [
        "model_index.json",
        "scheduler/scheduler_config.json",
        *(
            f"{part}/config.json"
            for part in ["transformer", "text_encoder", "text_encoder_2", "vae"]
        ),
        *(f"tokenizer/{name}" for name in ["vocab.json", "merges.txt", "tokenizer_config.json"]),
        *(f"tokenizer_2/{name}" for name in ["tokenizer.json", "spiece.model"]),
    ]
    weights = [
        f"transformer/{shard}",
        f"text_encoder/{WEIGHTS}",
        f"text_encoder_2/{WEIGHTS}",
        f"vae/diffusion_pytorch_{WEIGHTS}",
    ]
    unread = [
        "flux1-dev.safetensors",
        "ae.safetensors",
        "text_encoder/model.fp16.safetensors",
        "vae/diffusion_pytorch_model.bin",
    ]
    hub.files.clear()
    hub.files |= {name: name.encode() for name in small + weights + unread}
    hub.files[f"transformer/diffusion_pytorch_{WEIGHTS}.index.json"] = index
    offline = {"HF_HUB_OFFLINE": "1"}

    assert set(contents(resolve(REPOSITORY, "without-weights"))) == set(small)
    assert "no safetensors weights in transformer/" in resolve(env=offline, expect=2).stderr
    wanted = {name: body for name, body in hub.files.items() if name not in unread}
    assert contents(resolve()) == wanted
    assert contents(resolve(env=offline)) == wanted
    hub.requests.clear()
    assert contents(resolve()) == wanted and downloads(hub) == []


def test_a_lora_of_diffusers_comes_alone(hub, resolve):
    lora = {"pytorch_lora_weights.safetensors": b"lora"}
    hub.files.clear()
    hub.files |= lora | {"checkpoint-500/pytorch_lora_weights.safetensors": b"earlier"}
    assert contents(resolve(REPOSITORY, "without-weights")) == lora
    assert contents(resolve(env={"HF_HUB_OFFLINE": "1"})) == lora


def test_a_template_for_tools_comes_with_the_default_one(hub, resolve):
    hub.files |= {"chat_template.jinja": b"one", "additional_chat_templates/tool_use.jinja": b"two"}
    assert contents(resolve()) == hub.files


def test_shards_a_revision_and_a_renamed_model(hub, resolve):
    shards = {"a b.safetensors": b"one", "deep/c.safetensors": hub.files.pop(WEIGHTS)}
    index = {"weight_map": {name: name for name in shards}}
    hub.files |= shards | {f"{WEIGHTS}.index.json": json.dumps(index).encode()}
    assert contents(resolve("old-name@refs/pr/1")) == hub.files


@pytest.mark.parametrize(
    "faults", [[503, 429, 500], ["cut", "no ranges"], ["cut", "corrupt"], ["corrupt"]]
)
def test_passing_faults_are_survived(hub, resolve, faults):
    hub.storage.faults = list(faults)
    assert contents(resolve()) == hub.files
    assert len(downloads(hub.storage)) >= len(faults)


def test_cuts_resume_and_do_not_count_while_there_is_progress(hub, resolve):
    hub.storage.faults = ["cut"] * 8
    assert contents(resolve()) == hub.files
    ranges = [request.range for request in downloads(hub.storage)]
    assert ranges == [None] + [f"bytes={1000 * cut}-" for cut in range(1, 9)]


def test_retries_are_bounded_and_the_next_run_resumes(hub, resolve):
    hub.storage.faults = ["cut"] + [503] * 4
    assert "HTTP status 503" in resolve(expect=1).stderr
    assert contents(resolve()) == hub.files
    assert downloads(hub.storage)[-1].range == "bytes=1000-"


@pytest.mark.parametrize(
    ("faults", "message"), [(["corrupt"] * 2, "SHA-256"), (["long"], "more than the file's size")]
)
def test_wrong_bytes_never_enter_the_cache(hub, resolve, faults, message):
    hub.storage.faults = list(faults)
    assert message in resolve(expect=1).stderr
    assert contents(resolve()) == hub.files


def test_concurrent_runs_download_once(hub, resolve):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(resolve, [REPOSITORY] * 4))
    assert all(contents(result) == hub.files for result in results)
    assert len(downloads(hub.storage)) == 1


def test_the_token_goes_to_the_hub_alone(hub, resolve, tmp_path):
    hub.token = "secret"
    assert f"ask for access at {hub.url}/{REPOSITORY}, and set HF_TOKEN" in resolve(expect=2).stderr
    (tmp_path / "token").write_text("secret\n")
    assert "check that your token" in resolve(env={"HF_TOKEN": "wrong"}, expect=2).stderr
    assert contents(resolve("old-name")) == hub.files
    assert [request.authorization for request in hub.storage.requests] == [None]


def test_a_failed_update_or_an_absent_hub_leaves_the_cached_copy(hub, resolve):
    old = contents(resolve())
    hub.commit, hub.files[WEIGHTS], hub.storage.faults = "b" * 40, b"new", [403]
    for hub.refusal in (None, (503,)):
        result = resolve()
        assert "using the cached copy" in result.stderr
        assert contents(result) == old
    hub.refusal = None
    assert contents(resolve()) == hub.files
    assert contents(resolve(f"{REPOSITORY}@{'a' * 40}", env={"HF_HUB_OFFLINE": "1"})) == old


@pytest.mark.parametrize("status", [403, 404])
def test_a_mirror_may_lack_optional_files(hub, resolve, tmp_path, status):
    hub.absence = (status,)
    assert contents(resolve()) == hub.files
    assert not list(tmp_path.rglob(".no_exist"))


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxies(hub, resolve, variable):
    with MockHub(hub.files) as proxy:
        assert contents(resolve(env={variable: proxy.url})) == hub.files
        assert proxy.requests[0].target.startswith(hub.url)
        assert hub.requests == []
        resolve(env={variable: proxy.url, "no_proxy": "127.0.0.1"})
        assert hub.requests != []


def test_certificates_are_checked(hub, resolve, tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    variables = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
    for variable in variables:
        monkeypatch.delenv(variable, raising=False)
    with MockHub(hub.files, tls) as secure:
        monkeypatch.setenv("HF_ENDPOINT", secure.url)
        assert "certificate" in resolve(expect=1).stderr
        for variable in variables:
            env = {variable: "certificate.pem", "HF_HOME": str(tmp_path / variable)}
            assert contents(resolve(env=env)) == hub.files


@pytest.mark.parametrize(
    ("model", "message", "asks_the_hub"),
    [
        ("./out/model", "./out/model: no such folder", False),
        ("out/model/", "out/model/: no such folder", False),
        ("a/b/c", "a/b/c: no such folder", False),
        (f"{REPOSITORY}@../x", "no such folder", False),
        ("out/config.json", "name the folder that holds config.json", False),
        ("out/modle", "out/modle: no such folder (", True),
        ("owner/nmae", "has no such model (HTTP status 401): check the spelling", True),
        (f"{REPOSITORY}@v9", 'has no revision "v9"', True),
    ],
)
def test_wrong_names(hub, resolve, tmp_path, model, message, asks_the_hub):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "config.json").touch()
    assert message in resolve(model, expect=2).stderr
    assert bool(hub.requests) == asks_the_hub
    assert not (tmp_path / "hub").exists()


def test_a_login_page_is_not_taken_for_a_hub(hub, resolve):
    hub.refusal = (200,)
    assert "did not answer as a model hub does" in resolve(expect=1).stderr


def test_the_real_model(tool, real_model, tmp_path):
    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("HF_HUB_OFFLINE is set")
    env = {"HF_HUB_CACHE": str(tmp_path)}
    files = contents(tool("resolve_model")(REAL_MODEL, "without-weights", env=env))
    assert {"config.json", "tokenizer.json", "tokenizer_config.json"} <= set(files)
    assert files == {name: (real_model / name).read_bytes() for name in files}


ADDRESS = f"hf://datasets/{REPOSITORY}"
SHARDS = "data/train-00000-of-00002.jsonl.gz data/train-00001-of-00002.jsonl.gz"
CONFIGS = """---
license: [unclosed
configs:
- config_name: first
  data_files:
  - split: train
    path: [b.json, "a*"]
  - split: test
    path: held/*
- config_name: second
  data_dir: held
- config_name: third
  data_files:
  - {split: train_sft, path: b.json}
tags: []
---
"""


@pytest.fixture
def read(tool, hub):
    return tool("read_records")


def publish(hub, names, card="A card."):
    """Makes the hub a data set, each of whose files has one row that holds its name."""
    hub.files.clear()
    for name in names.split():
        row = json.dumps({"file": name}).encode()
        hub.files[name] = gzip.compress(row) if name.endswith(".gz") else row
    hub.files["README.md"] = card.encode()


def origins(result):
    return " ".join(json.loads(line)["file"] for line in result.stdout.splitlines())


@pytest.mark.parametrize(
    ("names", "words", "expected"),
    [
        (f"data/test.json {SHARDS} dataset_infos.json .hidden.json", [REPOSITORY], SHARDS),
        ("train.json valid.json test.json", [REPOSITORY, "evaluation"], "valid.json"),
        ("train.json my_test.json latest.json", [ADDRESS, "evaluation"], "my_test.json"),
        ("b.json a.json NOTES.md load.py", [f"{REPOSITORY}@refs/pr/1"], "a.json b.json"),
        ("train/1/a.json train/2/a.json x.json", [REPOSITORY], "train/1/a.json train/2/a.json"),
        ("en/train.json en/test.json de/train.json", [f"{ADDRESS}/en/"], "en/train.json"),
        ("a/b/c.json c.json d.json", [f"{ADDRESS}@refs/pr/1/**/c.*"], "a/b/c.json c.json"),
        ("a.data b.data", [f"{ADDRESS}@refs%2Fpr%2F1/a.data"], "a.data"),
    ],
)
def test_the_files_of_a_data_set_are_chosen_by_their_names(hub, read, names, words, expected):
    publish(hub, names)
    assert origins(read(*words)) == expected
    fetched = [r for r in downloads(hub) if "/resolve/" in r.target and "README" not in r.target]
    assert len(fetched) == len(expected.split())


@pytest.mark.parametrize(
    ("names", "words", "message"),
    [
        (
            "en/train-1.json en/train-2.json de/train.json",
            [REPOSITORY],
            "de/train.json, en/train-*.json",
        ),
        ("a.json a.csv", [REPOSITORY], "several sets of files could be meant"),
        ("train_a-00000-of-00001.json train_b-00000-of-00001.json", [REPOSITORY], "several sets"),
        ("test.json", [REPOSITORY], "no file is named for a train split"),
        ("a.json", [REPOSITORY, "evaluation"], "no file is named for a validation or test split"),
        ("load.py", [REPOSITORY], "scripts are not run"),
        ("a.json", [f"{ADDRESS}/*.csv"], "no data file matches; name the files as"),
        ("a.json", ["owner/nmae"], "has no such data set (HTTP status 401)"),
        ("a.json", [f"{ADDRESS}@v9"], 'the data set has no revision "v9"'),
        ("a.json", [f"{ADDRESS}@../x"], "expected hf://datasets/OWNER/NAME"),
    ],
)
def test_an_unclear_data_set_is_refused_with_its_choices(hub, read, names, words, message):
    publish(hub, names)
    assert message in read(*words, expect=2).stderr


def test_a_mistyped_path_is_not_sent_to_the_hub(hub, read, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("data/train", "dtaa/train.jsonl", "train", "a/b/c"):
        assert f"{name}: cannot read" in read(name, expect=2).stderr
    assert hub.requests == []


def test_the_card_of_a_data_set_names_its_configs(hub, read):
    publish(hub, "a.json b.json held/c.json", CONFIGS)
    assert "owner/name:CONFIG, among first, second, third" in read(REPOSITORY, expect=2).stderr
    assert origins(read(f"{REPOSITORY}:first")) == "b.json a.json"
    assert origins(read(f"{REPOSITORY}:first@main", "evaluation")) == "held/c.json"
    assert "it has no train split" in read(f"{REPOSITORY}:third", expect=2).stderr
    hub.commit = "b" * 40
    hub.files["README.md"] = CONFIGS.replace("  data_dir", "  default: true\n  data_dir").encode()
    assert origins(read(REPOSITORY)) == "held/c.json"


def test_a_megatron_pair_comes_whole(hub, read):
    publish(hub, "a.bin a.idx b.bin b.idx")
    for name in ("a", "a.idx", "a*.bin"):
        (line,) = read(f"{ADDRESS}/{name}", "files").stdout.splitlines()
        assert line.startswith("megatron ") and line.endswith("/a")


def test_data_sets_share_the_cache_with_huggingface_hub(hub, read, tmp_path):
    publish(hub, SHARDS)
    paths = read(REPOSITORY, "files").stdout.split()[1::2]
    keys = {"repo_type": "dataset", "cache_dir": tmp_path / "hub", "local_files_only": True}
    assert paths == [hf_hub_download(REPOSITORY, name, **keys) for name in SHARDS.split()]
    assert scan_cache_dir(tmp_path / "hub").warnings == []
    snapshot_download(REPOSITORY, repo_type="dataset", cache_dir=tmp_path / "b", endpoint=hub.url)
    env = {"HF_HUB_CACHE": str(tmp_path / "b")}
    hub.requests.clear()
    result = read(REPOSITORY, env=env | {"HF_HUB_OFFLINE": "1"})
    assert origins(result) == SHARDS and "the hub may have more" in result.stderr
    assert hub.requests == []
    assert origins(read(REPOSITORY, env=env)) == SHARDS
    assert not any("/resolve/" in request.target for request in hub.requests)


def test_a_part_of_a_data_set_never_passes_for_the_whole(hub, read):
    publish(hub, SHARDS)
    first, second = SHARDS.split()
    hub.files[second] = gzip.compress(json.dumps({"file": second}).encode() + b" " * 3000, 0)
    assert "not in the cache" in read(REPOSITORY, env={"HF_HUB_OFFLINE": "1"}, expect=2).stderr
    read(f"{ADDRESS}/{first}")
    hub.storage.faults = ["cut", 403]
    assert "HTTP status 403" in read(REPOSITORY, expect=1).stderr
    assert f"lacks {second}" in read(REPOSITORY, env={"HF_HUB_OFFLINE": "1"}, expect=2).stderr
    assert origins(read(REPOSITORY)) == SHARDS
    assert downloads(hub.storage)[-1].range == "bytes=1000-"
    hub.refusal = (503,)
    result = read(REPOSITORY)
    assert origins(result) == SHARDS and "using the cached copy" in result.stderr


def test_the_token_stays_at_the_hub_for_data_sets(hub, read, tmp_path):
    publish(hub, SHARDS)
    hub.token, hub.linked = "secret", hub.storage
    assert f"ask for access at {hub.url}/datasets/{REPOSITORY}" in read(ADDRESS, expect=2).stderr
    assert not hub.storage.requests
    with MockHub(hub.files) as hub.moved_api:  # the same host, but another port
        env = {"HF_TOKEN": "secret", "HF_HOME": str(tmp_path / "b")}
        hub.requests.clear()
        assert origins(read(ADDRESS, env=env)) == SHARDS
        assert {request.authorization for request in hub.requests} == {"Bearer secret"}
        for other in (hub.moved_api, hub.storage):
            assert {request.authorization for request in other.requests} == {None}


@pytest.mark.parametrize("name", ["../a.json", "a/../../../../b.json", "/a.json", "a//b.json"])
def test_listed_names_cannot_leave_the_cache(hub, read, tmp_path, name):
    publish(hub, f"good.json {name}")
    assert "not a path inside it" in read(f"{ADDRESS}/**", expect=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("beside", [[], ["config.json"], ["config.json", WEIGHTS]], ids=str)
def test_an_adapter_comes_whole_unless_a_model_lies_beside_it(hub, resolve, monkeypatch, beside):
    for name in {"config.json", WEIGHTS} - set(beside):
        del hub.files[name]
    hub.files |= {"adapter_config.json": b"{}", "adapter_model.safetensors": b"weights"}
    fetched = contents(resolve())
    assert ("adapter_model.safetensors" in fetched) == (WEIGHTS not in beside)
    assert (WEIGHTS in fetched) == (WEIGHTS in beside)
    assert "tokenizer.json" in fetched
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert contents(resolve()) == fetched
