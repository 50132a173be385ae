"""Time each stage beside its peers, in one run, on the same inputs and weights.

    python -m benchmarks                          # all stages that have peers
    python -m benchmarks generation --gguf smollm2-360m-f32.gguf
    python -m benchmarks commands                 # every script, from the command line

Needs `make data`, and nothing else running. Prints Markdown.
"""

import importlib
import os
import platform
from pathlib import Path

from neon import cli, runs

STAGES = ("generation", "recipe", "editing", "scoring", "training")


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"commands, or any of {', '.join(STAGES)}")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="default: %(default)s")
    parser.add_argument("--gguf", type=Path, action="append", default=[], help="--model's weights for llama-server")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--scale", type=cli.number(float, 0.01), default=1.0, help="multiplies the numbers of rows")
    args = parser.parse_args(argv)
    if unknown := set(args.stages) - {*STAGES, "commands"}:
        parser.error(f"unknown stage {min(unknown)}")
    stages = args.stages or STAGES
    if not args.gguf and {"generation", "recipe"} & set(stages):
        cli.say("llama-server, the fastest peer in phase I, is left out: give it the model's weights with --gguf")
    print(f"{os.cpu_count()} {platform.machine()} cores; {runs.versions()}")
    for stage in stages:
        importlib.import_module(f"benchmarks.{stage}").run(args)


if __name__ == "__main__":
    main()
