"""The preparation of texts and queries for the search index.

FTS5 splits words at spaces, which Chinese and Japanese do not use. Runs of those scripts are indexed as overlapping
pairs of characters, so that a word of any length is found with no dictionary.
"""

import re

from ..markdown import normalized

SNIPPET_CHARS = 240

_UNSPACED = re.compile(
    "([\u3005\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]+)"
)
_ACCENTS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_WORD = re.compile(r"[^\W_]+")


def indexed(text: str) -> str:
    # The last character stands alone too, so that every character begins some token.
    return _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", _plain(text))


class SearchQuery:
    """A user's query as FTS5 expressions. Every term is quoted, so nothing that a user types is an operator."""

    def __init__(self, text: str) -> None:
        whole, pieces, self._needles = [], [], []
        for term in _UNSPACED.sub(r" \1 ", _plain(text)).replace("\0", " ").split():
            if _UNSPACED.match(term):
                whole.append(f'"{" ".join(_pairs(term))}"' if len(term) > 1 else f'"{term}"*')
                pieces += [f'"{pair}"' for pair in _pairs(term)] or whole[-1:]
                self._needles += [term, *_pairs(term)]
            elif words := _WORD.findall(term):
                whole.append('"' + term.replace('"', " ") + '"')
                pieces.append(whole[-1])
                # The index stems words, so the line that matched may end them differently.
                self._needles += [form for word in words for form in (word, word[: max(3, len(word) - 4)])]
        self.every = " AND ".join(dict.fromkeys(whole))
        self.some = " OR ".join(dict.fromkeys(pieces))

    def snippet(self, text: str) -> tuple[int, str]:
        """Return the number of the line that has most of the query, and the part of it around the match."""
        lines = _plain(text).split("\n")
        needles = sorted(set(self._needles), key=lambda needle: (-len(needle), needle))
        best = max(range(len(lines)), key=lambda n: sum(len(needle) for needle in needles if needle in lines[n]))
        column = next((lines[best].find(needle) for needle in needles if needle in lines[best]), 0)
        line = normalized("NFC", text.split("\n")[best])
        start = max(0, min(column - SNIPPET_CHARS // 4, len(line) - SNIPPET_CHARS))
        return best + 1, line[start : start + SNIPPET_CHARS].strip()


def _plain(text: str) -> str:
    """Return `text` without differences of case, accent and width."""
    return text.lower() if text.isascii() else normalized("NFC", _ACCENTS.sub("", normalized("NFKD", text).casefold()))


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]
