"""llama.cpp computes from `ingot export format=gguf` what transformers does from the source."""

import itertools
import json
import os
import shutil
from functools import cache

import numpy
import pytest
import tokenizer_samples as samples
import torch
from llama_cpp import LlamaCpp
from safetensors.torch import load_file, save_file
from tiny_models import (
    CHAT_TEMPLATE,
    END_OF_TEXT,
    END_OF_TURN,
    SPECIAL_TOKENS,
    TOKENIZER_SIZE,
    chats,
    edit_json,
    load_model,
    make_model,
    trained_tokenizer,
    write_rows,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre
from transformers import PreTrainedTokenizerFast

gguf = pytest.importorskip("gguf")

Type = gguf.GGMLQuantizationType
PROMPT = "I have 17 éclairs and find 4 more. How many are there now? Let me count."
LARGE = pytest.mark.skipif(not os.environ.get("INGOT_TEST_LARGE"), reason="set INGOT_TEST_LARGE=1")


@pytest.fixture(scope="module")
def llama_cpp():
    return LlamaCpp()


@pytest.fixture
def export(ingot, tmp_path):
    """Returns the file, and keeps the messages in `export.messages`."""
    numbers = itertools.count()

    def run(model, expect=0, **keys):
        folder = tmp_path / f"gguf-{next(numbers)}"
        keys |= {"model": model, "format": "gguf", "output_dir": folder, "threads": 2}
        run.messages = ingot("export", expect=expect, **keys).stderr
        assert folder.exists() == (expect == 0)
        assert not list(tmp_path.glob("*.partial"))
        return folder / "model.gguf"

    return run


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("plain"), "qwen3", num_hidden_layers=1)


@pytest.fixture
def model(plain, tmp_path):
    return shutil.copytree(plain, tmp_path / "model")


def metadata(file):
    return {key: field.contents() for key, field in gguf.GGUFReader(file).fields.items()}


def chat_prompt(model, question):
    """Its text and its ids."""
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    messages = [{"role": "user", "content": question}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return text, tokenizer.encode(text, add_special_tokens=False)


def edit_tensor(model, name, edit):
    tensors = load_file(model / "model.safetensors")
    edit(tensors[name])
    save_file(tensors, model / "model.safetensors")


# --- The model ---


def rope(kind, **parameters):
    parameters |= {"rope_type": kind, "rope_theta": 500.0, "factor": 8.0}
    if kind != "linear":
        parameters["original_max_position_embeddings"] = 256
    return {"rope_parameters": parameters}


LLAMA3 = rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
MODELS = {
    "llama": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama3": ("llama", LLAMA3 | {"tie_word_embeddings": True}),
    "llama-yarn": ("llama", rope("yarn", attention_factor=1.5)),
    "llama-other-yarn": ("llama", rope("yarn", beta_fast=8, beta_slow=2, truncate=False)),
    "mistral": ("mistral", rope("linear") | {"sliding_window": None}),
    "qwen2": ("qwen2", {"head_dim": 32}),
    "qwen3": ("qwen3", rope("yarn")),
    "gpt2": ("gpt2", {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_greedy_tokens(export, llama_cpp, tmp_path, name):
    family, config = MODELS[name]
    source = make_model(tmp_path / "model", family, **config)
    file = export(source)
    peer = load_model(source)
    ids, logits = llama_cpp.logits(file, PROMPT)
    assert ids == trained_tokenizer().encode(PROMPT).ids
    # llama.cpp looks GELU up in a table of f16.
    tolerance = 3e-3 if family == "gpt2" else 1e-4
    expected = peer(torch.tensor([ids])).logits[0, -1].detach().numpy()
    numpy.testing.assert_allclose(logits, expected, atol=tolerance)

    stops = [END_OF_TEXT, END_OF_TURN]
    greedy = peer.generate(torch.tensor([ids]), max_new_tokens=12, eos_token_id=stops)[0].tolist()
    assert llama_cpp.greedy_ids(file, PROMPT, 12) == [id for id in greedy if id not in stops]


def test_a_sliding_window_bounds_the_context(export, llama_cpp, tmp_path):
    source = make_model(tmp_path / "model", "mistral")
    for keys in [{}, {"max_length": 10}]:
        export(source, expect=2, **keys)
        assert 'ignores "sliding_window"' in export.messages
        assert "give max_length=9" in export.messages
    file = export(source, max_length=9)
    assert metadata(file)["llama.context_length"] == 9
    ids, logits = llama_cpp.logits(file, "123456789")
    assert len(ids) == 9
    expected = load_model(source)(torch.tensor([ids])).logits[0, -1].detach().numpy()
    numpy.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "config", "cause"),
    [
        ("qwen2", {}, 'qwen2 has no "head_dim"'),
        ("qwen3", LLAMA3, 'qwen3 has no rotary scaling "llama3"'),
        ("qwen3", rope("yarn", beta_fast=8), "other than the default beta_fast"),
        ("qwen3", {"attention_bias": True}, "model.layers.0.self_attn.o_proj.bias"),
    ],
)
def test_what_llama_cpp_computes_otherwise_is_refused(export, tmp_path, family, config, cause):
    export(make_model(tmp_path / "model", family, num_hidden_layers=1, **config), expect=2)
    assert cause in export.messages


# --- Types ---


def add_hard_blocks(weight):
    weight[0, :32] = 0
    weight[1, :32] = torch.tensor([127, 0.5, -0.5, 1.5, -2.5, 0.49999997, 126.5, -127] * 4)
    weight[2] *= 1e-4  # subnormal in f16, as are the scales
    weight[3] *= 1e-30
    weight[4, :4] = torch.tensor([65519.0, -65504.0, 2049.0, 2051.0])


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16, Type.Q8_0], ids=lambda kind: kind.name)
def test_tensors_equal_the_gguf_package_s_bit_for_bit(export, llama_cpp, model, kind):
    edit_tensor(model, "model.embed_tokens.weight", add_hard_blocks)
    file = export(model, export_type=kind.name.lower())
    assert metadata(file)["general.file_type"] == gguf.LlamaFileType[f"MOSTLY_{kind.name}"]
    assert ("down_proj.weight with rows of 176" in export.messages) == (kind == Type.Q8_0)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 1)
    written = {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
    for name, weight in load_file(model / "model.safetensors").items():
        tensor = written.pop(names.get_name(name, try_suffixes=[".weight"]))
        fits = weight.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] == 0
        expected = Type.F32 if weight.ndim == 1 else kind if fits else Type.F16
        assert (tensor.tensor_type, list(tensor.shape)) == (expected, list(weight.shape)[::-1])
        assert tensor.data.tobytes() == gguf.quantize(weight.numpy(), expected).tobytes(), name
    assert not written

    ids, logits = llama_cpp.logits(file, "How many boats")
    expected = load_model(model)(torch.tensor([ids])).logits[0, -1].detach().numpy()
    numpy.testing.assert_allclose(logits, expected, atol=0.1)


