import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from botharness.providers.feishu.content import parts_of, post_of
from botharness.providers.parts import split
from botharness.providers.payloads import encode

PIECES = ["a", " ", "\n", "\r\n", "字", "。", "e\u0301", "🇩🇪", "👩‍👩‍👧", "<", "](", "@_", '"', "\\", "\x00"]
texts = st.lists(st.sampled_from(PIECES), max_size=200).map("".join)


def size(text):
    return len(text.encode())


@settings(derandomize=True, deadline=None, database=None)
@given(texts, st.integers(20, 80))
def test_parts_fit_join_and_keep_characters_whole(text, limit):
    parts = split(text, limit, size)
    assert max(map(size, parts)) <= limit
    assert [each for part in parts for each in regex.findall(r"\X", part)] == regex.findall(r"\X", text)
    assert all(parts) or text == ""


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(texts.filter(bool))
def test_feishu_part_fits_its_request_however_it_is_escaped(unit):
    assert max(size(encode(post_of(part))) for part in parts_of(unit * (30_000 // len(unit)))) < 24_100


def test_line_break_is_preferred_to_a_space_and_a_space_to_a_word():
    assert split("one two three\nfo ur five", 20, size) == ["one two three\n", "fo ur five"]
    assert split("one two three fourteen", 20, size) == ["one two three ", "fourteen"]


def test_last_part_is_not_blank():
    assert split("abcde\n", 5, size) == ["abcd", "e\n"]


def test_character_over_the_limit_is_cut_rather_than_lost():
    assert split("e" + "\u0301" * 4, 5, size) == ["e\u0301\u0301", "\u0301\u0301"]
