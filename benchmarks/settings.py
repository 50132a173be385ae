"""The benchmarks' flags."""

from dataclasses import dataclass
from pathlib import Path

from neon.settings import BaseSettings, option

STAGES = ("generation", "recipe", "editing", "scoring", "training")


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    stages: tuple[str, ...] = option((), f"commands, or any of {', '.join(STAGES)}.", positional=True, metavar="STAGE")
    model: str = option("HuggingFaceTB/SmolLM2-360M-Instruct", "The language model.")
    gguf: tuple[Path, ...] = option((), "The model's weights for llama-server.", repeated=True)
    data: Path = option(Path("data"), "What prepare_data.py wrote.")
    scale: float = option(1.0, "Multiplies the numbers of rows.", within=(0.01, 100))

    def rows(self, usual: int, least: int = 1) -> int:
        return max(least, round(usual * self.scale))
