"""The recipe against mocks that behave as real servers are documented to, and against a real one."""

import contextlib
import itertools
import json
import math
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import command, meta, read, write

import neon
from benchmarks.peers import served
from neon import UserError
from neon.lm.backend import ModelSettings, open_backend
from neon.lm.remote import address, connection, replies
from neon.lm.remote.replies import Token

KEY = "sk-not-a-real-key"
REASON = "Apples are solid."
ANSWERS = {"Answer:": " no", "Kind:": " claim", "Right:": " He drinks milk."}


def prompt_of(body):
    return body["prompt"] if "prompt" in body else body["messages"][-1]["content"]


def answer(text, **choice):
    """In the shape of the endpoint that was asked, and cut at any stop."""

    def reply(body):
        cut = text.partition("\n")[0] if "stop" in body else text
        shape = {"text": cut} if "prompt" in body else {"message": {"role": "assistant", "content": cut}}
        usage = {"prompt_tokens": 2, "completion_tokens": 3}
        return 200, {"choices": [{"index": 0, "finish_reason": "stop", **shape, **choice}], "usage": usage}

    return reply


def sensible(body):
    """It believes what is about milk or is the reason, with odds of 8 to 1."""
    *_, sentence, label = ["", *prompt_of(body).splitlines()]
    text = " yes" if label == "Answer:" and ("milk" in sentence or REASON in sentence) else ANSWERS.get(label, REASON)
    tops = {text: math.log(0.8), {" yes": " no", " no": " yes"}.get(text, "x"): math.log(0.1)}
    listed = [{"token": token, "logprob": value} for token, value in tops.items()]
    chat = {"content": [listed[0] | {"top_logprobs": listed}]}
    plain = {"tokens": [text], "token_logprobs": [tops[text]], "top_logprobs": [tops]}
    return answer(text, logprobs=(plain if "prompt" in body else chat) if "logprobs" in body else None)(body)


def refusal(words, status=400, **error):
    return status, {"error": {"message": words, **error}}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content := json.dumps(body).encode())))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.server.headers.append(dict(self.headers))
        self.send(200, {"data": [{"id": self.server.model}]})

    def do_POST(self):
        mock, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.headers.append(dict(self.headers))
        if self.path != ("/v1/completions" if "prompt" in body else "/v1/chat/completions"):
            reply = refusal("no such path", 404)
        elif not (reply := mock.rules(body)):
            if prompt_of(body) == "Hi":
                reply = answer("Hello")
            else:
                mock.seen.append(body)
                reply = mock.script.pop(0) if len(mock.script) > 1 else mock.script[0]
        self.close_connection = reply is None
        if reply:
            with contextlib.suppress(ConnectionError):  # a run that was stopped has hung up
                self.send(*(reply(body) if callable(reply) else reply))

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(monkeypatch):
    """`rules` may answer any request. Rows get the replies in `script`, and then its last. None drops the line."""
    monkeypatch.setattr(connection, "PAUSE", 0.001)
    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", 128)
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.seen, httpd.headers, httpd.script, httpd.model, httpd.rules = [], [], [sensible], "served", lambda _: None
    httpd.url = f"http://127.0.0.1:{httpd.server_port}"
    httpd.flags = ["--text", "He drinks apple.", "--server", httpd.url]
    httpd.explain = ["phase2_explain", *httpd.flags, "--preset", "paper", "-n", 0]
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def hosted(body):
    """OpenAI's reasoning models: chat only, and a 400 that names one field at a time."""
    if "prompt" in body:
        return refusal("This is a chat model and not supported in the v1/completions endpoint.", 404)
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    taken = {"model", "messages", "max_completion_tokens", "seed"}
    return refusal(f"Unsupported parameter: '{min(unknown)}'") if (unknown := body.keys() - taken) else None


def ollama(body):
    """Its completions are a chat of one turn, without log-probabilities."""
    if "prompt" in body:
        return 200, answer("Sure! Here is my answer:\nHello")(body)[1] | {"usage": {"prompt_tokens": 31}}
    return None


def strict(body):
    return refusal("Extra inputs are not permitted", 422) if "top_k" in body else None