@pytest.mark.parametrize(
    ("value", "kind", "cause"),
    [
        (-65520, "f16", "holds -65520, which is too large for f16: give export_type=bf16"),
        (9e6, "q8_0", "holds 9e+06, which is too large for q8_0"),
        (3.4e38, "bf16", "too large for bf16: give export_type=f32"),
        (float("nan"), "f32", "is not finite"),
    ],
)
def test_values_that_overflow_are_refused(export, model, value, kind, cause):
    edit_tensor(model, "lm_head.weight", lambda weight: weight[300, 5].fill_(value))
    export(model, export_type=kind, expect=2)
    assert "tensor lm_head.weight" in export.messages
    assert cause in export.messages


# --- The tokenizer ---

UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@cache
def mixed_text():
    """In NFC, and without the long s, which llama.cpp's `'s` does not take for an s."""
    text = "".join(samples.mixed_texts(0, 20_000)).replace("\0", "").replace("\u017f", "")
    return normalizers.NFC().normalize_str(text + " 1234567 x\n\n1 CamelCase/\nIt'LL")


@cache
def unsplit_tokenizer():
    """Its merges cross every boundary, so that each pre-tokenizer gives other ids."""
    tokenizer = samples.train([r"(?i:[^\n]{1,40}|\n)"], size=1500)
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.add_tokens(["<think>", "<｜User｜>"])
    return tokenizer.to_str()


def splitting(*patterns):
    return samples.bytes_after(*(pre.Split(Regex(pattern), "isolated") for pattern in patterns))


def byte_level(pre_tokenizer, ignore_merges=False):
    tokenizer = Tokenizer.from_str(unsplit_tokenizer())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.model.ignore_merges = ignore_merges
    return tokenizer


def with_tokenizer(folder, tokenizer, **keys):
    size = tokenizer.get_vocab_size() + 3
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    make_model(folder, vocab_size=size, **sizes, **keys)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


