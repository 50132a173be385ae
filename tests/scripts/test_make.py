"""The Make targets, the plan runner and the installed package, with real small models."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from collections import Counter
from pathlib import Path

import psutil
import pytest
from conftest import ROOT, command, read, shell

from neon.reporting.grid import System
from neon.running.plans import read_plan


def make(folder, *argv):
    own = [f"PY={sys.executable}", "READY="]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(["make", "-s", *own, *argv], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@pytest.fixture
def checkout(tmp_path):
    def left_out(folder, names):
        return [name for name in names if name[0] == "." or Path(folder, name) in (ROOT / "data", ROOT / "runs")]

    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=left_out)


@pytest.mark.slow
def test_explain_takes_any_text(tiny, tmp_path):
    text = f'-It\'s "$5" $(shell touch {tmp_path}/a) `touch {tmp_path}/b` #1 \\'
    shown = make(ROOT, "explain", f"TEXT={text}", f"MODEL={tiny('llama')}").stdout
    assert "".join(text.split()) in "".join(shown.split()).replace("[", "").replace("]", "")
    assert not list(tmp_path.iterdir())


def planned(folder, target, *variables):
    """What Make writes as the plan, with nothing run."""
    recipe = make(ROOT, "-n", target, "PROFILE=paper", "DATA=examples", f"RUNS={folder}", *variables).stdout
    subprocess.run(recipe[: recipe.rindex(sys.executable)], shell=True, cwd=ROOT, check=True)
    return [shlex.join(job.words) for job in read_plan(folder / f"paper/{target}.plan")]


def test_the_paper_profile_sends_only_its_model_to_a_server(tmp_path):
    plan = planned(tmp_path, "reproduce", "MODEL=big/opt", "SERVER=http://127.0.0.1:1", "SEEDS=4,5")
    commands = [line for line in plan if line.startswith("phase")]
    assert all(("--server" in line) == ("--model big/opt" in line) for line in commands)
    assert {line.split("--seed ")[1][0] for line in commands if "--seed" in line} == {"4", "5"}


@pytest.mark.cpu
def test_each_planned_command_reads_only_what_an_earlier_one_wrote(tmp_path):
    written = set()
    for job in map(shlex.split, planned(tmp_path, "reproduce")):
        output = job.pop(job.index("-o") + 1)
        assert {word for word in job if word.startswith(str(tmp_path)) and word.endswith(".jsonl")} <= written
        assert output not in written
        written.add(output)
    assert len(written) == 283


def test_the_claims_are_planned_as_in_the_whole_grid_and_nothing_else_is(tmp_path):
    claims, whole = (
        planned(tmp_path, target, "MODEL=facebook/opt-6.7b", "SEEDS=0")[:-1] for target in ("claims", "reproduce")
    )
    explained = {System.stored_at(Path(line.split()[-1])) for line in claims if line.startswith("phase2")}
    assert set(claims) < set(whole)
    assert Counter(system.model for system in explained) == {"opt-6.7b": 20, "gpt2-medium": 4}
    assert not [line for line in claims if line.startswith("cgmh") or "classifiers/esnli" in line]


def test_a_plan_runs_as_it_was_at_the_start(tmp_path):
    """The first job's output takes the plan's place."""
    rows = ROOT / "examples/comve/test.jsonl"
    truth = f"baselines.py {rows} --method ground-truth"
    (tmp_path / "plan").write_text(f"{truth} -o plan\nevaluate.py --help\n")
    done = shell("run_jobs", "plan", cwd=tmp_path)
    assert (done.returncode, "usage:" in done.stdout) == (0, True)


def test_sigterm_stops_the_child_too(tmp_path):
    os.mkfifo(tmp_path / "never")
    (tmp_path / "plan").write_text("baselines.py never --method ground-truth")
    with subprocess.Popen(command("run_jobs", "plan"), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as runner:
        next(line for line in runner.stderr if line.startswith("[1/1]"))
        children = psutil.Process(runner.pid).children()
        runner.terminate()
        runner.wait()
        [child] = children
        outlived = child.is_running()
        if outlived:
            child.kill()
    assert (runner.returncode, outlived) == (143, False)


@pytest.mark.slow
def test_a_plan_runs_on_several_workers(tiny, tmp_path):
    flags = f"--model {shlex.quote(tiny('opt'))} --preset paper --shots 2"
    jobs = [f"phase1_generate.py {ROOT}/examples/demo.jsonl {flags} --seed {seed} -o h{seed}.jsonl" for seed in (0, 1)]
    jobs += [f"phase2_explain.py h1.jsonl {flags} -o e.jsonl", "human_eval.py instantiations h0.jsonl -o study"]
    (tmp_path / "plan").write_text("\n".join(jobs))
    done = shell("run_jobs", "plan", "--workers", 2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [bool(row["explanation"]) for row in read(tmp_path / "e.jsonl")] == [True] * 4
    assert done.stderr.count("loading") == 4  # two workers, two phases
    assert done.stderr.count("3 sheets") == 1


@pytest.mark.slow
def test_the_gpu_check_runs_as_a_rehearsal():
    shown = make(ROOT, "gpu-check", "GPU_CHECK=--size tiny --rows 4 --allow-cpu").stdout
    assert all(
        f"\n{way}" in f"\n{shown}"
        for way in ("float16:", "8bit:", "4bit:", "default recipe:", "classifier:", "| transformers generate")
    )


@pytest.mark.downloads
def test_the_smoke_profile_runs_once_and_then_only_what_changed(checkout):
    def journals():
        return {path: path.stat().st_size for path in (checkout / "runs").rglob("*.journal")}

    make(checkout, "reproduce", "PROFILE=smoke")
    report = checkout / "runs/smoke/reproduce"
    tables = json.loads((report / "tables.json").read_text())["tables"]
    assert set(tables) == {
        *(
            "claims",
            "comparisons",
            "copying",
            "quality",
            "table3-comve",
            "table3-esnli",
            "table6-1",
            "table6-5",
            "table7",
            "table8",
        ),
        *("table14-comve", "table14-esnli", "figure2", "figure4"),
    }
    assert len(list(report.glob("*.png"))) == 5

    before = journals()
    (checkout / "prompts/paper/comve_b.txt").write_text("Since {hints}, {statement}. It is wrong because:")
    make(checkout, "reproduce", "PROFILE=smoke")
    assert {path.parent.name for path, size in journals().items() if size != before[path]} == {
        ".b.seed0.jsonl.work",
        ".scores.work",
    }

    page = (report / "index.html").read_bytes()
    (checkout / "torch.py").write_text("raise ImportError('a finished grid needs no model')")
    make(checkout, "reproduce", "PROFILE=smoke")
    assert (report / "index.html").read_bytes() == page


@pytest.mark.downloads
def test_the_wheel_works_outside_the_checkout(checkout, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path], cwd=checkout, check=True)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"neon"}
    assert {f"neon/scripts/{path.name}" for path in ROOT.glob("*.py")} <= set(names)

    # A new environment that borrows this one's libraries, so that torch is not installed again.
    venv.create(environment := tmp_path / "environment")
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([environment / "bin/python", "-m", "pip", "install", "--no-deps", wheel], check=True)
    for script in environment.glob("bin/neon-*"):
        assert "usage:" in subprocess.check_output([script, "--help"], text=True)
    flags = "--model HuggingFaceTB/SmolLM2-135M-Instruct"
    pipeline = f'./neon-phase1 --text "He drinks apple." {flags} | ./neon-phase2 {flags}'
    row = json.loads(subprocess.check_output(pipeline, shell=True, cwd=environment / "bin"))
    assert "apple" in row["explanation"].lower()
    both = subprocess.check_output(
        f'./neon-explain --text "He drinks apple." {flags}', shell=True, cwd=environment / "bin"
    )
    call = f"import json, neon; print(json.dumps(neon.explain('He drinks apple.', model='{flags.split()[1]}')))"
    called = subprocess.check_output(["./python", "-c", call], cwd=environment / "bin")
    assert json.loads(called) == [json.loads(both)] == [row]


def test_sizes_end_at_the_chosen_model(tmp_path):
    plan = planned(tmp_path, "sizes", "MODEL=facebook/opt-6.7b")
    assert plan[-1].endswith(" --sizes gpt2-medium gpt2-large gpt2-xl opt-2.7b opt-6.7b --scored")


def test_compare_takes_any_file_names(tmp_path):
    first, second = tmp_path / "my $run.jsonl", tmp_path / "it's new.csv"
    first.write_text('{"statement": "Fish knit.", "explanation": "No hands."}')
    second.write_text("statement,explanation\nFish knit.,No wool.")
    shown = make(ROOT, "compare", f"A={first}", f"B={second}", f"RUNS={tmp_path}", "METRICS=restated").stdout
    assert "+ No [wool]." in shown
    assert (tmp_path / "compare/index.html").exists()
