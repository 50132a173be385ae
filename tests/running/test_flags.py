"""Flags, keys and provenance all come from the fields of a Settings class."""

import contextlib
import io
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from conftest import EXAMPLES, command
from tqdm import tqdm

import baselines
from neon import UserError
from neon.process import say
from neon.running import flags
from neon.settings import BaseSettings, option, setting


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    preset: Literal["paper"] | None = setting(None, "As printed.")
    top_p: float = setting(0.9, "The nucleus.", within=(0.1, 1))
    loud: bool = setting(False, "Shout.")
    words: Path | None = setting(None, "A word list.")
    text: tuple[str, ...] = option((), "A statement.", repeated=True)

    @classmethod
    def defaults(cls, given):
        return cls(top_p=0.5, loud=True) if "preset" in given else cls()


def settings(*argv):
    return Settings.of(flags.parse(Settings, None, argv))


def test_flags_replace_the_fields_of_the_preset():
    assert settings() == settings("--top-p", "0.9") == Settings()
    assert settings("--preset", "paper") == Settings(preset="paper", top_p=0.5, loud=True)
    assert settings("--top-p", "1", "--preset", "paper") == Settings(preset="paper", top_p=1, loud=True)
    assert settings("--text", "None", "--text", "B").text == ("None", "B")


def test_every_setting_is_keyed_and_recorded_and_no_option_is():
    chosen = settings("--loud", "--words", "/home/me/words.txt", "--text", "A")
    assert chosen.recorded() == {"preset": None, "top_p": 0.9, "loud": True, "words": "words.txt"}
    assert chosen.keyed().keys() == chosen.recorded().keys()


@pytest.mark.parametrize("value", ["0", "1.5", "nan", "inf", "much"])
def test_a_number_out_of_range_is_refused_by_flag_and_by_keyword(value):
    with pytest.raises(UserError, match="--top-p: must be"):
        settings("--top-p", value)
    with pytest.raises(UserError, match="--top-p: must be"):
        flags.parse_keywords(Settings, {"top_p": value})


def test_keywords_are_the_flags_names():
    assert flags.parse_keywords(Settings, {"top_p": 1, "loud": True, "words": None}) == {"top_p": 1.0, "loud": True}
    with pytest.raises(UserError, match="no setting 'top'"):
        flags.parse_keywords(Settings, {"top": 1})


def test_help_gives_both_defaults(capsys):
    with pytest.raises(SystemExit):
        settings("--help")
    assert "The default is 0.9, or 0.5 with --preset paper." in " ".join(capsys.readouterr().out.split())


def test_main_runs_in_a_notebook():
    with contextlib.redirect_stdout(io.StringIO()) as shown:  # a notebook's stream is no file either
        baselines.main([EXAMPLES / "comve/test.jsonl", "--method", "ground-truth", "--limit", 2])
    assert len(shown.getvalue().splitlines()) == 2


@pytest.mark.parametrize("where", ["-o out.jsonl", "> out.jsonl"])
def test_a_quota_reached_is_one_line(tmp_path, where):
    argv = shlex.join(command("baselines", EXAMPLES / "comve/train.jsonl", "--method", "ground-truth"))
    done = subprocess.run(f"ulimit -f 1; {argv} {where}", shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert done.stderr.splitlines()[-1].endswith("File too large")


def test_a_message_does_not_run_on_from_a_progress_bar(capsys):
    with tqdm(total=2):
        say("loading")
    assert "loading" in capsys.readouterr().err.splitlines()
