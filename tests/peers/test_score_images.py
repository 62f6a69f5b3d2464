"""`ingot score` on images: the built-in measures, and what functions and servers are given."""

import base64
import io
import os
import subprocess
import sys

import json_server
import numpy as np
import pytest
from PIL import Image
from scoring import function, rewards, score, write
from tool_rig import wait_until

RAMP = np.linspace(0, 255, 40 * 48 * 3).reshape(40, 48, 3).astype(np.uint8)
PICTURES = [
    np.random.default_rng(0).integers(256, size=(31, 40, 3), dtype=np.uint8),
    RAMP // np.array([1, 2, 5], np.uint8),
    np.full((32, 32, 3), (200, 30, 90), np.uint8),
]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setenv("INGOT_PYTHON", sys.executable)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for index, pixels in enumerate(PICTURES):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    return [{"caption": f"number {index}", "image": f"{index}.png"} for index in range(3)]


def measures(pixels):
    red, green, blue = (pixels / 255).transpose(2, 0, 1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    opposed = np.stack([red - green, (red + green) / 2 - blue]).reshape(2, -1)
    laplacian = np.diff(luma, 2, axis=0)[:, 1:-1] + np.diff(luma, 2, axis=1)[1:-1]
    return {
        "brightness": luma.mean(),
        "contrast": 2 * luma.std(),
        "colorfulness": np.hypot(*opposed.std(1)) + 0.3 * np.hypot(*opposed.mean(1)),
        "sharpness": np.sqrt(np.mean(laplacian**2)) / 4,
    }


def test_measures_match_numpy(ingot, tmp_path, rows):
    lines = score(ingot, tmp_path, rows, list(measures(RAMP)))
    assert [line["parts"] for line in lines] == [pytest.approx(measures(p)) for p in PICTURES]


def test_compressibility_is_what_a_png_saves(ingot, tmp_path, rows):
    """Pillow has another zlib, and chooses its filters itself."""
    sizes = [(tmp_path / row["image"]).stat().st_size for row in rows]
    saved = [1 - size / pixels.size for size, pixels in zip(sizes, PICTURES, strict=True)]
    assert rewards(ingot, tmp_path, rows, "compressibility") == pytest.approx(saved, abs=0.02)


def test_color_is_the_entrys_or_the_rows(ingot, tmp_path, rows):
    def closeness(pixels, color):
        return pytest.approx(1 - np.linalg.norm(pixels.mean((0, 1)) - color) / 255 / 3**0.5)

    answers = {"Orange": (255, 165, 0), "#0aB1ff": (10, 177, 255), "#c81e5a": (200, 30, 90)}
    rows = [row | {"answer": answer} for row, answer in zip(rows, answers, strict=True)]
    lines = score(ingot, tmp_path, rows, ["color", {"name": "color", "color": "blue"}])
    assert [line["parts"] for line in lines] == [
        {"color": closeness(pixels, color), "color_2": closeness(pixels, (0, 0, 255))}
        for pixels, color in zip(PICTURES, answers.values(), strict=True)
    ]


@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [
        ({"image": "0.png"}, "[brightness, math]", "reward math: it scores text, and not images"),
        ({"completion": "4"}, "brightness", '"image"'),
        ({"image": "absent.png"}, "brightness", "absent.png: cannot read"),
        ({"image": "0.png"}, "color", "the row has no answer"),
        ({"image": "0.png", "answer": 7}, "color", 'line 1: reward color: "answer": expected a'),
        ({"image": "0.png"}, "{name: color, color: '#12345'}", "expected a colour"),
    ],
)
def test_what_cannot_be_scored_is_refused(ingot, tmp_path, rows, row, reward, message):
    dataset = write(tmp_path / "rows.jsonl", [row])
    assert message in ingot("score", dataset=dataset, reward=reward, expect=2).stderr


def test_a_damaged_image_is_found_before_any_score(ingot, tmp_path, rows):
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:-40])
    dataset = write(tmp_path / "rows.jsonl", [rows[0]] * 64 + rows[1:])
    refusal = ingot("score", dataset=dataset, reward="contrast", expect=2)
    assert "line 65" in refusal.stderr
    assert refusal.stdout == ""
    assert len(ingot.json("score", dataset=dataset, reward="contrast", skip_bad_rows=True)) == 65


def test_a_function_gets_files_that_never_stay(ingot, tmp_path, rows):
    source = """
        import os
        from PIL import Image

        def f(prompts, images, caption, **kwargs):
            assert prompts == caption
            assert len(os.listdir(os.path.dirname(images[0]))) == len(images)
            if "number 1" in prompts:
                raise ValueError("no")
            if "die" in prompts:
                os._exit(3)
            return [sum(Image.open(path).tobytes()) for path in images]
    """
    rows.append({"caption": "die", "image": "0.png"})
    given = rewards(ingot, tmp_path, rows, function(tmp_path, source))
    assert given == [PICTURES[0].sum(), None, PICTURES[2].sum(), None]
    assert not os.listdir(tmp_path / "temporary")


def test_the_files_go_even_if_ingot_is_killed(ingot, tmp_path, rows):
    reward = function(tmp_path, "import time\ndef f(images): time.sleep(600)")
    dataset = write(tmp_path / "rows.jsonl", rows)
    with subprocess.Popen([ingot.path, "score", f"dataset={dataset}", f"reward={reward}"]) as run:
        try:
            wait_until(lambda: os.listdir(tmp_path / "temporary"))
        finally:
            run.kill()
    wait_until(lambda: not os.listdir(tmp_path / "temporary"))


def test_a_function_of_text_is_not_given_images(ingot, tmp_path, rows):
    reward = function(tmp_path, "def f(completions, **kwargs): pass")
    refusal = ingot("score", dataset=write(tmp_path / "rows.jsonl", rows), reward=reward, expect=2)
    assert "to score images, the function must take them" in refusal.stderr


def test_rows_of_text_keep_their_own_columns_of_images(ingot, tmp_path, rows):
    reward = function(tmp_path, "def f(completions, images): return images")
    row = {"completion": "a", "image": "absent.png", "images": 5}
    assert rewards(ingot, tmp_path, [row], reward) == [5]


def test_an_endpoint_gets_pngs_in_base64(ingot, tmp_path, rows):
    with json_server.serving("/", lambda request: (200, {"rewards": [1, 2, 3]})) as server:
        assert rewards(ingot, tmp_path, rows, server.url + "/") == [1, 2, 3]
    [(_, request)] = server.requests
    for sample, row, pixels in zip(request["samples"], rows, PICTURES, strict=True):
        assert sample["prompt"] == row["caption"]
        png = base64.b64decode(sample["image"], validate=True)
        assert np.array_equal(Image.open(io.BytesIO(png)), pixels)