WORDS = pre.ByteLevel(add_prefix_space=False)
PRE_TOKENIZERS = {
    "gpt-2": [WORDS],
    "smollm": [pre.Sequence([pre.Digits(individual_digits=True), WORDS])],
    "qwen2": [splitting(samples.word_pattern(r"\p{N}"))],
    "llama-bpe": [splitting(samples.word_pattern(r"\p{N}{1,3}")), True],
    "smaug-bpe": [splitting(samples.word_pattern(r"\p{N}{1,3}"))],
    "deepseek-v3": [splitting(*(p.replace(r"\r\n", "\r\n") for p in samples.DEEPSEEK_PATTERNS))],
    "tekken": [splitting(TEKKEN), True],
}


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_byte_level_ids(export, llama_cpp, tmp_path, name):
    tokenizer = byte_level(*PRE_TOKENIZERS[name])
    file = export(with_tokenizer(tmp_path / "model", tokenizer))
    assert metadata(file)["tokenizer.ggml.pre"] == name
    assert ("only approximates" in export.messages) == (name == "tekken")
    text = mixed_text().encode("ascii", "ignore").decode() if name == "tekken" else mixed_text()
    assert llama_cpp.ids(file, text) == tokenizer.encode(text).ids


@cache
def metaspace_tokenizer():
    return samples.sentencepiece_style(size=1500, special=SPECIAL_TOKENS).to_str()


def test_sentencepiece_ids(export, llama_cpp, tmp_path):
    tokenizer = samples.in_legacy_form(Tokenizer.from_str(metaspace_tokenizer()))
    file = export(with_tokenizer(tmp_path / "model", tokenizer, chat_template=None))
    assert "warning" not in export.messages
    assert llama_cpp.ids(file, mixed_text()) == tokenizer.encode(mixed_text()).ids


def test_metaspace_ids_of_plain_text(export, llama_cpp, tmp_path):
    tokenizer = Tokenizer.from_str(metaspace_tokenizer())
    file = export(with_tokenizer(tmp_path / "model", tokenizer, chat_template=None))
    assert "will add a space also after special tokens" in export.messages
    text = "a" + mixed_text().replace("<|", "")
    assert llama_cpp.ids(file, text) == tokenizer.encode(text).ids


@pytest.mark.parametrize("start", ["{{ bos_token }}", ""], ids=["bos", "no-bos"])
def test_a_chat_gets_the_ids_that_it_was_trained_on(export, llama_cpp, tmp_path, start):
    """The tokenizer puts BOS and a space before a plain text, and a chat gets neither from it."""
    tokenizer = Tokenizer.from_str(metaspace_tokenizer())
    source = with_tokenizer(tmp_path / "model", tokenizer, chat_template=start + CHAT_TEMPLATE)
    edit_json(source / "tokenizer_config.json", bos_token="<s>")
    file = export(source)
    assert "add no space before a plain prompt" in export.messages
    assert ("will not start a text with <s>" in export.messages) == (not start)
    assert llama_cpp.greedy_ids(file, "Why?", 0, chat=True) == chat_prompt(source, "Why?")[1]


def make_unigram(tokenizer):
    names = sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id)
    tokenizer.model = models.Unigram([(name, -1.0) for name in names], unk_id=0)
    tokenizer.pre_tokenizer = pre.Metaspace()
    tokenizer.decoder = decoders.Metaspace()


def set_part(name, value):
    return lambda tokenizer: setattr(tokenizer, name, value)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (set_part("pre_tokenizer", splitting(r"\p{L}+")), r"cuts text at `\p{L}+`"),
        (set_part("pre_tokenizer", pre.ByteLevel(add_prefix_space=True)), "add_prefix_space"),
        (set_part("pre_tokenizer", pre.Sequence([pre.Digits(), WORDS])), "isolate each match"),
        (set_part("normalizer", normalizers.NFKC()), "NFKC"),
        (set_part("normalizer", normalizers.Lowercase()), "Lowercase"),
        (lambda t: setattr(t.model, "end_of_word_suffix", "</w>"), "end_of_word_suffix"),
        (make_unigram, "a Unigram model"),
        (lambda t: setattr(t.model, "ignore_merges", True), '"ignore_merges": true'),
        (lambda t: t.add_tokens([AddedToken("<m>", lstrip=True)]), '"lstrip" on the added token'),
    ],
)
def test_a_tokenizer_without_an_equal_is_refused(export, model, edit, cause):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    edit(tokenizer)
    tokenizer.save(str(model / "tokenizer.json"))
    export(model, expect=2)
    assert "tokenizer.json: llama.cpp has no equal" in export.messages
    assert cause in export.messages


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda file: file["model"]["merges"].pop(), "whose two parts no merge joins"),
        (lambda file: file["model"].update(byte_fallback=False), 'without "byte_fallback"'),
        (lambda file: file["pre_tokenizer"].update(split=True), "merges that would join words"),
    ],
)
def test_what_sentencepiece_does_otherwise_is_refused(export, model, edit, cause):
    file = json.loads(metaspace_tokenizer())
    edit(file)
    (model / "tokenizer.json").write_text(json.dumps(file))
    edit_json(model / "config.json", vocab_size=1500)
    export(model, expect=2)
    assert cause in export.messages


