"""Files in the official layouts, written for these tests, from a folder and from a loopback server."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import read

from neon.data import public
from neon.data.files import file_digest

ESNLI = """pairID,gold_label,Sentence1,Sentence2,Explanation_1,Explanation_2
a,entailment,A cat naps.,An animal rests.,Cats are animals.,
b,contradiction,A cat naps.,A dog barks.,A cat is no dog.,Naps are quiet.
c,neutral,A cat naps.,It is old.,Unknown.,
d,contradiction,A boy runs.,He sits.,No.,
"""


@pytest.fixture
def source(tmp_path):
    files = {f"esnli/{name}": ESNLI for name in public.ESNLI.values()}
    files["omcs/omcs-sentences-free.txt"] = (
        "id\ttext\tcreator_id\ta\tb\tc\td\n1\tIce is cold\t0\t\ten\t0\t1\n(1 rows)\n"
    )
    files["creak/train.json"] = (
        '{"ex_id": "a", "sentence": "Ice is hot.", "explanation": "It melts.", "label": "false"}'
    )
    for folder, data, answers in public.COMVE.values():
        prefix = f"comve/ALL data/{folder}/subtask"
        files[f"{prefix}A_{data}.csv"] = "id,sent0,sent1\n7,Fish swim.,Fish knit\n8,Ice is hot.,Ice is cold.\n"
        files[f"{prefix}A_{answers}.csv"] = "8,0\n7,1\n"
        files[f"{prefix}B_{data}.csv"] = "id,FalseSent,OptionA,OptionB,OptionC\n7,Fish knit.,Wet.,No hands.,Dry.\n"
        files[f"{prefix}B_{answers}.csv"] = "7,B\n"
        files[f"{prefix}C_{data}.csv"] = "id,FalseSent\n7,Fish knit.\n8,Ice is hot.\n"
        files[f"{prefix}C_{answers}.csv"] = '7,No hands.,"No wool, either.",\n8,It melts.,b,c\n'
    for name, text in files.items():
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_text(text)
    return tmp_path / "source"


def check(folder):
    assert read(folder / "comve/test.jsonl") == [
        {
            "id": "7",
            "statement": "Fish knit.",
            "correct": "Fish swim.",
            "references": ["No hands.", "No wool, either."],
        },
        {"id": "8", "statement": "Ice is hot.", "correct": "Ice is cold.", "references": ["It melts.", "b", "c"]},
    ]
    [false], [true] = read(folder / "esnli/dev.jsonl"), read(folder / "esnli/dev_entailment.jsonl")
    assert (false["statement"], false["correct"], len(false["references"])) == ("A dog barks.", "An animal rests.", 2)
    assert true == {
        "id": "a",
        "premise": "A cat naps.",
        "statement": "An animal rests.",
        "references": ["Cats are animals."],
    }
    [choice], sentences = read(folder / "comve/dev_choices.jsonl"), read(folder / "comve/dev_sentences.jsonl")
    assert (choice["reason"], choice["wrong_reasons"]) == ("No hands.", ["Wet.", "Dry."])
    assert [(row["statement"], row["label"]) for row in sentences[:2]] == [("Fish knit.", False), ("Fish swim.", True)]
    [claim] = read(folder / "creak/train.jsonl")
    assert claim == {"id": "a", "statement": "Ice is hot.", "label": False, "references": ["It melts."]}
    assert (folder / "omcs.txt").read_text() == "Ice is cold\n"


def test_from_a_folder(cli, source, tmp_path):
    cli("prepare_data", "--source", source, "-o", tmp_path / "data")
    check(tmp_path / "data")
    shutil.rmtree(source / "creak")
    cli("prepare_data", "--source", source, "-o", tmp_path / "data")
    assert "has no folder creak" in cli.stderr
    assert "No such file" in cli.error("prepare_data", "--source", tmp_path / "nowhere", "-o", tmp_path / "data")


def test_downloads_are_checked(cli, source, tmp_path, monkeypatch):
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=source))
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(
        public, "HOMES", {name: f"http://127.0.0.1:{httpd.server_port}/{name}" for name in public.HOMES}
    )
    assert "does not match" in cli.error("prepare_data", "-o", tmp_path / "data")
    assert not list((tmp_path / "data").rglob("*.*"))

    for name in list(public.SHA256):
        if found := list(source.glob(f"**/{name}")):
            monkeypatch.setitem(public.SHA256, name, file_digest(found[0]))
    cli("prepare_data", "-o", tmp_path / "data")
    httpd.shutdown()
    httpd.server_close()
    check(tmp_path / "data")


def test_faulty_references_do_not_replace_the_true_ones(cli, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("prepare_data", "--source", source)
    for split in ("dev", "test"):
        merged = "Right Reason1,Right Reason2,Right Reason3\nNo hands.,Fish are wet.,No wool.\n"
        (source / f"comve/ALL data/{split}.csv").write_text(merged)
    cli("prepare_data", "--source", source, "--only", "comve", "--faulty-references")
    check(tmp_path / "data")
    assert read(tmp_path / "data/faulty/comve/test.jsonl")[0]["references"] == [
        "No hands.",
        "Fish are wet.",
        "No wool.",
    ]
