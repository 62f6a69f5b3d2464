"""The tokenizer and the chats that several benchmarks train with."""

import json
import shutil
from pathlib import Path

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]


class Unavailable(Exception):
    """This machine lacks something that a case needs."""


def find_tokenizer(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(str(snapshot_download(name, allow_patterns=TOKENIZER_FILES)))
    except (OSError, ValueError) as error:
        raise Unavailable(f"--tokenizer: {name} is no folder, and cannot be fetched") from error


def copy_tokenizer(source: Path, folder: Path) -> None:
    for name in TOKENIZER_FILES:
        if (source / name).exists():
            shutil.copy(source / name, folder)


def write_chats(problems: Path, chats: Path, count: int | None) -> None:
    with chats.open("w") as output:
        for line in problems.read_bytes().splitlines()[:count]:
            problem = json.loads(line)
            turns = [("user", problem["question"]), ("assistant", problem["answer"])]
            messages = [{"role": role, "content": text} for role, text in turns]
            print(json.dumps({"messages": messages}), file=output)