def test_special_tokens_padding_and_templates(export, model, tmp_path):
    """A base model, which ends texts in its own way, with a template that it did not have."""
    edit_json(model / "tokenizer_config.json", ["chat_template"], eos_token="<|endoftext|>")
    edit_json(model / "generation_config.json", eos_token_id=[END_OF_TEXT, 7, 8])
    (tmp_path / "chat.jinja").write_text(CHAT_TEMPLATE)
    keys = metadata(export(model, chat_template=tmp_path / "chat.jinja"))
    assert keys["tokenizer.chat_template"] == CHAT_TEMPLATE
    ids = [keys[f"tokenizer.ggml.{role}_token_id"] for role in ["eos", "eot", "eom", "padding"]]
    assert ids == [END_OF_TEXT, END_OF_TURN, 7, END_OF_TEXT]
    assert "no key left for the stop id 8" in export.messages
    assert keys["tokenizer.ggml.add_bos_token"] is False
    kinds = keys["tokenizer.ggml.token_type"]
    assert kinds[:4] == [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL]
    assert kinds[TOKENIZER_SIZE:] == [gguf.TokenType.UNUSED] * 8

    templates = {"default": CHAT_TEMPLATE, "tool_use": "{{ tools }}" + CHAT_TEMPLATE}
    listed = [{"name": name, "template": text} for name, text in templates.items()]
    edit_json(model / "tokenizer_config.json", chat_template=listed)
    keys = metadata(export(model))
    assert keys["tokenizer.chat_templates"] == ["tool_use"]
    assert keys["tokenizer.chat_template.tool_use"] == templates["tool_use"]


# --- A real model ---

QUESTION = "What is 12 times 3? Answer in one sentence."


def shortfall(peer, prompt, answer):
    """How far, at most, the logit of a token of the answer is below the peer's highest."""
    with torch.no_grad():
        logits = peer(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
    return (logits.max(-1).values - logits[range(len(answer)), answer]).max().item()


def test_the_real_model(export, llama_cpp, real_model):
    file = export(real_model, export_type="f16")
    tokenizer = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    # Its vocabulary lacks some control characters, which the two leave out differently.
    text = "".join(letter for letter in mixed_text() if letter >= " " or letter in "\t\r\n")
    assert llama_cpp.ids(file, text) == tokenizer.encode(text).ids

    text, prompt = chat_prompt(real_model, QUESTION)
    answer = tokenizer.encode(llama_cpp.greedy_text(file, text, 24) + "<|im_end|>").ids
    assert shortfall(load_model(real_model), prompt, answer) == 0
    assert len(answer) > 5


@LARGE
@pytest.mark.parametrize("keys", [{}, {"lora_rank": 8}], ids=["full", "lora"])
def test_the_real_model_after_tuning(ingot, export, llama_cpp, real_model, tmp_path, keys):
    dataset = write_rows(tmp_path / "chats.jsonl", chats(12))
    rate = 2e-3 if keys else 1e-4
    keys = keys | {"max_steps": 3, "learning_rate": rate, "warmup_steps": 0, "packing": False}
    ingot("train", model=real_model, dataset=dataset, output_dir=tmp_path / "run", **keys)
    question = "I have 5 boats and find 2 more. How many are there now?"

    def answer(model):
        keys = {"prompt": question, "temperature": 0, "max_new_tokens": 32, "precision": "fp32"}
        return ingot.json("generate", model=model, **keys)[0]

    tuned = tmp_path / "run" / "model"
    ours = answer(tuned)
    assert ours["text"] != answer(real_model)["text"]
    text, prompt = chat_prompt(tuned, question)
    for kind in ["f32", "f16"]:
        file = export(tuned, export_type=kind)
        assert llama_cpp.greedy_text(file, text, 32) == ours["text"], kind
    assert llama_cpp.greedy_ids(file, question, 0, chat=True) == prompt

    # llama.cpp rounds activations to these types too, which can decide a near tie otherwise.
    ingot("export", model=tuned, output_dir=tmp_path / "merged", export_type="f32")
    peer = load_model(tmp_path / "merged")
    for kind, margin in [("bf16", 0.05), ("q8_0", 0.2)]:
        ids = llama_cpp.greedy_ids(export(tuned, export_type=kind), question, 32, chat=True)
        assert shortfall(peer, prompt, ids[len(prompt) :]) <= margin, kind
