"""Where a statement goes wrong: the words that its instantiations change."""

from collections.abc import Sequence

from neon.words import FUNCTION_WORDS, WORD, changed, words

SHARE = 0.45  # of a statement's words, at most; a third are marked on average


def conflict(statement: str, instantiations: Sequence[str]) -> list[str]:
    typed, votes = WORD.findall(statement), [0.0] * len(words(statement))
    for instantiation in instantiations:
        positions = changed(statement, instantiation)
        for i in positions:
            votes[i] += (0.3 if words(typed[i])[0] in FUNCTION_WORDS else 1) / len(positions)
    ranked = sorted((i for i, vote in enumerate(votes) if vote), key=lambda i: -votes[i])
    return [typed[i] for i in sorted(ranked[: max(1, round(SHARE * len(typed)))])]
