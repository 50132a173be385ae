"""Resuming, staleness, workers and shards."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest
from conftest import EXAMPLES, ROOT, command, meta, read, shell, write
from hypothesis import given
from hypothesis import strategies as st

from neon import UserError
from neon.data.rows import Result
from neon.running import stages
from neon.running.inputs import RowSettings
from neon.running.journal import claimed, journal_for, work_folder
from neon.settings import setting

ROWS = [{"id": i, "statement": f"The horse has {i} drums."} for i in range(23)]


@dataclass(frozen=True, kw_only=True)
class Settings(RowSettings):
    loudness: int = setting(0, "How loud.")


def run(output, rows=ROWS, fail_at=None, loudness=0):
    """A stage whose results depend on their batch, as floating point can. Returns the batches computed."""
    batches, settings = [], Settings(output=output, loudness=loudness)

    def compute(batch):
        if len(batches) == fail_at:
            raise KeyboardInterrupt
        batches.append([row["id"] for row in batch])
        return [Result(row, {"with": batches[-1]}) for row in batch]

    stage = stages.Stage(
        script=__file__, settings=settings, compute=compute, key=lambda row: row["statement"], batch_size=5
    )
    stages.run([stage], rows, settings)
    return batches


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 200)), max_size=4))
def test_any_kills_and_torn_writes_end_as_an_unbroken_run(tmp_path_factory, kills):
    folder = tmp_path_factory.mktemp("runs")
    run(folder / "whole.jsonl")
    for batches, torn in kills:
        try:
            run(folder / "out.jsonl", fail_at=batches)
        except KeyboardInterrupt:
            for journal in work_folder(folder / "out.jsonl").glob("*.journal"):
                os.truncate(journal, max(0, journal.stat().st_size - torn))
    run(folder / "out.jsonl")
    assert (folder / "out.jsonl").read_bytes() == (folder / "whole.jsonl").read_bytes()
    assert meta(folder / "out.jsonl") == meta(folder / "whole.jsonl")


def test_only_what_changed_is_computed(tmp_path, capsys):
    output = tmp_path / "out.jsonl"
    with pytest.raises(KeyboardInterrupt):
        run(output, fail_at=3)
    assert not output.exists()
    assert len(run(output)) == 2
    assert run(output) == []
    assert run(output, [*ROWS[:7], {"id": 7, "statement": "New"}, *ROWS[8:]]) == [[7]]
    assert len(run(output, loudness=1)) == 5
    assert meta(output)["loudness"] == 1
    assert capsys.readouterr().err.count("runs again: loudness was 0 and is 1") == 1


def test_work_in_several_parts_is_not_taken_for_a_rerun(tmp_path, capsys):
    def said(record):
        with journal_for(tmp_path / "out") as journal:
            for part in ([1, 2], [3]):
                assert journal.values_of("copy", record, part, list, 8) == part
        return capsys.readouterr().err

    assert said({"seed": 0}) == ""
    assert said({"seed": 1}) == "copy runs again: seed was 0 and is 1\n"


def test_finished_rows_come_out_before_a_kill(capsys):
    with pytest.raises(KeyboardInterrupt):
        run(None, fail_at=3)
    assert [json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()] == list(range(15))


def test_a_damaged_journal_is_never_misread(tmp_path):
    run(output := tmp_path / "out.jsonl")
    whole, journal = output.read_bytes(), work_folder(output) / "0.journal"
    journal.write_bytes(journal.read_bytes().replace(b"[5, 6, 7", b"[5, 6, 1"))
    assert run(output) == [[5, 6, 7, 8, 9]]
    assert output.read_bytes() == whole


def test_an_edit_to_code_gives_new_results_and_a_comment_does_not(tmp_path):
    shutil.copytree(ROOT / "neon", tmp_path / "neon")
    script = shutil.copy(ROOT / "baselines.py", tmp_path)

    def after_edit(name, old, new):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        argv = [script, EXAMPLES / "comve/test.jsonl", "--method", "ground-truth", "-o", tmp_path / "out.jsonl"]
        said = subprocess.run([sys.executable, "-B", *argv], capture_output=True, text=True, check=True).stderr
        return read(tmp_path / "out.jsonl")[0]["instantiations"][0], said

    hint, _ = after_edit("baselines.py", "", "")
    assert after_edit("baselines.py", "\nSPARE =", "\n# A comment.\n\nSPARE =") == (hint, "")
    assert after_edit("neon/data/rows.py", "single spaces", "and single spaces") == (hint, "")
    shouted, said = after_edit("neon/data/rows.py", '(text or "").split()', '(text or "").upper().split()')
    assert shouted == hint.upper()
    assert "baselines.py runs again: neon/data/rows.py changed" in said


def test_a_models_files_count_by_what_they_hold_and_defaults_may_be_spelled_out(cli, tiny, tmp_path):
    model = shutil.copytree(tiny("qwen2"), tmp_path / "model")
    argv = ["explain", "--text", "Fish knit.", "--shots", 1, "-o", tmp_path / "out.jsonl", "--model"]
    cli(*argv, model)
    for path in model.iterdir():
        path.touch()
    cli(*argv, model.rename(tmp_path / "moved"), "--seed", 0, "-n", 1, "--top-p", 0.9, "--batch-size", 7)
    assert "runs again" not in cli.stderr
    weights = tmp_path / "moved/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-256] + bytes(256))
    cli(*argv, weights.parent)
    assert "phase1_generate.py runs again: model revision changed" in cli.stderr


def test_a_full_disk_keeps_the_old_output(tmp_path, monkeypatch):
    output = tmp_path / "out.jsonl"
    run(output)
    before = output.read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        run(output, ROWS[:3])
    assert output.read_bytes() == before
    assert not list(tmp_path.glob("*.draft"))


def test_a_second_run_on_one_output_is_refused(tmp_path):
    with claimed(tmp_path / "out.jsonl"):
        second = shell(
            "baselines", ROOT / "examples/comve/test.jsonl", "--method", "ground-truth", "-o", tmp_path / "out.jsonl"
        )
    assert (second.returncode, second.stderr) == (1, f"error: {tmp_path / 'out.jsonl'}: another run is writing it\n")


def test_outputs_that_would_destroy_something_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for output in (tmp_path, tmp_path / "pipe", tmp_path / "rows.ods"):
        with pytest.raises(UserError):
            run(output)


@pytest.fixture
def job(tmp_path, tiny, cli):
    """Arguments for phase I, and the bytes that one unbroken process writes."""
    rows = write(tmp_path / "in.jsonl", [{"statement": f"The horse has {i} drums."} for i in range(48)])
    argv = ["phase1_generate", rows, "--model", tiny("llama"), "--batch-size", 2, "--shots", 2]
    cli(*argv, "-o", tmp_path / "whole.jsonl")
    return argv, (tmp_path / "whole.jsonl").read_bytes()


def kill_midway(process, journal):
    while not (journal.exists() and journal.read_bytes().count(b"\n") > 2):
        assert process.poll() is None
        time.sleep(0.002)
    process.kill()
    process.wait()


@pytest.mark.slow
def test_a_killed_process_resumes_and_a_finished_one_imports_no_torch(job, tmp_path, cli):
    (argv, whole), output = job, tmp_path / "out.jsonl"
    kill_midway(subprocess.Popen(command(*argv, "-o", output)), work_folder(output) / "0.journal")
    assert not output.exists()
    cli(*argv, "-o", output)
    assert output.read_bytes() == whole
    again = shell(*argv, "-o", output, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (again.returncode, output.read_bytes()) == (0, whole)
    assert "neon.running.stages" in again.stderr
    assert "torch" not in again.stderr


@pytest.mark.slow
def test_two_workers_write_what_one_process_does_though_one_is_killed(job, tmp_path):
    (argv, whole), output = job, tmp_path / "out.jsonl"
    journal = work_folder(output) / "1.journal"
    worker = os.environ | {"LOCAL_RANK": "1", "RANK": "1", "WORLD_SIZE": "2"}
    kill_midway(subprocess.Popen(command(*argv, "-o", output), env=worker), journal)
    finished = journal.read_bytes()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*torchrun, *command(*argv, "-o", output)[1:]], check=True)
    assert output.read_bytes() == whole
    assert journal.read_bytes().startswith(finished)
    assert journal.read_bytes().count(b"\n") <= 12 + 1  # its 12 batches; the kill may have torn one


def test_three_shards_merge_into_the_whole(job, tmp_path, cli):
    argv, whole = job
    parts = [tmp_path / f"part{i}.jsonl" for i in range(3)]
    for i, part in enumerate(parts):
        cli(*argv, "--shard", f"{i}/3", "-o", part)
    cli("merge_shards", *parts[::-1], "-o", tmp_path / "merged.jsonl")
    assert (tmp_path / "merged.jsonl").read_bytes() == whole
    assert meta(tmp_path / "merged.jsonl") == meta(tmp_path / "whole.jsonl")

    assert "2/3 is missing" in cli.error("merge_shards", *parts[:2])
    assert "0/3 is repeated" in cli.error("merge_shards", *parts, parts[0])
    assert "holds shard 0" in cli.error(*argv, "--shard", "1/3", "-o", parts[0])
    cli(*argv, "--shard", "2/3", "--seed", 1, "-o", parts[2])
    assert "different input, settings" in cli.error("merge_shards", *parts)
    write(parts[0], read(parts[0])[1:])
    assert "changed since" in cli.error("merge_shards", *parts)


def test_a_partial_run_does_not_replace_its_input(cli, tmp_path):
    path = write(tmp_path / "rows.jsonl", [{"statement": "a", "correct": "b"}] * 2)
    for part in (["--limit", 1], ["--shard", "0/2"]):
        assert "would be lost" in cli.error("baselines", path, "--method", "ground-truth", *part, "-o", path)
    assert len(read(path)) == 2


def test_an_output_keeps_the_permissions_of_the_file_that_it_replaces(tmp_path):
    (output := tmp_path / "out.jsonl").touch(0o600)
    run(output)
    assert output.stat().st_mode & 0o777 == 0o600


def test_provenance_does_not_replace_an_input(cli, tmp_path):
    corpus = write(tmp_path / "out.meta.json", read(EXAMPLES / "comve/train.jsonl"))
    argv = ["--text", "a", "--method", "random", "--corpus", corpus, "-o", tmp_path / "out"]
    assert "would be lost" in cli.error("baselines", *argv)
