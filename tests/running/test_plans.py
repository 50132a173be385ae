"""Plans with a forecast of their time and downloads."""

import json

import pytest
from conftest import ROOT, shell

import cgmh
import finetune_classifier
from neon.reporting import forecast
from neon.running.plans import Job, duration, read_plan, time_left


def test_a_job_reads_back_from_its_line_and_a_quoted_comment_is_text(tmp_path):
    jobs = [Job(["explain.py", "--text", "a  # 5 s"]), Job(["explain.py", "-o", "it's"], 90)]
    (tmp_path / "plan").write_text("".join(job.line for job in jobs))
    assert read_plan(tmp_path / "plan") == jobs


def test_the_time_left_follows_the_pace_so_far():
    done, ahead = [Job([], 10_000)], [Job([], 600), Job([], 3000)]
    assert time_left([], ahead, elapsed=0) == 3600
    assert time_left(done, ahead, elapsed=5000) == pytest.approx(1800, rel=0.02)
    assert [duration(seconds) for seconds in (1, 3599, 7300)] == ["1 min", "1 h 0 min", "2 h 2 min"]


def test_a_run_counts_only_the_jobs_that_have_no_output(tmp_path):
    truth = f"baselines.py {ROOT}/examples/comve/test.jsonl --method ground-truth"
    (tmp_path / "plan").write_text(f"{truth} -o a.jsonl  # 7200 s\n{truth} -o b.jsonl  # 600 s\n")
    assert "about 2 h 10 min on two CPU cores" in shell("run_jobs", "plan", cwd=tmp_path).stderr
    (tmp_path / "b.jsonl").unlink()
    again = shell("run_jobs", "plan", cwd=tmp_path).stderr
    assert "about 10 min on two CPU cores" in again
    assert "[2/2, about 1" in again


def test_the_forecast_grows_with_the_model_and_names_what_is_not_here(tmp_path):
    def job(name, dtype):
        (folder := tmp_path / name).mkdir()
        (folder / "config.json").write_text(json.dumps({"dtype": dtype}))
        (folder / "model.safetensors").write_bytes(bytes(10**6))
        return Job(["phase2_explain.py", "rows.jsonl", "--model", str(folder)])

    jobs = [job("wide", "float32"), job("narrow", "bfloat16")]
    wide, narrow = (forecast.model_seconds(each, "comve", 1000) - forecast.START for each in jobs)
    assert narrow == pytest.approx(2 * wide)
    elsewhere = [
        Job(["phase2_explain.py", "--model", "served", "--server", "x"]),
        Job(["cgmh.py", "--lm", "no/such/one"]),
    ]
    assert forecast.downloads(jobs + elsewhere) == "no/such/one"


def test_the_forecast_follows_the_cpus_instructions(monkeypatch):
    def minutes(**features):
        monkeypatch.setattr(forecast, "get_host_cpu_features", lambda: features)
        return forecast.scoring_seconds(Job(["report.py", "--metrics", "sound"]), 1, 1, 100) / 60

    assert minutes(avx512vnni=True) == minutes(avxvnni=True) == 1
    assert minutes(avx2=True, avx512vnni=False) > 3


@pytest.mark.parametrize("preset", [{}, {"preset": "paper"}])
def test_the_forecast_has_the_scripts_defaults(preset):
    job = Job(["script.py", *(["--preset", "paper"] if preset else [])])
    editing, training = cgmh.Settings.of(preset), finetune_classifier.TrainSettings.of(preset)
    assumed = [forecast.number(job, flag) for flag in ("--chains", "--steps", "--epochs", "--frozen")]
    assert assumed == [editing.chains, editing.steps, training.epochs, training.frozen]


def test_frozen_layers_cost_no_backward_pass():
    jobs = [Job(["finetune_classifier.py", "train", "--frozen", share]) for share in ("0", ".5", "1.0")]
    whole, half, head = (forecast.tokens(job, "comve", 100) for job in jobs)
    assert (whole / head, half / head) == (3, 2)
