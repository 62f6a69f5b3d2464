"""Asks ingot's tokenizer and the `tokenizers` library the same things."""

import itertools
import json

from tokenizers import Tokenizer


def ask(program, path, requests):
    stdin = "".join(json.dumps(request) + "\n" for request in requests)
    return [json.loads(line) for line in program(path, stdin=stdin).stdout.split("\n")[:-1]]


class Pair:
    """One tokenizer.json, in both implementations."""

    def __init__(self, program, folder, tokenizer):
        text = tokenizer if isinstance(tokenizer, str) else tokenizer.to_str()
        self.program = program
        self.path = folder / "tokenizer.json"
        self.path.write_text(text, "utf-8")
        self.peer = Tokenizer.from_str(text)

    def ask(self, requests):
        return ask(self.program, self.path, requests)

    def check_ids(self, texts, special=False):
        answers = self.ask({"text": text, "special": special} for text in texts)
        encodings = self.peer.encode_batch_fast(texts, add_special_tokens=special)
        for text, answer, encoding in zip(texts, answers, encodings, strict=True):
            assert answer["ids"] == encoding.ids, ascii(text[:200])

    def check_decoding(self, rows):
        for special in (False, True):
            answers = self.ask({"ids": ids, "special": special} for ids in rows)
            expected = self.peer.decode_batch(rows, skip_special_tokens=not special)
            assert [answer["text"] for answer in answers] == expected


def whole_characters(text, ranges):
    """Byte ranges widened to characters, which is how the library gives them."""
    owners = [index for index, character in enumerate(text) for _ in character.encode()]
    return [(owners[start], owners[end - 1] + 1) for start, end in ranges]


def every_character():
    """All of the planes that have characters, less the private ones."""
    planes = itertools.chain(range(0xD800), range(0xE000, 0x34000), range(0xE0000, 0xE1000))
    return list(map(chr, planes))


def in_texts(words, size=500):
    return ["".join(words[start : start + size]) for start in range(0, len(words), size)]
