import pytest

from tests.samples import CASES
from textcls_spark.errors import TextclsError
from textcls_spark.io.word_lists import parse_dictionary, parse_stop_words


@pytest.mark.parametrize(
    "line",
    [
        "主队在 100 n",
        "主队在\t100",
        "主队在,100",
        "主队在 NN 60 v 40",
        '"主队在",n,100',
        "主队在/nz 100",
    ],
)
def test_dictionary_formats_are_parsed(line):
    assert parse_dictionary(line, "words.txt") == ("主队在 100",)


def test_a_tag_may_come_before_the_count():
    content = (CASES / "dict-tag-first.txt").read_text()
    assert parse_dictionary(content, "words.txt") == ("主队在 100", "最后一轮 100")


@pytest.mark.parametrize("line", ["主队在，最后一轮", "100 主队在", '{"word": "主队在"}'])
def test_an_invalid_dictionary_entry_is_rejected_with_its_line_number(line):
    with pytest.raises(TextclsError, match=r"words\.txt, line 2"):
        parse_dictionary(f"\n{line}", "words.txt")


def test_stop_words_may_share_a_line():
    assert parse_stop_words("的\n了，是、在\n,\n") == ("的", "了", "是", "在", ",")
