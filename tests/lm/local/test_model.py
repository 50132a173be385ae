"""The token tree against `generate` and plain forward passes."""

import json
import random
import shutil
from collections import Counter

import pytest
import torch
import transformers as tf
from conftest import ROOT, no_network, shell
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from neon import UserError
from neon.lm.completion import Prompt, Request, first_line
from neon.lm.local import kernels, memory, probe, stored, tree
from neon.lm.local.build import Build, Loaded
from neon.lm.local.model import LocalModel
from neon.lm.local.sampling import Sample, advance, nucleus

SHARED = "Incorrect statement: He drinks apple.\nCorrect statement: He drinks milk.\nIncorrect statement:"
STATEMENTS = ["Hi.", "A horse is not a cow.", "A horse is not a dog.", " ".join(["The man plays the violin"] * 12)]
PROMPTS = [Prompt(f"{SHARED} {statement}\nCorrect statement:", SHARED) for statement in STATEMENTS]
OFF_THE_TREE = ("sliding", "alibi", "convolving", "gemma3")


def load(name, *how, **more):
    """In float32, as its oracle is, even on a GPU."""
    build = Build(name, *how, **more)
    return LocalModel(build._replace(dtype=build.dtype or "float32") if memory.gpus() else build)


def stock(folder, **options):
    return tf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, use_kernels=False, **options)


def generated(model, local, prompt, max_tokens=12):
    """Greedy `generate`, one prompt at a time, cut to its first line."""
    ids = torch.tensor([local.encode(prompt.text)])
    ends = local.vocabulary.ends
    out = model.generate(ids, max_new_tokens=max_tokens, min_new_tokens=1, do_sample=False, eos_token_id=ends)
    return first_line(local.vocabulary.decode(out[0, ids.shape[1] :].tolist()), ())[0]


def greedy(local, prompts=PROMPTS):
    return [each[0].text for each in local.complete([Request(prompt, 12) for prompt in prompts])]


@pytest.mark.parametrize(
    "kind",
    [
        "opt",
        "opt-projected",
        "gpt2",
        "llama",
        "qwen2",
        "qwen3",
        "mistral",
        "smollm3",
        "olmo2",
        "phi3",
        "gemma",
        *OFF_THE_TREE,
    ],
)
def test_greedy_text_is_generates_alone_and_in_a_batch(tiny, kind):
    local, model = load(tiny(kind)), stock(tiny(kind))
    assert bool(local.network) == (kind not in OFF_THE_TREE)
    expected = [generated(model, local, prompt) for prompt in PROMPTS]
    assert all(expected)
    assert len(set(expected)) > 1
    assert greedy(local) == expected
    for local.brief in (False, True):
        assert [greedy(local, [prompt])[0] for prompt in PROMPTS] == expected


@pytest.mark.parametrize("kind", ["opt", "opt-projected"])
def test_a_model_split_by_a_device_map(tiny, kind, tmp_path, monkeypatch):
    """Half of the layers live on disk, behind the hooks with which accelerate moves tensors between GPUs."""
    model = stock(tiny(kind))
    places = {f"model.decoder.{name}": "cpu" for name, _ in model.model.decoder.named_children() if name != "layers"}
    places |= {"model.decoder.layers.0": "cpu", "model.decoder.layers.1": "disk", "lm_head": "cpu"}
    pretrained = tf.AutoModelForCausalLM.from_pretrained
    monkeypatch.setattr(
        tf.AutoModelForCausalLM, "from_pretrained", lambda *a, **k: pretrained(*a, **k, offload_folder=tmp_path)
    )
    local = load(tiny(kind), device_map=places)
    assert greedy(local) == [generated(model, local, prompt) for prompt in PROMPTS]
    assert local.model.model.decoder.layers[1].fc1.weight.is_meta


@pytest.mark.parametrize(("quantize", "layer"), [("8bit", "Linear8bitLt"), ("4bit", "Linear4bit")])
def test_bitsandbytes_weights_run_in_the_tree(tiny, quantize, layer):
    local = load(tiny("opt"), quantize, device_map={"": "cpu"})  # with a device map, it is bitsandbytes as on a GPU
    texts = greedy(local)
    weights = local.model.model.decoder.layers[0].fc1
    assert (type(weights).__name__, weights.weight.element_size()) == (layer, 1)
    assert all(texts)
    assert local.network
    if quantize == "4bit":  # 8-bit picks its outliers for each batch, so it has no exact oracle
        model = stock(tiny("opt"), quantization_config=local.model.config.quantization_config)
        assert texts == [generated(model, local, prompt) for prompt in PROMPTS]


