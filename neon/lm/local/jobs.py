"""A row's work for the token tree: where its trunk ends, and what grows from its prompt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from neon.lm.completion import common_start
from neon.lm.local.tree import Tree

SMALL_TREE = 256  # nodes; up to this size, the padding of smaller trees costs less than a forest of their own
type Tokens = Sequence[int]
type Node = tuple[Tree, int]


@dataclass(frozen=True)
class Job:
    stem: tuple[int, ...]  # the prompt's first tokens, which are its trunk
    rest: Tokens
    growth: int  # the most tokens that can be added to the prompt, over all its branches
    task: Any  # a Request, or the options to score

    @property
    def prompt(self) -> list[int]:
        return [*self.stem, *self.rest]


def in_common(*sequences: Tokens) -> tuple[int, ...]:
    return common_start(*map(tuple, sequences))


def on_trunk(shared: Tokens, prompt: Tokens, growth: int, task: Any) -> Job:
    """The last token is never in the trunk, since its logits are wanted."""
    stem = in_common(shared, prompt[:-1])
    return Job(stem, prompt[len(stem) :], growth, task)


class Option(NamedTuple):
    """A way to go on from a prompt. Only the tokens that are scored go through the output layer."""

    given: Tokens
    scored: Tokens


def steps(each: Tree, start: int, option: Option) -> list[tuple[Node, int]]:
    """Add an option to a tree. Gives each of its scored tokens with the node that predicts it."""
    nodes = [start, *each.path([*option.given, *option.scored[:-1]], start)][len(option.given) :]
    return [((each, node), token) for node, token in zip(nodes, option.scored, strict=True)]


def nodes_for(options: list[Option]) -> int:
    return sum(map(len, {(*option.given, *option.scored[:-1]) for option in options}))


def continuing(shared: Tokens, prompt: Tokens, continuations: Sequence[Tokens]) -> Job:
    options = [Option((), each) for each in continuations]
    return on_trunk(shared, prompt, nodes_for(options), options)


def answering(shared: Tokens, prompts: Sequence[Tokens], answers: Sequence[Tokens]) -> Job:
    """The trunk is the one that each prompt would have alone, so that its bits do not depend on the others."""
    stem, common = in_common(shared, *(prompt[:-1] for prompt in prompts)), in_common(*(each[:-1] for each in prompts))
    options = [Option(prompt[len(common) :], answer) for prompt in prompts for answer in answers]
    return Job(stem, common[len(stem) :], nodes_for(options), options)


def trees_to_plant(sizes: list[int], room: int) -> int:
    """How many of these trees, largest first, go into the next forest. All are padded to its largest."""
    largest = sizes[0]
    alike = sum(largest <= max(SMALL_TREE, 2 * size) for size in sizes)
    forests = math.ceil(alike / max(1, room // largest))
    return math.ceil(alike / forests)
