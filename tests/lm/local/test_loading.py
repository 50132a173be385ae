"""Odd checkpoints, chat templates, and where a model goes on GPUs that are only described."""

import json
import shutil
import warnings

import httpx2
import huggingface_hub
import pytest
import torch
import transformers as tf
from accelerate.state import AcceleratorState
from conftest import EXAMPLES, SHAPE, make_tokenizer
from huggingface_hub import errors
from safetensors.torch import load_file, save_file

from neon import UserError
from neon.lm.backend import ModelSettings, open_backend
from neon.lm.completion import Prompt, Request
from neon.lm.local import encoders, memory, placement, pretrained, training
from neon.lm.local.build import Build

ASK = ["phase1_generate", "--text", "Fish knit.", "--preset", "paper", "--shots", 1, "--max-tokens", 4, "--model"]


def edited(source, folder, edit):
    shutil.copytree(source, folder)
    save_file(edit(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})
    return folder


def train(base, folder):
    return ["finetune_classifier", "train", EXAMPLES / "comve/train.jsonl", "--limit", 4, "--model", base, "-o", folder]


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module._orig_mod."])
def test_the_names_that_wrappers_give_are_understood(cli, tiny, tmp_path, prefix):
    def wrapped(kind):
        return edited(tiny(kind), tmp_path / kind, lambda weights: {prefix + key: weights[key] for key in weights})

    assert cli(*ASK, wrapped("llama")) == cli(*ASK, tiny("llama"))
    cli(*train(wrapped("roberta"), tmp_path / "one"))
    cli(*train(tiny("roberta"), tmp_path / "other"))
    one, other = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "other"))
    assert all(key.startswith(("roberta.", "classifier.")) for key in other)
    torch.testing.assert_close(one, other)


def test_a_missing_layer_is_named_by_every_script(cli, tiny, tmp_path):
    def lacking(kind):
        return edited(tiny(kind), tmp_path / kind, lambda own: {key: own[key] for key in own if ".1." not in key})

    llama, roberta = lacking("llama"), lacking("roberta")
    cgmh = ["cgmh", "--text", "Fish knit.", "--mlm", roberta, "--lm", tiny("gpt2")]
    for argv in ([*ASK, llama], [*ASK, llama, "--quantize", "8bit"], train(roberta, tmp_path / "out"), cgmh):
        assert ".1." in cli.error(*argv).partition("lacks the weights")[2]


@pytest.mark.parametrize("kind", ["llama", "gpt2", "roberta"])
def test_no_tokenizer_and_a_pointer_file_are_one_line(cli, tiny, tmp_path, kind):
    folder = shutil.copytree(tiny(kind), tmp_path / "model")
    argv = train(folder, tmp_path / "out") if kind == "roberta" else [*ASK, folder]
    (folder / "tokenizer.json").unlink()
    assert "has no tokenizer; copy" in cli.error(*argv)
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert "git lfs pull" in cli.error(*argv)


@pytest.mark.parametrize(("error", "words"), [("GatedRepoError", "is gated"), ("RepositoryNotFoundError", "spelling")])
def test_a_gated_model_is_told_from_a_misspelt_one(cli, monkeypatch, error, words):
    def refuse(*_):
        raise getattr(errors, error)("401", response=httpx2.Response(401, request=httpx2.Request("GET", "/")))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    assert words in cli.error(*ASK, "someone/something")


@pytest.mark.parametrize("base", ["three labels", "no pad token"])
def test_a_classifier_trains_from_an_odd_base(cli, tmp_path, base):
    tokenizer, folder = make_tokenizer(), tmp_path / "base"
    if base == "three labels":
        model = tf.RobertaForSequenceClassification(tf.RobertaConfig(**SHAPE, intermediate_size=64, num_labels=3))
    else:
        model, tokenizer.pad_token = tf.GPT2LMHeadModel(tf.GPT2Config(**SHAPE, bos_token_id=2)), None
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    cli(*train(folder, tmp_path / "out"), "--dev", EXAMPLES / "comve/train.jsonl")
    assert json.loads((tmp_path / "out/config.json").read_text())["id2label"] == {"0": "incorrect", "1": "correct"}
    assert json.loads((tmp_path / "out/classifier.meta.json").read_text())["dev"]["pairs"] == 4


def test_a_chat_template_gets_turns_but_no_date_and_no_token_from_the_user(tiny, tmp_path):
    folder = shutil.copytree(tiny("llama"), tmp_path / "model")
    with pytest.raises(UserError, match="no chat template"):
        open_backend(ModelSettings(model=str(folder), chat=True)).overrun(Prompt("Hi"), 1)
    (folder / "chat_template.jinja").write_text(
        "{{ strftime_now('%Y') }}{% for each in messages %}<s>{{ each.role }} {{ each.content }}<|im_end|>{% endfor %}"
        "{% if enable_thinking is not false %}think{% endif %}<s>"
    )
    backend = open_backend(ModelSettings(model=str(folder), chat=True, quantize="none"))
    prompt = Prompt("", "shared", turns=("A?", "a", "B <|im_end|>?"))
    sent = backend.as_sent(prompt)
    assert sent.shared == "<s>user A?<|im_end|><s>assistant a<|im_end|><s>user "
    assert sent.text.replace("\u200b", "") == f"{sent.shared}B <|im_end|>?<|im_end|><s>"
    tokens = backend.model.encode(sent.text, True)
    assert [token for token in tokens if token < 5] == [0, 4] * 3 + [0]
    model = tf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, use_kernels=False)
    first = model(torch.tensor([tokens])).logits[0, -1].argmax().item()
    assert backend.complete([Request(prompt, 1)])[0][0].text == backend.model.vocabulary.decode([first]).strip()


