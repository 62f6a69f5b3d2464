"""Trains a small Qwen3 from scratch on GSM8K's problems as chats, for speculation.py to sample.

It writes solutions in GSM8K's manner, though seldom right ones. Prints a line of JSON.
"""

import argparse
from pathlib import Path

from materials import copy_tokenizer, find_tokenizer
from report import print_json
from shapes import SHAPES
from sides import INGOT, read_metrics, scratch_runner

TIME_LIMIT_SECONDS = 3600
KEYS = ["init=random", "epochs=8", "batch_size=8", "max_length=1024", "validation_split=200"]
KEYS += ["learning_rate=6e-4", "warmup_steps=100", "adam_beta2=0.95", "weight_decay=0.1"]
KEYS += ["save_steps=0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="GSM8K's train.jsonl")
    parser.add_argument("output", type=Path, help="the run's folder; the model is its model/")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="such as epochs=4")
    parser.add_argument("--shape", choices=SHAPES, default="qwen3-120m")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_intermixed_args()
    with scratch_runner("gsm8k", TIME_LIMIT_SECONDS) as runner:
        folder = runner.model_folder(options.shape)
        copy_tokenizer(find_tokenizer(options.tokenizer), folder)
        paths = [f"model={folder}", f"dataset={options.problems}", f"output_dir={options.output}"]
        run = runner.launch([INGOT, "train", *KEYS, *paths, *options.keys])
    *_, last_step, evaluation = read_metrics(options.output)
    print_json({"seconds": run.seconds, "loss": last_step["loss"]} | evaluation)


if __name__ == "__main__":
    main()
