import html
import re
import unicodedata
from collections import Counter

import jieba
import pandas as pd
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import textcls_spark
from tests import samples
from textcls_spark.settings.features import FORMAT_1_TEXT
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.codepoints import decode_utf8
from textcls_spark.text.folding import Normalization, build_folding
from textcls_spark.text.strings import StringArray
from textcls_spark.text.tokens import CHARS, WORD


def count_terms(texts, kind=WORD, **options):
    analyzer = Analyzer(**options)
    counts, terms = analyzer.count_all_terms(StringArray.from_texts(texts), analyzer.build_index())
    term_strings, result = terms.to_display_strings(), []
    for start, end in zip(counts.offsets, counts.offsets[1:], strict=False):
        term_counts = zip(counts.terms[start:end], counts.occurrences[start:end], strict=True)
        result.append(
            {term_strings[term]: count for term, count in term_counts if terms.kinds[term] == kind}
        )
    return result


def test_word_counts_match_jieba():
    texts, _ = samples.generate_documents(5000)
    assert count_terms(texts)[::50] == [
        Counter(jieba.lcut(text)) - Counter("，" * 99) for text in texts[::50]
    ]


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("ＨＥＬＬＯ，Hello　world!", ["hello", "world"]),
        ("Café Привет naïve", ["café", "привет", "naïve"]),
        ("买T恤 买ｔ恤", ["买", "t恤"]),
        ("北\u200b京\ufeff ... 😀", ["北京", "😀"]),
        ("", []),
    ],
)
def test_words_are_folded_and_split_at_spaces_and_punctuation(text, expected_terms):
    assert list(count_terms([text])[0]) == expected_terms


@pytest.mark.parametrize(
    ("private_text", "placeholder"),
    [
        ("li.lei+x@mail.example.com", "<email>"),
        ("13812345678@qq.com", "<email>"),
        ("13812345678", "<number>"),
        ("138 1234 5678", "<number>"),
        ("１３８－１２３４－５６７８", "<number>"),
        ("(010) 6275-1234", "<number>"),
        ("11010519491231002X", "<number>"),
        ("6222 0212 3456 7890", "<number>"),
        ("130/0000/1111", "<number>"),
        ("130_0000_2222", "<number>"),
        ("130·0000·3333", "<number>"),
        ("130，0000*3333", "<number>"),
        ("一三八零零零零一二三四", "<number>"),
        ("coach @ example.com", "<email>"),
        ("fans@example。com", "<email>"),
        ("fans [at] example . com.cn", "<email>"),
        ("fans#example点com", "<email>"),
    ],
)
def test_contact_details_are_replaced_by_placeholders(private_text, placeholder):
    text = f"联系{private_text}谢谢"
    assert list(count_terms([text])[0]) == ["联系", placeholder, "谢谢"]
    assert not any(
        map(re.compile("[0-9a-z]").match, "".join(count_terms([text], CHARS, char_ngrams=True)[0]))
    )
    assert placeholder not in count_terms([text], mask_private=False)[0]


def test_short_numbers_and_mentions_are_not_masked():
    assert list(count_terms(["2027 @bob a@b 3.5%"])[0]) == ["2027", "bob", "a", "b", "3.5%"]


def test_character_unigrams_and_bigrams_are_counted():
    expected = {"好": 2, "吃": 1, "好好": 1, "好吃": 1, "吃!": 1}
    assert count_terms(["好好吃！ ok"], CHARS, char_ngrams=True) == [expected]


def test_stop_words_are_folded_and_excluded_from_document_length():
    analyzer = Analyzer(stop_words=("THE", "的"))
    counts, terms = analyzer.count_all_terms(
        StringArray.from_texts(["The 我的书"]), analyzer.build_index()
    )
    assert (terms.to_display_strings(), counts.lengths.tolist()) == (["我", "书"], [2])


@pytest.mark.parametrize(
    ("variant_text", "plain_text"),
    [
        ("臺灣的電腦軟件", "台湾的电脑软件"),
        ("⽜⾁⾯很好吃", "牛肉面很好吃"),
        ("ﬁne 𝐀𝐁 5㎏ ㈱ \u202a羅\uf90f", "fine ab 5kg (株) 罗罗"),
        ("主 队\u3000在  足\t球 ， 决 赛 2027 年 。", "主队在足球，决赛2027年。"),
        ("&#x4E3B;&#38431;&nbsp;&amp;#x5728;&lt;b&gt;caf&eacute;", "主队在<b>café"),
    ],
)
@pytest.mark.parametrize("kind", [WORD, CHARS])
def test_variant_spellings_normalize_to_the_same_terms(variant_text, plain_text, kind):
    assert count_terms([variant_text], kind, char_ngrams=True) == count_terms(
        [plain_text], kind, char_ngrams=True
    )
    assert count_terms([variant_text], fold_traditional=False, **FORMAT_1_TEXT) != count_terms(
        [plain_text]
    )