@pytest.mark.parametrize(
    ("rules", "flags", "way", "has_odds"),
    [
        (lambda _: None, [], "completions", True),
        (lambda _: None, ["--chat"], "chat", True),
        (strict, [], "completions", True),
        (ollama, [], "chat", True),
        (hosted, [], "chat", False),
        (lambda body: "logprobs" in body and refusal("logprobs is not supported"), ["--no-chat"], "completions", False),
    ],
)
def test_the_whole_recipe_on_each_kind_of_server(mock, cli, tmp_path, rules, flags, way, has_odds):
    mock.rules = rules
    cli("explain", *mock.flags, *flags, "-o", tmp_path / "out.jsonl")
    [row] = read(tmp_path / "out.jsonl")
    assert (row["seems_true"], row["correction"], row["explanation"]) == (False, "He drinks milk.", REASON)
    assert row["p_true"] == (round(1 / (1 + 8**0.7), 3) if has_odds else None)
    assert meta(tmp_path / "out.jsonl")["precision"] == [f"the server's, by {way}"]
    assert len(mock.seen) == 5  # an instantiation, a reason, and one check of each and of the statement
    assert " requests, " in cli.stderr.splitlines()[-1]


def test_demonstrations_become_turns_and_reasoning_is_off(mock, cli):
    cli("phase1_generate", *mock.flags, "--chat", "--shots", 1)
    roles, turns = zip(*((each["role"], each["content"]) for each in mock.seen[0]["messages"]), strict=True)
    assert roles == ("user", "assistant") * 4 + ("user",)
    assert turns[-3:] == (
        "Wrong: She cut the bread with a pillow.\nRight:",
        "She cut the bread with a knife.",
        "Wrong: He drinks apple.\nRight:",
    )
    assert mock.seen[0]["chat_template_kwargs"]["enable_thinking"] is False
    assert "top_p" not in mock.seen[0]  # with one, TGI would sample


def test_prompts_that_begin_alike_are_sent_together(mock):
    """Each row has a premise or none, by turns, and so another prompt than the row before it."""
    rows = [{"statement": f"He drinks {i} apples.", **({"premise": "A man sits."} if i % 2 else {})} for i in range(6)]
    neon.explain(rows, server=mock.url, concurrency=1, assume_false=True, retries=0)
    beginnings = [prompt_of(body)[:200] for body in mock.seen[:6]]
    assert len(list(itertools.groupby(beginnings))) == 2


def test_null_log_probabilities_give_the_word_as_the_verdict(mock, cli):
    mock.script = [answer("**Yes**.", logprobs={"tokens": ["x"], "token_logprobs": [None]})]
    [row] = cli.rows("phase2_explain", *mock.flags)
    assert (row["seems_true"], row["p_true"]) == (True, None)


@pytest.mark.parametrize("way", ["--chat", "--no-chat"])
@pytest.mark.parametrize(
    "reply",
    [
        f"<think>\nHm.\nApples?\n</think>\n\n{REASON}",
        f"Sure! Here is the reason:\n\n{REASON}\nI hope that helps.",
        f'Certainly, here\'s why: "{REASON}"',
        f"**Reason:** {REASON}",
        f"\n\n{REASON}",
    ],
)
def test_the_answer_is_found_in_a_chatty_reply(mock, cli, reply, way):
    mock.script = [answer(reply)]
    template = Path(__file__).parents[2] / "prompts/default/comve_original.txt"
    assert cli.rows(*mock.explain, way, "--template", template)[0]["explanation"] == REASON


def test_reasoning_apart_from_the_answer_gets_room(mock, cli):
    thinking = {"message": {"content": None, "reasoning_content": "Hm"}, "finish_reason": "length"}
    mock.script = [lambda body: (200, {"choices": [thinking]}) if body["max_tokens"] < 500 else answer(REASON)(body)]
    assert cli.rows(*mock.explain, "--chat")[0]["explanation"] == REASON


RATE_LIMITS = [  # that speak of money or a quota, as Groq's and Gemini's do
    refusal("Rate limit reached. Need more tokens? Upgrade at /settings/billing", 429, code="rate_limit_exceeded"),
    refusal("You exceeded your current quota, please check your billing details. Please retry in 1.5ms.", 429),
]


@pytest.mark.parametrize("fault", [(429, {}), *RATE_LIMITS, (500, {}), None, answer("")])
def test_faults_that_another_try_can_mend(mock, cli, fault):
    mock.script.insert(0, fault)
    assert cli.rows(*mock.explain)[0]["explanation"] == REASON
    assert len(mock.seen) == 2


