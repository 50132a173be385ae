"""The benchmarks' flags."""

from dataclasses import dataclass
from pathlib import Path

from neon.lm.backend import DEFAULT_MODEL
from neon.settings import BaseSettings, option

STAGES = ("generation", "recipe", "editing", "scoring", "training")
WITHOUT_PEERS = (
    "commands",
    "files",
    "serving",
    "precision",
    "encoders",
    "verdicts",
)  # these run only when they are named


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    stages: tuple[str, ...] = option(
        (), f"Any of {', '.join(STAGES + WITHOUT_PEERS)}.", positional=True, metavar="STAGE"
    )
    model: str = option(DEFAULT_MODEL, "The language model.")
    gguf: tuple[Path, ...] = option((), "The model's weights for llama-server.", repeated=True)
    openvino: Path | None = option(None, "The model's weights for OpenVINO GenAI.", metavar="FOLDER")
    openvino_python: Path = option(Path(".venv/openvino/bin/python"), "A Python that has it.", metavar="FILE")
    data: Path = option(Path("data"), "What prepare_data.py wrote.")
    scale: float = option(1.0, "Multiplies the numbers of rows.", within=(0.01, 100))

    def rows(self, usual: int, least: int = 1) -> int:
        return max(least, round(usual * self.scale))
