"""Resuming, staleness, workers and shards."""

import argparse
import errno
import os
import subprocess
import sys
import time

import pytest
from conftest import ROOT, command, meta, read, shell, write
from hypothesis import given
from hypothesis import strategies as st

from neon import UserError, runs

ROWS = [{"id": i, "statement": f"The horse has {i} drums."} for i in range(23)]


def run(output, rows=ROWS, fail_at=None, setting=0):
    """A stage whose results depend on their batch, as floating point can. Returns the batches computed."""
    batches = []

    def compute(batch):
        if len(batches) == fail_at:
            raise KeyboardInterrupt
        batches.append([row["id"] for row in batch])
        return [runs.Result({"with": batches[-1]}) for _ in batch]

    args = argparse.Namespace(output=output, input=None, shard=None, limit=None, batch_size=None, readable=False)
    runs.run(runs.Stage(__file__, {"setting": setting}, lambda row: row["statement"], compute, 5), rows, args)
    return batches


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 200)), max_size=4))
def test_any_kills_and_torn_writes_end_as_an_unbroken_run(tmp_path_factory, kills):
    folder = tmp_path_factory.mktemp("runs")
    run(folder / "whole.jsonl")
    for batches, torn in kills:
        try:
            run(folder / "out.jsonl", fail_at=batches)
        except KeyboardInterrupt:
            for journal in runs.work_folder(folder / "out.jsonl").glob("*.journal"):
                os.truncate(journal, max(0, journal.stat().st_size - torn))
    run(folder / "out.jsonl")
    assert (folder / "out.jsonl").read_bytes() == (folder / "whole.jsonl").read_bytes()
    assert meta(folder / "out.jsonl") == meta(folder / "whole.jsonl")


def test_only_what_changed_is_computed(tmp_path):
    output = tmp_path / "out.jsonl"
    with pytest.raises(KeyboardInterrupt):
        run(output, fail_at=3)
    assert not output.exists()
    assert len(run(output)) == 2
    assert run(output) == []
    assert run(output, [*ROWS[:7], {"id": 7, "statement": "New"}, *ROWS[8:]]) == [[7]]
    assert len(run(output, setting=1)) == 5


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
    with runs.claimed(tmp_path / "out.jsonl"):
        second = shell(
            "baselines", ROOT / "examples/comve/test.jsonl", "--method", "ground-truth", "-o", tmp_path / "out.jsonl"
        )
    assert (second.returncode, second.stderr) == (1, f"error: {tmp_path / 'out.jsonl'}: another run is writing it\n")


def test_outputs_that_would_destroy_something_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for output in (tmp_path, tmp_path / "pipe", tmp_path / "rows.csv"):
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


def test_a_killed_process_resumes_and_a_finished_one_imports_no_torch(job, tmp_path, cli):
    (argv, whole), output = job, tmp_path / "out.jsonl"
    kill_midway(subprocess.Popen(command(*argv, "-o", output)), runs.work_folder(output) / "0.journal")
    assert not output.exists()
    cli(*argv, "-o", output)
    assert output.read_bytes() == whole
    again = shell(*argv, "-o", output, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (again.returncode, output.read_bytes()) == (0, whole)
    assert "neon.runs" in again.stderr
    assert "torch" not in again.stderr


def test_two_workers_write_what_one_process_does_though_one_is_killed(job, tmp_path):
    (argv, whole), output = job, tmp_path / "out.jsonl"
    journal = runs.work_folder(output) / "1.journal"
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


def test_fields_made_from_replaced_ones_are_dropped():
    row = {"instantiations": ["a"], "correctness": [1], "explanation": "e", "mine": 1}
    assert runs.updated(row, {"instantiations": ["b"]}) == {"instantiations": ["b"], "mine": 1}
    assert runs.updated(row, {"instantiations": ["a"]}) == row
    assert runs.updated({"explanation": "mine"}, {"instantiations": ["a"]})["explanation"] == "mine"
