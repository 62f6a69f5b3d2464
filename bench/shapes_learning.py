"""Trains recipes/shapes-flow.yaml and then shapes-grpo.yaml for each seed.

Controls go on from the first seed's model with random rewards. For each, it prints a line of
JSON with the contrast of held-out prompts' images before GRPO and after it, as measured here.
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import numpy
from flux_shapes import PREPARE
from PIL import Image
from report import print_json
from sides import INGOT, ROOT, Runner, scratch_runner

RECIPES = ROOT / "recipes"
RANDOM_REWARD = f"{ROOT / 'bench' / 'shuffled_reward.py'}:reward_of_images"
TIME_LIMIT_SECONDS = 3600
HELD_OUT_SEED = 1000003
IMAGES_PER_PROMPT = 32
LEAST_STANDARD_ERRORS = 3
CONTROLS = 8  # random rewards move the weights too, so one says little
LUMA = [0.299, 0.587, 0.114]


def standard_error(values: numpy.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(values.size)


def compare(before: numpy.ndarray, after: numpy.ndarray) -> dict[str, Any]:
    """Of rewards [prompts, images]. The rise is judged by the larger of its two errors."""
    rise = float((after - before).mean())
    by_image = math.hypot(standard_error(before), standard_error(after))
    by_prompt = standard_error((after - before).mean(axis=1))
    figures = {"before": float(before.mean()), "after": float(after.mean()), "rise": rise}
    figures |= {"error_by_image": by_image, "error_by_prompt": by_prompt}
    return figures | {"standard_errors": rise / max(by_image, by_prompt)}


class Experiment:
    def __init__(self, runner: Runner, folder: Path, keys: list[str]) -> None:
        self.runner = runner
        self.folder = folder
        self.keys = keys
        self.data = folder / "shapes"
        if not (self.data / "test.txt").exists():
            runner.launch([sys.executable, "-B", PREPARE, self.data])

    def ingot(self, command: str, recipe: str, **keys: Any) -> str:
        words = [*self.keys, *(f"{key}={value}" for key, value in keys.items())]
        return self.runner.launch([INGOT, command, RECIPES / recipe, *words]).output

    def train(self, recipe: str, name: str, **keys: Any) -> Path:
        """Returns the model. A run that has finished is not made again."""
        model = self.folder / name / "model"
        if not model.exists():
            self.ingot("train", recipe, output_dir=model.parent, **keys)
        return model

    def pretrain(self, seed: int) -> Path:
        keys = {"model": self.data / "pipeline", "dataset": self.data / "images" / "metadata.jsonl"}
        return self.train("shapes-flow.yaml", f"flow-{seed}", seed=seed, **keys)

    def reinforce(self, name: str, **keys: Any) -> Path:
        keys |= {"dataset": self.data / "train.txt", "eval_dataset": self.data / "test.txt"}
        return self.train("shapes-grpo.yaml", name, **keys)

    def contrasts(self, model: Path) -> numpy.ndarray:
        """[prompts, images], from noise that no run has seen, and with none added on the way."""
        keys = {"model": model, "dataset": self.data / "test.txt", "seed": HELD_OUT_SEED, "eta": 0}
        keys |= {"num_generations": IMAGES_PER_PROMPT, "output_dir": self.runner.new_folder()}
        paths = self.ingot("generate", "shapes-grpo.yaml", **keys).splitlines()
        lumas = numpy.stack([numpy.asarray(Image.open(path)) @ LUMA for path in paths]) / 255
        return 2 * lumas.std(axis=(1, 2)).reshape(-1, IMAGES_PER_PROMPT)


def measure_controls(
    experiment: Experiment, start: Path, before: numpy.ndarray, seeds: range
) -> None:
    for seed in seeds:
        keys = {"model": start, "seed": seed, "reward": RANDOM_REWARD}
        after = experiment.contrasts(experiment.reinforce(f"control-{seed}", **keys))
        print_json({"run": f"random rewards, seed {seed}"} | compare(before, after))


def measure(experiment: Experiment, seeds: list[int]) -> bool:
    """Returns whether every seed's reward rose enough."""
    rises = []
    for seed in seeds:
        start = experiment.pretrain(seed)
        before = experiment.contrasts(start)
        tuned = experiment.reinforce(f"grpo-{seed}", model=start, seed=seed)
        figures = compare(before, experiment.contrasts(tuned))
        print_json({"run": f"seed {seed}"} | figures)
        rises.append(figures["standard_errors"])
        if seed == seeds[0]:
            measure_controls(experiment, start, before, range(seed, seed + CONTROLS))
    return min(rises) >= LEAST_STANDARD_ERRORS


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="for ingot")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--folder", type=Path, help="keeps the runs, with their reports")
    options = parser.parse_args()
    with scratch_runner("shapes", TIME_LIMIT_SECONDS) as runner:
        experiment = Experiment(runner, (options.folder or runner.scratch).resolve(), options.keys)
        return int(not measure(experiment, options.seeds))


if __name__ == "__main__":
    sys.exit(main())
