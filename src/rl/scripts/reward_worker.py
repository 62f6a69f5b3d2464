"""Calls a user's reward function for ingot, in which this script is embedded.

The channel carries a line of JSON each way at a time. The first request is
"FILE.py:function", and its reply says what the function needs. Each later one is a batch, as
rewards/remote.h describes. The reply to a request that fails is {"error": cause}.
"""

from __future__ import annotations

import binascii
import contextlib
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from ingot_host import (
    Channel,
    Json,
    Parameters,
    Refusal,
    describe,
    find_function,
    load_file,
    start_supervised,
)


def ignore(*arguments: Any, **keywords: Any) -> None:
    """Stands for TRL's logging callbacks."""


def ground_truth(sample: Json) -> Any:
    """verl's data has GSM8K's answers without their working, and without commas."""
    answer = sample["answer"]
    if isinstance(answer, str) and "####" in answer:
        return answer.rpartition("####")[2].strip().replace(",", "")
    return answer


# Each signature's own parameters, and how a sample gives their values.
TRL: dict[str, Callable[[Json], Any]] = {
    "prompts": lambda sample: sample["prompt"],
    "completions": lambda sample: sample["completion"],
    "completion_ids": lambda sample: sample["completion_ids"],
}
VERL: dict[str, Callable[[Json], Any]] = {
    "data_source": lambda sample: sample["row"].get("data_source"),
    "solution_str": lambda sample: sample["text"],
    "ground_truth": ground_truth,
    "extra_info": lambda sample: sample["row"].get("extra_info") or {},
}
VERL_BATCH = {name + "s": read for name, read in VERL.items()}


def trl_extras(request: Json) -> Json:
    state = SimpleNamespace(global_step=request.get("step"), max_steps=request.get("total_steps"))
    return {"trainer_state": state, "log_extra": ignore, "log_metric": ignore}


def as_reward(result: Any) -> Any:
    """A number, None, or the error that the result is."""
    if isinstance(result, dict) and "score" in result:
        result = result["score"]
    if result is None:
        return None
    if isinstance(result, BaseException):
        return {"error": describe(result)}
    if not isinstance(result, (str, bytes)):
        with contextlib.suppress(Exception):
            return float(result)
    return {"error": f"it gave {ascii(result)[:60]}, which is not a number"}


def remove_folder(folder: str) -> None:
    if os.path.lexists(folder):
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def images_as_files(samples: list[Json], folder: str) -> Iterator[None]:
    """Puts a path in the place of each sample's image. The folder lasts as long as the block."""
    try:
        for index, sample in enumerate(samples):
            if "image" in sample:
                os.makedirs(folder, mode=0o700, exist_ok=True)
                path = os.path.join(folder, f"{index}.png")
                with open(path, "xb") as file:
                    file.write(binascii.a2b_base64(sample["image"]))
                sample["image"] = path
        yield
    finally:
        remove_folder(folder)


class Reward:
    """A function, and how to call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.parameters = Parameters(inspect.signature(function))
        if "solution_str" in self.parameters.names:
            self.own = VERL
        elif "solution_strs" in self.parameters.names:
            self.own = VERL_BATCH
        elif self.parameters.names & {*TRL, "images"}:
            self.own = TRL
        else:
            raise Refusal(
                "expected TRL's signature, (prompts, completions, **kwargs), or verl's, "
                "(data_source, solution_str, ground_truth, extra_info); "
                f"found {inspect.signature(function)}"
            )

    def needs(self) -> Json:
        given = self.own.keys() | (trl_extras({}).keys() if self.own is TRL else set())
        truths = {"ground_truth", "ground_truths"} & self.own.keys()
        return {
            "columns": [name for name in self.parameters.required if name not in given],
            "needs_answer": bool(truths.intersection(self.parameters.required)),
            "takes_images": self.own is TRL and "images" in self.parameters.names,
            "takes_batches": self.own is not VERL or inspect.iscoroutinefunction(self.function),
        }

    def arguments(self, sample: Json) -> Json:
        """TRL leaves two columns out of **kwargs, but a function that names one gets it."""
        hidden = {"prompt", "completion"} - self.parameters.names
        columns = {name: cell for name, cell in sample["row"].items() if name not in hidden}
        if "image" in sample:
            columns["images"] = sample["image"]
        return columns | {name: read(sample) for name, read in self.own.items()}

    def call(self, arguments: Json) -> Any:
        return self.function(**self.parameters.select(arguments))

    @cached_property
    def loop(self) -> Any:
        """One for all calls, since clients that the function keeps are tied to theirs."""
        import asyncio

        return asyncio.new_event_loop()

    def finish(self, results: list[Any]) -> list[Any]:
        """Awaits the results of async calls together. One that raises gives its exception."""
        if not any(map(inspect.isawaitable, results)):
            return results
        import asyncio

        async def gather(pending: list[Awaitable[Any]]) -> list[Any]:
            return await asyncio.gather(*pending, return_exceptions=True)

        return self.loop.run_until_complete(gather(results))

    def score(self, request: Json) -> list[Any]:
        rows = [self.arguments(sample) for sample in request["samples"]]
        if self.own is VERL:
            return self.finish([self.call(row) for row in rows])
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name) for row in rows] for name in names}
        extras = trl_extras(request) if self.own is TRL else {}
        [results] = self.finish([self.call(columns | extras)])
        if isinstance(results, BaseException):
            raise results
        if isinstance(results, (str, dict)) or not hasattr(results, "__iter__"):
            raise Refusal(f"it gave {ascii(results)[:60]}, and not a list of rewards")
        return list(results)


def serve(channel: Channel, image_folder: str) -> None:
    reward = None
    for request in channel:
        try:
            if reward is None:
                path, _, name = request.rpartition(":")
                reward = Reward(find_function(load_file(path), name))
                reply = reward.needs()
            else:
                with images_as_files(request["samples"], image_folder):
                    reply = {"rewards": [as_reward(result) for result in reward.score(request)]}
        except BaseException as error:  # sys.exit() too
            reply = {"error": describe(error)}
        channel.send(json.dumps(reply).encode())


def main() -> None:
    temporary = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
    image_folder = os.path.join(temporary, f"ingot-{os.urandom(8).hex()}")
    serve(start_supervised(lambda: remove_folder(image_folder)), image_folder)


if __name__ == "__main__":
    main()
