"""Prompts in, completions out: from a model in this process, or from a server."""

import argparse
import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from neon import UserError, hub
from neon.cli import DEFAULT_MODEL
from neon.completion import Completion, Request
from neon.rows import Row
from neon.templates import Demonstrations, Values

if TYPE_CHECKING:
    from neon.local import LocalModel
    from neon.server import Server


class Engine:
    """The model that a command's flags name. Nothing is loaded until it is needed."""

    def __init__(self, args: argparse.Namespace) -> None:
        if args.server and (args.quantize or args.dtype):
            raise UserError("--quantize and --dtype do not go with --server; set them where the server is started")
        self.args = args
        self.name: str = args.model or DEFAULT_MODEL
        self.single_row = False
        self.server: Server | None = None
        if args.server and not args.show_prompts:
            from neon import server

            self.server = server.Server(args.server, args.model)

    @functools.cached_property
    def local(self) -> "LocalModel":
        from neon.local import local_model

        model = local_model(self.name, self.args.quantize, self.args.dtype)
        model.brief = self.single_row
        return model

    @property
    def identity(self) -> dict[str, object]:
        if self.server:
            return self.server.identity
        return {**hub.identity(self.name), "quantize": self.args.quantize, "dtype": self.args.dtype}

    @property
    def precision(self) -> str:
        return "the server's" if self.server else self.local.precision

    @property
    def batch_size(self) -> int:
        return 256 if self.server or hub.may_have_gpu() else 64

    def request(
        self, row: Row, values: Values, demos: Demonstrations, max_tokens: int, seeds: tuple[int | None, ...] = (None,)
    ) -> Request:
        """The row's request, without as many of its last demonstrations as would overrun the context."""
        shown, args = demos.for_row(row), self.args
        for dropped in range(len(shown) + 1):
            prompt = demos.template.prompt(values, shown, dropped)
            if args.server or (length := len(self.local.encode(prompt.text))) + max_tokens <= self.local.context:
                prompt = replace(prompt, shared="") if demos.fresh and shown else prompt
                return Request(prompt, max_tokens, seeds, args.temperature, args.top_p, demos.template.labels, dropped)
        raise UserError(
            f"row {row['id']}: its prompt of {length:,} tokens and {max_tokens:,} more for the answer "
            f"pass the limit of {self.local.context:,} of {self.name}"
        )

    def complete(self, requests: list[Request]) -> list[list[Completion]]:
        return (self.server or self.local).complete(requests)