@pytest.fixture(scope="module")
def llama(tiny):
    return load(tiny("llama")), stock(tiny("llama"))


TOKENS = st.lists(st.integers(5, 8), min_size=1, max_size=6)


TRUNK = st.sampled_from([[], [5], [6, 7, 5], [6, 7, 5, 8]]) | TOKENS  # the fixed ones are often shared


@given(
    st.lists(st.tuples(TRUNK, TOKENS, st.lists(TOKENS, min_size=1, max_size=3)), min_size=1, max_size=5),
    st.integers(2, 30),
    st.booleans(),
)
def test_any_forest_scores_as_plain_passes_do(llama, rows, pass_tokens, brief):
    local, model = llama
    local.pass_tokens, local.brief = pass_tokens, brief
    scores = local.score_tokens([(tuple(shared), shared + prompt, options) for shared, prompt, options in rows])
    local.pass_tokens, local.brief = 512, False
    for (shared, prompt, options), row in zip(rows, scores, strict=True):
        for tokens, score in zip(options, row, strict=True):
            logits = model(torch.tensor([shared + prompt + tokens])).logits[0, -len(tokens) - 1 : -1]
            assert score == pytest.approx(logits.log_softmax(-1)[range(len(tokens)), tokens].tolist(), abs=1e-3)


def test_samples_are_the_same_through_the_tree_and_through_generate(llama):
    local, model = llama
    requests = [Request(prompt, 3 + 6 * i, (1, 2, 3, None), 0.7) for i, prompt in enumerate(PROMPTS)]
    plain = load(local.name)
    plain.packed = Loaded(None, model, "")
    for request, completions in zip(requests, local.complete(requests), strict=True):
        expected = [sample.completion() for sample in plain.generate(plain.job(request.prompt, 0, request))]
        assert [c.text for c in completions] == [c.text for c in expected]
        assert [c.logprob for c in completions] == pytest.approx([c.logprob for c in expected], abs=1e-3)


@pytest.mark.parametrize("kind", ["opt", "gpt2", "llama"])
def test_sampling_distribution_is_generates(tiny, kind):
    """First tokens, and second tokens after the likeliest first, against the scores that `generate` samples from."""
    local, model = load(tiny(kind)), stock(tiny(kind))
    request = Request(PROMPTS[1], 2, tuple(range(2000)), temperature=0.8, top_p=0.8)
    [samples] = local.in_forests([local.job(request.prompt, 900, request)], local.decode)
    before = []
    for step in range(2):
        ids = torch.tensor([[*local.encode(request.prompt.text), *before]])
        options = {
            "temperature": 0.8,
            "top_p": 0.8,
            "top_k": 0,
            "suppress_tokens": None if step else local.vocabulary.ends,
        }
        out = model.generate(
            ids, do_sample=True, max_new_tokens=1, output_scores=True, return_dict_in_generate=True, **options
        )
        probs = out.scores[0][0].double().softmax(-1)
        counts = Counter(sample.tokens[step] for sample in samples if sample.tokens[:step] == before)
        support = probs.nonzero().flatten().tolist()
        assert len(support) > 1
        assert set(counts) <= set(support)
        assert chisquare([counts[token] for token in support], probs[support] * counts.total()).pvalue > 0.001
        before = [counts.most_common(1)[0][0]]


def test_nucleus_keeps_the_token_that_crosses_the_threshold():
    probs = torch.tensor([[0.05, 0.5, 0.0, 0.3, 0.15]])
    for top_p, allowed in [(0.4, {1}), (0.6, {1, 3}), (0.9, {1, 3, 4}), (1.0, {0, 1, 3, 4})]:
        assert set(nucleus(probs, [0] * 300, [top_p] * 300, [random.Random(i) for i in range(300)])) == allowed


@pytest.mark.parametrize(
    ("raw", "answer"),
    [
        ("\n\n He drinks milk.\nMore", ("He drinks milk.", True)),
        (" He drinks milk. Incorrect statement: x", ("He drinks milk.", True)),
        (" He drinks milk.\n", ("He drinks milk.", True)),
        (" He drinks", ("He drinks", False)),
        ("\n", ("", False)),
        ("\n\nA:", ("", False)),
        ("\nSolution:\n\nA: Apples are solid: they are eaten.\n", ("Apples are solid: they are eaten.", True)),
    ],
)
def test_an_answer_is_the_first_line_of_text(raw, answer):
    assert first_line(raw, ("Incorrect statement:",)) == answer


