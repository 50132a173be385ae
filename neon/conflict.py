"""Where a statement goes wrong: the words that its instantiations change."""

from collections import defaultdict
from collections.abc import Sequence

from neon.words import FUNCTION_WORDS, WORD, changed, words

SHARE = 0.45  # of a statement's words, at most
FAINT = 0.1  # of the top vote: below it, a word only went along in one long rewrite
FUNCTION_WORD = 0.3  # its weight: "a" often changes only because the next word does


def conflict(statement: str, instantiations: Sequence[str]) -> list[str]:
    """The words as typed, in order. Each instantiation shares one vote among the words that it changes."""
    typed, plain = WORD.findall(statement), words(statement)
    votes: dict[int, float] = defaultdict(float)
    for instantiation in instantiations:
        positions = changed(statement, instantiation)
        for i in positions:
            votes[i] += (FUNCTION_WORD if plain[i] in FUNCTION_WORDS else 1) / len(positions)
    floor = FAINT * max(votes.values(), default=0)
    ranked = sorted((i for i in votes if votes[i] >= floor), key=lambda i: (-votes[i], i))
    return [typed[i] for i in sorted(ranked[: max(1, round(SHARE * len(typed)))])]
