"""Tiny random models, built offline, and ways to run the scripts."""

import contextlib
import importlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers as tf
from hypothesis import settings
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from neon.process import configure_libraries

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SPECIAL = ["<s>", "<pad>", "</s>", "<mask>", "<|im_end|>"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the models on the GPU, and skip what holds only on a CPU")


def pytest_configure(config):
    configure_libraries()
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_modifyitems(items):
    """The longest tests come first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("downloads"))


def pytest_runtest_setup(item):
    if item.config.getoption("--gpu") and item.get_closest_marker("cpu"):
        pytest.skip("holds only on a CPU")


def make_tokenizer(single="$A", pair=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([path.read_text() for path in sorted((ROOT / "prompts").rglob("*.*"))], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single, pair, [("<s>", 0), ("</s>", 2)])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="<pad>", mask_token="<mask>"
    )


SHAPE = {"vocab_size": 900, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "eos_token_id": 2}
LLAMA = {**SHAPE, "intermediate_size": 64, "num_key_value_heads": 2, "initializer_range": 0.3, "head_dim": 16}
OPT = {**SHAPE, "ffn_dim": 64, "init_std": 0.3}
CONFIGS = {
    "opt": lambda: tf.OPTConfig(**OPT),
    "opt-projected": lambda: tf.OPTConfig(**OPT, word_embed_proj_dim=32, do_layer_norm_before=False),  # as OPT-350M
    "gpt2": lambda: tf.GPT2Config(**SHAPE, bos_token_id=2, initializer_range=0.3),
    "gpt2-short": lambda: tf.GPT2Config(**SHAPE, bos_token_id=2, initializer_range=0.3, n_positions=256),
    "llama": lambda: tf.LlamaConfig(**LLAMA),
    "qwen2": lambda: tf.Qwen2Config(**LLAMA),
    "qwen3": lambda: tf.Qwen3Config(**LLAMA),
    "mistral": lambda: tf.MistralConfig(**LLAMA, sliding_window=None),
    "smollm3": lambda: tf.SmolLM3Config(**LLAMA, no_rope_layer_interval=2, pad_token_id=1, bos_token_id=0),
    "olmo2": lambda: tf.Olmo2Config(**LLAMA),
    "phi3": lambda: tf.Phi3Config(**LLAMA, pad_token_id=1),
    "gemma": lambda: tf.GemmaConfig(**LLAMA, tie_word_embeddings=False),  # Llama's names, and other arithmetic
    "gemma3": lambda: tf.Gemma3TextConfig(**LLAMA, sliding_window=8, tie_word_embeddings=False),
    "wide": lambda: tf.LlamaConfig(**SHAPE | {"hidden_size": 256}, intermediate_size=1408, num_key_value_heads=2),
    "convolving": lambda: tf.Lfm2Config(**LLAMA, layer_types=["full_attention", "conv"]),  # mixes outside attention
    "sliding": lambda: tf.MistralConfig(**LLAMA, sliding_window=8),
    "alibi": lambda: tf.BloomConfig(**SHAPE, initializer_range=0.3),
    "roberta": lambda: tf.RobertaConfig(**SHAPE, intermediate_size=64, initializer_range=0.1),
}


def save_as_the_hub_has_opt(model, folder):
    """Sharded .bin files in float16."""
    model.half().config.dtype = torch.float16
    model.config.save_pretrained(folder)
    weights = model.state_dict()
    files = {key: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, key in enumerate(weights)}
    for name in set(files.values()):
        torch.save({key: value for key, value in weights.items() if files[key] == name}, folder / name)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Neon's cache is the tests' own, and Hugging Face's stays the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny(kind) is the folder of a small random model."""
    root = tmp_path_factory.mktemp("models")

    def build(kind):
        folder = root / kind
        if not folder.exists():
            torch.manual_seed(0)
            if kind == "roberta":
                make_tokenizer("<s> $A </s>", "<s> $A </s> </s> $B </s>").save_pretrained(folder)
                tf.RobertaForMaskedLM(CONFIGS[kind]()).save_pretrained(folder)
            elif kind.startswith("opt"):
                make_tokenizer("</s> $A").save_pretrained(folder)
                save_as_the_hub_has_opt(tf.OPTForCausalLM(CONFIGS[kind]()), folder)
            else:
                make_tokenizer().save_pretrained(folder)
                model = tf.AutoModelForCausalLM.from_config(CONFIGS[kind]())
                model.to(torch.bfloat16 if kind == "llama" else torch.float32).save_pretrained(folder)
        return str(folder)

    return build


@pytest.fixture
def credulous(monkeypatch):
    """Every answer passes as a reason, so that a random model's rows have explanations to compare."""
    for script in ("phase2_explain", "neon.scripts.phase2_explain"):
        monkeypatch.setattr(importlib.import_module(script), "is_reason", lambda *_: True)
        monkeypatch.setattr(importlib.import_module(script), "CREDIBLE", {True: -1e9, False: -1e9})
    monkeypatch.setattr("neon.prompting.truth.claim_odds", lambda _, rows: [1.0] * len(rows))


def read(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def meta(path):
    return json.loads(Path(f"{path}.meta.json").read_text())


def command(script, *argv):
    return [sys.executable, str(ROOT / f"{script}.py"), *map(str, argv)]


def shell(script, *argv, **options):
    """Run a script as a process of its own."""
    return subprocess.run(command(script, *argv), capture_output=True, text=True, **options)


@contextlib.contextmanager
def no_network():
    """An environment in which the Hub is a port that we hold and do not listen on."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "127.0.0.1"}


@pytest.fixture
def cli(capsys):
    """Run a script in this process. A call gives standard output; `.rows` parses it; `.error` expects a refusal."""

    class Runner:
        stderr = ""

        def __call__(self, script, *argv):
            try:
                importlib.import_module(script).main([str(argument) for argument in argv])
            finally:
                stdout, self.stderr = capsys.readouterr()
            return stdout

        def rows(self, script, *argv):
            return [json.loads(line) for line in self(script, *argv).splitlines()]

        def error(self, script, *argv):
            with pytest.raises(SystemExit) as stopped:
                self(script, *argv)
            assert stopped.value.code == 1
            message = self.stderr.splitlines()[-1]
            assert message.startswith("error: ")
            return message

    return Runner()
