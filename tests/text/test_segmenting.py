import io
import os
import subprocess
import sys

import jieba
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textcls_spark
from textcls_spark.text.codepoints import decode_utf8
from textcls_spark.text.folding import get_identity_folding
from textcls_spark.text.strings import StringArray

TEXT_FRAGMENTS = [
    "我们", "研究生命的起源", "南京市长江大桥", "杭研大厦",
    "云计算", "八一双鹿", "台中", "韩玉赏鉴", "齉龘",
    "C++", "c#", "AT&T", "T恤", "B超", "3.14%", "1.2.3", "a-b_c", "50%%", "https://例子.cn/a?b=1&c",
    "\r\n", "\r", " ", "\t", "，", "Ｆ１", "😀", "𠀀", "é", "한국", "\u9fd5\u9fd6", "\0", "\ud800",
]  # fmt: skip
TEXT_LISTS = st.lists(
    st.lists(
        st.sampled_from(TEXT_FRAGMENTS)
        | st.text(max_size=3)
        | st.text(st.characters(min_codepoint=0x4E00, max_codepoint=0x9FFF), max_size=6)
        | st.text("的了是在不有大中人上为一ab1.%+#", max_size=8)
    ).map("".join)
)
USER_DICTIONARY = "\ufeff云计算 5\n八一双鹿 3 nz\n台中\n韩玉赏鉴 nz\n"
USER_DICTIONARY += "杭研 0\n南京市 0\n生命的起源\nab1\nEdu Trust 2000\n😀好\n"


@settings(max_examples=300)
@given(TEXT_LISTS)
def test_cut_equals_jieba(texts):
    assert textcls_spark.cut(texts) == [jieba.lcut(text) for text in texts]


def test_cut_equals_jieba_with_a_user_dictionary(tmp_path, monkeypatch):
    monkeypatch.setattr(jieba.finalseg, "Force_Split_Words", set())
    oracle, path = jieba.Tokenizer(), tmp_path / "words.txt"
    oracle.load_userdict(io.BytesIO(USER_DICTIONARY.encode()))
    path.write_text(USER_DICTIONARY, newline="\r\n")

    @settings(max_examples=200)
    @given(TEXT_LISTS)
    def assert_cut_equals_oracle(texts):
        assert textcls_spark.cut(texts, path) == [oracle.lcut(text) for text in texts]

    assert_cut_equals_oracle()
    assert textcls_spark.cut(["八一双鹿"], path) == [["八一双鹿"]]


@pytest.mark.parametrize(
    "corpus_name", ["fudan", "titles", "iflytek", "waimai", "events", "20news"]
)
@pytest.mark.parametrize("use_all_texts", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_cut_equals_jieba_on_real_documents(corpora, corpus_name, use_all_texts):
    texts = [
        text
        for split in ("train", "test")
        for text in pq.read_table(corpora / corpus_name / split)["text"].to_pylist()
    ]
    texts = texts if use_all_texts else texts[:: 1 + sum(map(len, texts)) // 100_000]
    for start in range(0, len(texts), 500):
        batch = texts[start : start + 500]
        assert textcls_spark.cut(batch) == [jieba.lcut(text) for text in batch]


@given(st.lists(st.binary(max_size=12) | st.text(max_size=4).map(lambda text: text.encode()[:-1])))
def test_utf8_decoding_matches_python(byte_strings):
    column = pa.array([b"sliced away", *byte_strings, None], pa.binary())[1:]
    codes, offsets = decode_utf8(StringArray.from_arrow(column), get_identity_folding())
    for row, byte_string in enumerate([*byte_strings, b""]):
        decoded = "".join(map(chr, codes[offsets[row] : offsets[row + 1]]))
        assert decoded.replace("\ufffd", "") == byte_string.decode(errors="replace").replace(
            "\ufffd", ""
        )


def test_invalid_utf8_is_never_read_out_of_bounds(tmp_path):
    """Run the kernels in a subprocess with Numba's bounds checking enabled."""
    program = """
import numpy as np, random
from textcls_spark.text import codepoints, folding, masking, strings
rng = random.Random(0)
fragments = [bytes([byte]) for byte in b"a@.1 &#;?/=(\\x80\\xbf\\xc2\\xe0\\xe4\\xed\\xf0\\xf4\\xff"]
fragments += [text.encode() for text in ("½", "㍿", "密码", "(at)", "&#x", "138 ", "0000", "一")]
tables = folding.build_folding(folding.Normalization(*[True] * 6))
for size in list(range(10)) * 500:
    data = b"".join(rng.choices(fragments, k=size))
    offsets = np.array([0, len(data) // 2, len(data)])
    text = strings.StringArray(np.frombuffer(data, np.uint8), offsets)
    masked = masking.mask_private_data(codepoints.decode_utf8(text, tables), 2)
    assert len(masked.codes) <= 2 * len(data)
"""
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