def test_a_model_that_wants_to_say_nothing_must_answer(llama):
    local, _ = llama
    logits = torch.zeros(1, 900)
    logits[0, [2, local.encode("\n")[0], local.encode("A")[0]]] = torch.tensor([9.0, 8.0, 7.0])
    sample = Sample(Request(PROMPTS[0], 30), None, local.vocabulary)
    while not sample.done:
        advance([[sample]], logits.clone())
    assert sample.text == "A"


def test_special_tokens_in_text_stay_text(tiny):
    tokens = load(tiny("opt")).encode("He said </s> and <|im_end|>.")
    assert [token for token in tokens if token < 5] == [2] == list(tokens[:1])


def test_logits_that_are_not_finite_name_the_remedy(tiny):
    local = load(tiny("opt"), dtype="float16", device_map={"": "cpu"})
    local.model.model.decoder.layers[0].fc1.weight.data.mul_(60000)
    with pytest.raises(UserError, match="--dtype"):
        greedy(local)


def test_running_out_of_memory_halves_the_batch(tiny, monkeypatch):
    local = load(tiny("opt"))
    expected, grow, sizes = greedy(local), tree.Forest.grow, []

    def cramped(forest, wanted):
        sizes.append(len(forest.trees))
        if len(forest.trees) > limit:
            raise torch.OutOfMemoryError
        return grow(forest, wanted)

    monkeypatch.setattr(tree.Forest, "grow", cramped)
    limit = 1
    assert greedy(local) == expected
    assert sizes[0] == 4
    limit = 0
    with pytest.raises(UserError, match="single row"):
        greedy(local)


@pytest.mark.cpu
def test_a_model_that_cannot_fit_is_refused_without_its_weights(tiny, tmp_path, monkeypatch):
    tf.AutoTokenizer.from_pretrained(tiny("opt")).save_pretrained(tmp_path)
    tf.OPTConfig(hidden_size=5120, ffn_dim=20480, num_hidden_layers=40, num_attention_heads=40).save_pretrained(
        tmp_path
    )
    monkeypatch.setattr(memory, "cpu_room", lambda: 10e9)
    with pytest.raises(UserError, match=r"needs 51\.4 GB .* Use --quantize 4bit \(7\.7 GB\)"):
        greedy(load(str(tmp_path), dtype="float32"))


def test_truncation_saved_with_a_tokenizer_is_not_applied(tiny, tmp_path):
    tokenizer = tf.AutoTokenizer.from_pretrained(tiny("gpt2"))
    tokenizer("a", truncation=True, max_length=4)
    tokenizer.save_pretrained(tmp_path)
    tf.AutoConfig.from_pretrained(tiny("gpt2")).save_pretrained(tmp_path)
    assert load(str(tmp_path)).encode(SHARED) == load(tiny("gpt2")).encode(SHARED)