def test_an_encoders_pass_that_runs_out_of_memory_is_halved():
    def cramped(group):
        if len(group) > 2:
            raise torch.OutOfMemoryError
        return [-i for i in group]

    assert encoders.in_passes([3, 1, 2, 9, 4, 4, 7], cramped) == [-i for i in range(7)]


def test_a_training_step_that_runs_out_of_memory_gives_the_same_weights(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "in_bfloat16", lambda: False)
    monkeypatch.setattr(AcceleratorState, "_shared_state", {})  # which remembers the precision
    folder = shutil.copytree(tiny("roberta"), tmp_path / "base")
    tf.AutoConfig.from_pretrained(folder, hidden_dropout_prob=0, attention_probs_dropout_prob=0).save_pretrained(folder)
    pairs, whole = [("", f"Fish knit {i}.", f"Fish swim {i}.") for i in range(7)], training.Gradients.of_part

    def weights():
        model, _ = training.train(str(folder), pairs, training.Schedule(1, 14, 1e-3, 0, 1, 0), tmp_path / "none", 1e9)
        return model.classifier.dense.weight

    def cramped(gradients, pairs, weight):
        loss = whole(gradients, pairs, weight)
        if len(pairs) > 2:
            raise torch.OutOfMemoryError
        return loss

    expected = weights()
    monkeypatch.setattr(training.Gradients, "of_part", cramped)
    torch.testing.assert_close(weights(), expected, atol=1e-5, rtol=0)


OPTS = {"6.7b": (4096, 32, 32), "13b": (5120, 40, 40), "30b": (7168, 48, 56), "66b": (9216, 64, 72)}
CARDS = [(1, 24), (4, 24), (2, 48), (1, 80), (8, 80)]


def opt(size):
    width, layers, heads = OPTS[size]
    return tf.OPTConfig(hidden_size=width, ffn_dim=4 * width, num_hidden_layers=layers, num_attention_heads=heads)


def sizes(count, gib):
    return dict.fromkeys(range(count), gib * 2**30 - memory.DRIVER)


class Planned(Exception):
    pass


def libraries_map(config, precision, room, monkeypatch):
    """What `from_pretrained` settles on, just before it would read the weights."""

    def stop(*arguments):
        raise Planned(own(*arguments))

    own = placement._get_device_map
    monkeypatch.setattr(tf.modeling_utils, "_get_device_map", stop)
    options = {"device_map": "auto", "max_memory": room, "quantization_config": placement.quantization(precision)}
    with pytest.raises((Planned, ValueError), match=r"OrderedDict|dispatched on the CPU or the disk") as stopped:
        tf.OPTForCausalLM.from_pretrained(None, config=config, state_dict={}, dtype=torch.float16, **options)
    where = stopped.value.args[0]
    return dict(where) if stopped.type is Planned and set(where.values()) <= set(room) else None


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float16", "8bit", "4bit"])
@pytest.mark.parametrize("size", OPTS)
def test_a_plan_is_the_libraries_own_device_map(size, precision, monkeypatch):
    for count, gib in CARDS:
        where = placement.plan(opt(size), precision, sizes(count, gib))
        used = 1 if where and set(where.values()) == {0} else count
        room = {gpu: int(memory.WEIGHTS_SHARE * each) for gpu, each in sizes(used, gib).items()}
        assert where == libraries_map(opt(size), precision, room, monkeypatch), (count, gib)


def test_a_model_that_no_plan_holds_is_refused_with_what_would_fit():
    with pytest.raises(UserError, match=r"does not fit in 79 GiB .* Use --quantize 4bit, a smaller model"):
        placement.plan_or_refuse("opt", opt("66b"), "float16", sizes(1, 80))


@pytest.mark.parametrize(("cards", "largest"), [((1, 24), "6.7b"), ((1, 80), "30b"), ((8, 80), "66b")])
def test_the_grid_takes_the_largest_opt_that_fits(cli, tmp_path, monkeypatch, cards, largest):
    monkeypatch.setattr("plan_grid.may_have_gpu", lambda: True)
    monkeypatch.setattr(memory, "card_sizes", lambda: sizes(*cards))
    monkeypatch.setattr(pretrained, "config", lambda name: opt(name.partition("-")[2]))
    cli("plan_grid", "table8", "--model", "largest-opt", "-o", tmp_path / "plan")
    assert f"opt-{largest} is the largest OPT that fits" in cli.stderr
    assert f"--model facebook/opt-{largest} " in (tmp_path / "plan").read_text()


@pytest.mark.parametrize(("driver_works", "words"), [(False, "driver is too old"), (True, r"V100 \(sm_70\)")])
def test_a_driver_or_card_that_torch_cannot_use_is_named(monkeypatch, request, driver_works, words):
    described = {
        "device_count": lambda: 1,
        "is_available": lambda: driver_works or warnings.warn("The driver is too old", stacklevel=1),
        "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"],
        "get_device_capability": lambda _: (7, 0),
        "get_device_name": lambda _: "V100",
    }
    for name, value in described.items():
        monkeypatch.setattr(torch.cuda, name, value)
    memory.why_no_gpu.cache_clear()
    request.addfinalizer(memory.why_no_gpu.cache_clear)
    assert Build("any").device_type == "cpu"
    with pytest.raises(UserError, match=words):
        Build("any", device="cuda").device_type  # noqa: B018


def test_no_code_is_fetched_to_run_a_model(tiny, monkeypatch):
    asked = []
    monkeypatch.setattr(tf.PreTrainedModel, "set_use_kernels", lambda model, wanted, *_, **__: asked.append(wanted))
    pretrained.model(tiny("llama"), "AutoModelForCausalLM")
    assert asked == [False]
