"""Time each stage beside its peers, in one run, on the same inputs and weights.

    python -m benchmarks                          # all stages that have peers
    python -m benchmarks generation --gguf smollm2-360m-f32.gguf
    python -m benchmarks commands                 # every script, from the command line

Needs `make data`, and nothing else running. Prints Markdown.
"""

import importlib
import os
import platform

from benchmarks.settings import STAGES, WITHOUT_PEERS, Settings
from neon import UserError
from neon.process import say, versions
from neon.running import cli, flags


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    if unknown := set(settings.stages) - {*STAGES, *WITHOUT_PEERS}:
        raise UserError(f"unknown stage {min(unknown)}")
    stages = settings.stages or STAGES
    if not (settings.gguf and settings.openvino) and {"generation", "recipe"} & set(stages):
        say("a peer is left out unless --gguf or --openvino gives it the model's weights; see docs/speed.md")
    print(f"{os.cpu_count()} {platform.machine()} cores; {versions()}")
    for stage in stages:
        importlib.import_module(f"benchmarks.{stage}").run(settings)


if __name__ == "__main__":
    main()