@pytest.mark.skipif(not kernels.available(), reason="needs an x86 CPU with AVX2")
def test_one_statement_packs_no_weights_once_its_trunks_are_on_disk(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("neon.lm.local.model.WORTH_KEEPING", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    argv = ["phase2_explain", "--text", "Fish knit.", "--model", tiny("llama"), "--shots", 2, "--quantize", "none"]
    monkeypatch.setattr("neon.lm.backends.local.local_model", load)
    first = cli(*argv)
    monkeypatch.setattr(kernels.PackedLinear, "__init__", None)
    assert cli(*argv) == first


def test_more_samples_than_there_is_room_for_are_drawn_in_parts(tiny, monkeypatch):
    local, request = load(tiny("llama")), Request(PROMPTS[1], 11, tuple(range(25)))
    expected, storage, held = local.complete([request])[0], tree.Forest.storage, []

    def measured(forest, layer, like):
        held.append(len(forest.trees) * len(forest.trees[0].sees))
        return storage(forest, layer, like)

    local.room = 100
    monkeypatch.setattr(tree.Forest, "storage", measured)
    assert [each.text for each in local.complete([request])[0]] == [each.text for each in expected]
    assert max(held) <= 100


@pytest.mark.slow
def test_a_cached_model_loads_without_a_network(tiny, tmp_path):
    shutil.copytree(tiny("llama"), (repository := tmp_path / "models--some--model") / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    with no_network() as environment:
        argv = ["--text", "Fish knit.", "--model", "some/model", "--preset", "paper"]
        done = shell("phase1_generate", *argv, env=environment | {"HF_HUB_CACHE": str(tmp_path)}, timeout=45)
    assert len(json.loads(done.stdout)["instantiations"]) == 5
    assert all(line.startswith(("loading", "note:")) for line in done.stderr.splitlines()), done.stderr


@pytest.mark.cpu
def test_a_trunk_from_disk_gives_the_same_completions(tiny, tmp_path, monkeypatch):
    requests = [Request(prompt, 8, (None, 1)) for prompt in PROMPTS]
    expected = {kind: load(tiny(kind)).complete(requests) for kind in ("llama", "qwen2")}
    grow, grown = tree.grow_trunk, []
    monkeypatch.setattr(tree, "grow_trunk", lambda *arguments: grown.append(arguments[1]) or grow(*arguments))
    monkeypatch.setattr("neon.lm.local.model.WORTH_KEEPING", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for kind in ("llama", "qwen2", "llama", "qwen2"):
        assert load(tiny(kind)).complete(requests) == expected[kind]
    files = list(tmp_path.rglob("*.pt"))
    assert len(grown) - grown.count(probe.TRUNK) == len(files) == 2

    monkeypatch.setattr(stored, "TRUNKS", stored.Shelf("trunks", 2.5 * files[0].stat().st_size))
    greedy(load(tiny("qwen3")))
    assert len(list(tmp_path.rglob("*.pt"))) == 2
    for path in tmp_path.rglob("*.pt"):
        whole, middle = path.read_bytes(), path.stat().st_size // 4
        path.write_bytes(whole[:middle] + b"\x7f" * 400 + whole[middle + 400 :])
    assert load(tiny("qwen2")).complete(requests) == expected["qwen2"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / "LICENSE"))  # no folder can be made there
    assert load(tiny("qwen2")).complete(requests) == expected["qwen2"]


def test_one_long_row_does_not_pad_the_short_ones(tiny, monkeypatch):
    local, storage, held = load(tiny("llama")), tree.Forest.storage, {}

    def measured(forest, layer, like):
        keys, values = storage(forest, layer, like)
        held.setdefault(forest, keys.shape[0] * keys.shape[2])
        return keys, values

    def nodes_held(statements):
        held.clear()
        greedy(local, [Prompt(f"{SHARED} {statement}", SHARED) for statement in statements])
        return sum(held.values())

    monkeypatch.setattr(tree.Forest, "storage", measured)
    short, long = [f"The horse has {i} drums." for i in range(31)], ["The man plays the violin. " * 77]
    assert nodes_held(short + long) <= 1.1 * (nodes_held(short) + nodes_held(long))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_file_cut_short_is_one_line(cli, tiny, tmp_path, name):
    path = shutil.copytree(tiny("llama"), tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cannot be loaded" in cli.error("explain", "--text", "Fish knit.", "--model", path.parent)


@given(st.integers(0, 11), st.sampled_from([(None,), (None, 1), (1, 2, 3)]), st.integers(3, 60))
def test_a_draft_changes_no_answer(llama, cut, seeds, pass_tokens):
    local, _ = llama
    [expected] = local.complete([Request(PROMPTS[1], 12, seeds)])
    local.pass_tokens = pass_tokens
    [found] = local.complete(
        [Request(PROMPTS[1], 12, seeds, draft=f" {expected[0].text[:cut]} cow {expected[0].text}")]
    )
    local.pass_tokens = 512
    assert [each.text for each in found] == [each.text for each in expected]


def test_a_right_draft_saves_steps(llama, monkeypatch):
    (local, _), request, grow, steps = llama, Request(PROMPTS[1], 12), tree.Forest.grow, []
    [[sample]] = local.in_forests([local.job(request.prompt, 12, request)], local.decode)
    monkeypatch.setattr(local, "encode_continuation", lambda _: sample.tokens)
    monkeypatch.setattr(tree.Forest, "grow", lambda *arguments: steps.append(1) or grow(*arguments))
    assert local.complete([Request(PROMPTS[1], 12, draft="right")])[0][0].text == sample.text
    assert (len(sample.tokens), len(steps)) == (12, 2)


@pytest.mark.parametrize("kind", ["llama", "alibi"])
def test_answers_are_scored_as_plain_passes_score_them(tiny, kind):
    local, model, answers = load(tiny(kind)), stock(tiny(kind)), [" yes", " neither"]
    groups = [PROMPTS[:3], PROMPTS[3:], [PROMPTS[1], PROMPTS[1]]]
    for group, found in zip(groups, local.score_answers(groups, answers), strict=True):
        for prompt, scores in zip(group, found, strict=True):
            for answer, score in zip(map(local.encode_continuation, answers), scores, strict=True):
                logits = model(torch.tensor([[*local.encode(prompt.text), *answer]])).logits[0, -len(answer) - 1 : -1]
                assert score == pytest.approx(logits.log_softmax(-1)[range(len(answer)), answer].sum().item(), abs=1e-3)