def decode_text(text, **rules):
    no_normalization = Normalization(*[False] * 6)
    codes, _ = decode_utf8(
        StringArray.from_texts([text]), build_folding(no_normalization._replace(**rules))
    )
    return "".join(map(chr, codes))


@given(st.characters(max_codepoint=0x2FA1F, exclude_categories=["C", "Mn"]))
@example("⽜")
@example("㍿")
def test_character_folding_matches_nfkc(character):
    expected = unicodedata.normalize("NFKC", character)
    assume(len(expected) <= 4)
    assert decode_text(character, fold_width=True, fold_compatibility=True) == expected


@given(st.lists(st.sampled_from(["&#20307;", "&#X80b2;", "&hellip;", "&zz;", "R&D ", "&;", "好"])))
def test_entity_decoding_matches_html_unescape(parts):
    text = "".join(parts)
    assert decode_text(text, unescape_html=True) == html.unescape(text)


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("密码 Qx7Lm2Zp9w，谢谢", ["密码", "<secret>", "谢谢"]),
        ("密码是：hunter!two", ["密码", "是", "<secret>"]),
        ("微信 wxid_k3v9example", ["微信", "<secret>"]),
        ("PASSWORD = 'correcthorse' ok", ["password", "<secret>", "ok"]),
        ("https://example.com/q?t=abcdef 好", ["https", "example", "com", "q", "<secret>", "好"]),
        ("ftp://bob:hunter@host/x", ["ftp", "<secret>", "host", "x"]),
        ("Bearer eyJhbGciOi.abc", ["bearer", "<secret>"]),
        ("see a1b2c3d4e5", ["see", "<secret>"]),
        ("the key point, monkey: banana", ["the", "key", "point", "monkey", "banana"]),
        ("iphone15pro 怎么样? x=1", ["iphone15pro", "怎么样", "x", "1"]),
        ("meet @ home. Then go", ["meet", "home", "then", "go"]),
    ],
)
def test_credentials_are_masked_and_prose_is_not(text, expected_terms):
    assert list(count_terms([text])[0]) == expected_terms


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("3129 1943 524 293 ， 3116", ["3129", "1943", "524", "293", "3116"]),
        ("12345678 87654321", ["12345678", "87654321"]),
        ("5 138 1234 5678 13900001111 7", ["5", "<number>", "7"]),
        ("62751234", ["<number>"]),
    ],
)
def test_numeric_text_keeps_numbers_as_terms(text, expected_terms):
    assert list(count_terms([text])[0]) == expected_terms


def test_dictionary_acronyms_do_not_split_english_words():
    (terms,) = count_terms(
        ["email with AI芯片 15GB"], user_dictionary=("AI 100 n", "IT 100 n", "5G")
    )
    assert list(terms) == ["email", "with", "ai", "芯片", "15gb"]


def test_only_identifiers_of_a_single_document_are_dropped():
    texts, labels = ["足球 hunter22 iphone15 rare", "股票 iphone15"], ["a", "b"]
    terms = samples.train_in_memory(texts, labels).vectorizer.vocabulary.terms.to_display_strings()
    assert terms == ["iphone15", "rare", "股票", "足球"]
    unmasked_model = samples.train_in_memory(texts, labels, {"text.mask_private": False})
    assert "hunter22" in unmasked_model.vectorizer.vocabulary.terms.to_display_strings()


def test_missing_texts_have_no_tokens_and_no_prediction(model):
    texts = pd.Series(["足球", None], dtype="string")
    assert model.predict(texts) == ["体育", None]
    assert textcls_spark.cut([*texts, None]) == [["足球"], [], []]


def test_the_user_dictionary_is_folded_like_the_text():
    assert list(count_terms(["新款IPHONE手机壳"], user_dictionary=("iPhone手机壳",))[0]) == [
        "新款",
        "iphone手机壳",
    ]