@pytest.mark.parametrize(
    ("fault", "tries", "words"),
    [
        (refusal(f"too long for {KEY}"), 1, "too long for [key]"),
        (refusal("slow down", 429), connection.RATE_LIMITED_TRIES, "slow down"),
        (refusal("You exceeded your current quota", 429, code="insufficient_quota"), 1, "current quota"),
        (refusal("No more", 429, code="organization_spend_limit_exceeded"), 1, "No more"),
        (refusal("Quota exceeded: RequestsPerDay. Please retry in 1ms.", 429), 1, "PerDay"),
        (refusal("on fire", 500), connection.TRIES, "on fire"),
        (None, connection.TRIES, "connection failed"),
        ((200, {"choices": []}), 1, "not one choice"),
        ((200, {"error": "quota"}), 1, "quota"),
        (answer("Half an", finish_reason="content_filter"), 1, "content_filter"),
        (answer(""), 3, "answer is empty"),
        (answer("<think>Never done"), 3, "answer is empty"),
    ],
)
def test_lasting_faults_are_errors_and_never_answers(mock, cli, tmp_path, monkeypatch, fault, tries, words):
    monkeypatch.setenv("MY_KEY", KEY)
    mock.script, argv = [fault], [*mock.explain, "--key-from", "MY_KEY", "-o", output := tmp_path / "out.jsonl"]
    assert words in cli.error(*argv)
    assert (len(mock.seen), output.exists()) == (tries, False)
    mock.script = [answer("Fine.")]
    cli(*argv)
    assert read(output)[0]["explanation"] == "Fine."
    assert not any(KEY in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def many_rows(tmp_path, count):
    return write(tmp_path / "in.jsonl", [{"id": f"r{i}", "statement": f"He drinks {i} apples."} for i in range(count)])


def test_one_refused_row_loses_no_other_and_a_rerun_asks_only_for_it(mock, cli, tmp_path):
    argv = ["explain", many_rows(tmp_path, 40), "--server", mock.url, "-o", tmp_path / "out.jsonl"]
    mock.rules = lambda body: "drinks 7 " in prompt_of(body) and refusal("filtered", code="content_filter")
    assert "row r7: " in cli.error(*argv)
    assert (len(read(tmp_path / "partial.out.jsonl")), (tmp_path / "out.jsonl").exists()) == (39, False)
    assert len({json.dumps(body) for body in mock.seen}) == len(mock.seen)
    mock.rules, mock.seen = lambda _: None, []
    cli(*argv)
    assert (len(read(tmp_path / "out.jsonl")), len(mock.seen), list(tmp_path.glob("partial*"))) == (40, 5, [])


def test_concurrency_backs_off_to_what_the_server_allows(mock, cli, tmp_path):
    slots, refused = threading.Semaphore(3), []

    def limited(body):
        if not slots.acquire(blocking=False):
            refused.append(body)
            return refusal("slow down", 429)
        time.sleep(0.005)
        slots.release()
        return answer(REASON)(body)

    mock.script = [limited]
    assert len(cli.rows("phase2_explain", many_rows(tmp_path, 200), *mock.explain[3:])) == 200
    assert 0 < len(refused) < 120


def test_ctrl_c_ends_a_wait_for_a_stalled_server(mock):
    asked, released = threading.Event(), threading.Event()
    mock.script = [lambda body: asked.set() or (released.wait(30) and answer(REASON)(body))]
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    with subprocess.Popen(command(*mock.explain), **heeding) as process:
        assert asked.wait(20)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(10) == 130
        finally:
            released.set()


def test_a_key_goes_only_to_the_server_that_it_is_meant_for(mock, cli, monkeypatch):
    def sent(*flags):
        mock.headers.clear()
        cli(*mock.explain, *flags)
        return {KEY in str(headers) for headers in mock.headers}

    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "MY_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert (sent(), sent("--key-from", "MY_KEY")) == ({False}, {True})
    assert KEY not in cli.error(*mock.explain, "--key-from", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{mock.url}/v1")
    assert sent() == {True}
    monkeypatch.delenv("OPENAI_BASE_URL")
    meant = ["https://api.openai.com/v1", "http://api.openai.com/v1", "https://api.openai.com.example/v1"]
    assert [address.key_for(url, None) for url in meant] == [KEY, "", ""]
    mock.rules = lambda _: refusal("who are you?", 401)
    assert "--key-from" in cli.error(*mock.explain)


def test_half_a_character_becomes_valid_text(mock, cli, tmp_path):
    mock.script = [answer("Fine \ud83d.")]
    for _ in range(2):
        cli(*mock.explain, "-o", tmp_path / "out.jsonl")
        assert read(tmp_path / "out.jsonl")[0]["explanation"] == "Fine \ufffd."


@pytest.mark.parametrize("recipe", [["--preset", "paper"], ["--assume-false"]])
def test_a_cut_answer_is_counted_and_said(mock, cli, recipe):
    mock.script = [answer("Apples are", finish_reason="length")]
    cli("phase2_explain", *mock.flags, "-n", 0, *recipe)
    assert "cut at the token limit" in cli.stderr


def test_another_model_at_the_same_address_is_asked_again(mock, cli, tmp_path):
    for mock.model in ("first", "first", "second"):
        cli(*mock.explain, "-o", tmp_path / "out.jsonl")
    assert [request["model"] for request in mock.seen] == ["first", "second"]
    assert meta(tmp_path / "out.jsonl")["model"]["name"] == "second"


def test_samples_are_ranked_by_the_log_probabilities_of_their_own_tokens(mock, cli):
    def reply(body):
        tokens = {"tokens": [str(body["seed"]), "\n", "More"], "token_logprobs": [-body["seed"], 0, 2 * body["seed"]]}
        return answer(str(body["seed"]), logprobs=tokens)(body)

    mock.script = [reply]
    [row] = cli.rows("phase1_generate", *mock.flags, "--preset", "paper")
    assert row["instantiations"] == sorted({str(request["seed"]) for request in mock.seen}, key=int)
    assert {(r["temperature"], r["top_p"], r["top_k"], r["max_tokens"]) for r in mock.seen} == {(1.0, 0.9, -1, 25)}
    assert not any({"n", "ignore_eos"} & request.keys() for request in mock.seen)


def test_the_next_example_is_not_an_answer(mock, cli):
    mock.script = [answer("Incorrect statement: Fish knit."), answer(" He drinks tea.")]
    [row] = cli.rows("phase1_generate", *mock.flags, "--preset", "paper", "-n", 1)
    assert row["instantiations"] == ["He drinks tea."]


def test_a_server_that_cannot_forbid_an_empty_answer_is_given_a_first_word(mock, cli):
    mock.script = [lambda body: answer(" fruit is solid." if body["prompt"].endswith(": The") else "")(body)]
    assert cli.rows(*mock.explain)[0]["explanation"] == "The fruit is solid."


@pytest.mark.parametrize("way", ["--chat", "--no-chat"])
def test_special_tokens_stay_text(mock, cli, way):
    cli(*mock.explain, way, "--text", "a </s> <|im_end|> <end_of_turn> [INST] b")
    escaped = "a <\u200b/s> <\u200b|im_end|> <\u200bend_of_turn> [\u200bINST] b"
    assert any(prompt_of(body).startswith(escaped) for body in mock.seen)


@pytest.mark.downloads
def test_both_phases_on_a_real_server(cli):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with served(Path(sys.executable).with_name("transformers"), "serve", model, "--dtype", "float32") as url:
        for way in (["--chat"], ["--preset", "paper"]):
            [row] = cli.rows(
                "explain", "--text", "He drinks sand.", "--server", url, "--model", model, "--shots", 3, *way
            )
            assert row["instantiations"]
            assert all(row["instantiations"])
            assert "seems_true" in row if "--chat" in way else len(row["explanation"].split()) > 1


@pytest.mark.parametrize("url", ["localhost:8000", "http://localhost:PORT", "http://[", "http://me:key@localhost", ""])
def test_a_mistyped_address_is_refused_unused(url):
    with pytest.raises(UserError, match="must be a URL"):
        open_backend(ModelSettings(server=url))


def test_an_address_may_end_in_a_slash_or_an_endpoint(mock, cli, tmp_path):
    for ending in ("", "/", "/v1/", "/v1/completions", "/v1/chat/completions"):
        cli(*mock.explain, "--server", mock.url + ending, "-o", tmp_path / "out.jsonl")
    assert ["messages" in body for body in mock.seen] == [False, True]
    assert address.base_url("https://host.example/v1beta/openai/") == "https://host.example/v1beta/openai"


def test_the_likeliest_tokens_score_every_answer():
    def chances(text, **likeliest):
        tokens = [Token(text, math.log(likeliest[text]), {token: math.log(p) for token, p in likeliest.items()})]
        return [math.exp(score) for score in replies.scores(tokens, text, [" yes", " no", " neither"])]

    assert chances("No", No=0.5, no=0.1, yes=0.2, Ne=0.15) == pytest.approx([0.2, 0.6, 0.15])
    assert chances("no", no=0.8) == pytest.approx([0.2, 0.8, 0.2])
    assert len(set(chances("Maybe", Maybe=0.9))) == 1
