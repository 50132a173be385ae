"""The words of a sentence, and how sentences differ in them."""

import difflib
import functools
import re
from collections.abc import Callable, Collection

lazy import snowballstemmer
lazy from nltk.stem.porter import PorterStemmer

from neon.data.rows import Row, conflict_of, tidy

type Stem = Callable[[str], str]
SIGN = r"(?<![\w%°).-])[-−+](?=\d)"  # not the hyphen in "COVID-19" or "1914-1918"
OPERATOR = r"(?:(?<=\d)|(?<=\d ))[+*/×÷^<>=≤≥≠]+(?= ?[-−]?\d)|(?<=\d )[-−](?= \d)"  # between numbers
UNIT = r"(?<=\d)%|[$€£¥](?=\d)"
WORD = re.compile(rf"(?:{SIGN})?(?:\d+(?:[.,:]\d+)+|\w+(?:['’]\w+)*)|{OPERATOR}|{UNIT}")
SENTENCE_BREAK = re.compile(r"(?<=\w{3}[.!?])\s+")  # not after "Dr." or an initial
BEFORE_THE_PRONOUN_ONE = frozenset(("no", "the", "this", "that", "which"))
FUNCTION_WORDS = frozenset(
    """a an the this that these those i me my mine you your yours he him his she her hers it its we us our ours they
    them their theirs myself yourself himself herself itself ourselves themselves who whom whose which what when where
    why how there here am is are was were be been being do does did doing done have has had having can could will would
    shall should may might must not no nor never cannot can't cant don't dont doesn't doesnt didn't didnt isn't isnt
    aren't arent wasn't wasnt weren't won't wont wouldn't couldn't shouldn't hasn't haven't it's that's there's i'm
    you're he's she's we're they're and or but so if then than because as while of to in into on onto at by for from
    with about up down out off over under through some any all each every both either neither such very too also just
    only one someone something anyone anything nobody nothing other another same more most much many enough even
    still always usually often really actually able like without""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    return [word.lower().replace("’", "'").replace("−", "-") for word in WORD.findall(text)]


@functools.cache
def stemmer() -> Stem:
    """nltk's Porter stemmer, by which the metrics are defined."""
    return functools.cache(PorterStemmer().stem)


@functools.cache
def quick_stemmer() -> Stem:
    """Snowball's, for one statement's sake: importing nltk takes a second."""
    return functools.cache(snowballstemmer.stemmer("english").stemWord)


def has_the_number_one(said: list[str]) -> bool:
    """As in "one wheel", and unlike "no one" or "one cannot"."""
    return "one" in said and any(
        word == "one" and before not in BEFORE_THE_PRONOUN_ONE and after not in FUNCTION_WORDS
        for before, word, after in zip(["", *said], said, said[1:], strict=False)
    )


def content(text: str, stem: Stem | None = None) -> set[str]:
    """The stems of a text's content words."""
    said = words(text)
    found = set(said) - FUNCTION_WORDS
    if has_the_number_one(said):
        found.add("one")
    return set(map(stem or stemmer(), found))


def joins_sentences(explanation: str, statement: str, stem: Stem | None = None) -> bool:
    """Whether one sentence sets the statement's sentences against each other, which takes no new word."""
    parts, own = SENTENCE_BREAK.split(statement), content(explanation, stem)
    is_one = not SENTENCE_BREAK.search(explanation)
    is_denial = " ".join(words(statement)) in " ".join(words(explanation))
    return is_one and not is_denial and sum(bool(own & content(part, stem)) for part in parts) > 1


def new_words(explanation: str, statement: str, stem: Stem | None = None) -> set[str]:
    """The content words that an explanation adds, other than those that only say "this is wrong"."""
    return content(explanation, stem) - content(statement, stem) - verdict_stems(stem)


@functools.cache
def verdict_stems(stem: Stem | None) -> set[str]:
    return content(
        "possibly true untrue false wrong right correct incorrect statement sentence claim sense nonsense", stem
    )


def gives_back(text: str, statement: str) -> bool:
    """Whether it is the statement, alone or before a remark such as "This is correct.\""""
    own = words(statement)
    return any(words(text[: end.start()]) == own for end in re.finditer(r"[.!?](?!\d)|\(|\Z", text))


def changed(statement: str, variant: str) -> list[int]:
    """The positions, among the statement's words, of those that a variant replaces or drops."""
    edits = difflib.SequenceMatcher(None, words(statement), words(variant), autojunk=False).get_opcodes()
    return [i for edit, start, end, _, _ in edits if edit in ("replace", "delete") for i in range(start, end)]


def difference(statement: str, variant: str) -> tuple[str, str]:
    """Both as typed, less the words that they begin and end with alike. Each keeps at least one word."""
    old, new = words(statement), words(variant)
    spare = min(len(old), len(new)) - 1
    if spare < 0 or old == new:
        return statement, variant
    start = next((i for i in range(spare) if old[i] != new[i]), spare)
    end = next((i for i in range(spare - start) if old[-1 - i] != new[-1 - i]), spare - start)

    def middle(text: str) -> str:
        found = list(WORD.finditer(text))
        return text[found[start].start() : found[-1 - end].end()]

    return middle(statement), middle(variant)


def conflict_places(row: Row) -> list[int]:
    """The positions of the row's conflict among its statement's words. Of a repeated word, those that were changed."""
    statement, conflict = tidy(row["statement"]), conflict_of(row)
    places = [place for place, word in enumerate(WORD.findall(statement)) if word in conflict]
    if len(places) < 2:
        return places
    edited = {*changed(statement, variant) for variant in row.get("instantiations") or ()}
    return [place for place in places if place in edited] or places


def in_pieces(text: str, places: Collection[int]) -> list[str]:
    """The text cut at the words in these positions, which are every second piece."""
    pieces, end = [], 0
    for place, word in enumerate(WORD.finditer(text) if places else ()):
        if place in places:
            pieces += [text[end : word.start()], word[0]]
            end = word.end()
    return [*pieces, text[end:]]


def lower_first(text: str) -> str:
    """For a sentence that goes on from other words. "I" and acronyms keep their capitals."""
    return text if re.match(r"I\b|[A-Z]{2}", text) else text[:1].lower() + text[1:]
