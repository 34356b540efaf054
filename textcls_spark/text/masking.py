"""Replacement of contact details and credentials by placeholders, so that no term contains them.

Revision 1 masks plain e-mail addresses and long numbers. Revision 2 adds obfuscated spellings of
both and credentials, and does not join the digit groups of a text that consists of numbers.
"""

import string
from functools import cache
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.text.alphabet import BMP_SIZE, EMAIL, NUMBER, SECRET
from textcls_spark.text.codepoints import CodePoints

MIN_NUMBER_DIGITS = 7  # a local telephone number
_MOBILE_DIGIT_COUNT = 11
_MAX_GAP_LENGTH = 3  # as in "010 - 1234"
_MIN_SECRET_LENGTH = 4
_MIN_BARE_VALUE_LENGTH = 10  # of a keyword's value with no digit in it and no : or = before it
_MAX_SCAN_LENGTH = 256  # characters; keeps the running time linear on any text

_SECRET_KEYWORDS = (
    "密码,密碼,口令,验证码,驗證碼,提取码,密钥,秘钥,密鑰,令牌,账号,帐号,賬號,帳號,账户,帐户,微信,薇信,威信,v信,"
    "微信id,加v,扣扣,qq,wx,vx,wxid,wechat,weixin,password,passwd,pwd,password is,token,secret,key,"
    "apikey,bearer"
)
_TOP_LEVEL_DOMAINS = "com,cn,net,org,edu,gov,hk,tw,io"
_CHINESE_NUMERALS = "零〇一幺二三四五六七八九壹贰叁肆伍陆柒捌玖"


class _MaskingTables(NamedTuple):
    keywords: Array  # [words, length] each word reversed, padded with 0
    top_level_domains: Array  # same layout as `keywords`
    is_numeral: Array  # [BMP_SIZE + 1]
    may_start_match: Array  # [BMP_SIZE + 1]
    may_end_keyword: Array  # [BMP_SIZE + 1]


def mask_private_data(text: CodePoints, revision: int) -> CodePoints:
    """Mask `text` in place; a placeholder is never longer than the span that it replaces."""
    size = _mask_rows(text.codes, text.offsets, revision > 1, _build_tables())
    return CodePoints(text.codes[:size], text.offsets)


@cache
def _build_tables() -> _MaskingTables:
    def encode_reversed(words: str) -> Array:
        padded_words = [word[::-1].ljust(16, "\0") for word in words.split(",")]
        return np.array([list(map(ord, word)) for word in padded_words], np.int32)

    def build_indicator(characters: str) -> Array:
        """Return a table that is true of `characters`, in both cases and both widths."""
        codes = np.array(list(map(ord, characters + characters.upper())))
        indicator = np.zeros(BMP_SIZE + 1, np.bool_)
        indicator[codes] = indicator[codes[codes < 0x7F] + 0xFEE0] = True
        return indicator

    return _MaskingTables(
        encode_reversed(_SECRET_KEYWORDS),
        encode_reversed(_TOP_LEVEL_DOMAINS),
        build_indicator(_CHINESE_NUMERALS),
        build_indicator(f"{_CHINESE_NUMERALS}{string.digits}{string.ascii_lowercase}?@#(["),
        build_indicator("".join(word[-1] for word in _SECRET_KEYWORDS.split(","))),
    )


@compile_kernel
def _mask_rows(codes: Array, offsets: Array, is_extended: bool, tables: _MaskingTables) -> int:
    """Mask each row and return the total output size.

    codes[row_start:size] is the current row's output, and codes[position:end] its unread input.
    """
    size = position = offsets[0]  # A literal 0 would compile each inlined function twice.
    for row in range(len(offsets) - 1):
        row_start, end = size, offsets[row + 1]
        is_numeric = is_extended and _consists_of_numbers(codes, position, end)
        while position < end:
            code, next_position = codes[position] + 0, position + 1
            if not tables.may_start_match[min(code, BMP_SIZE)]:
                codes[size], size, position = code, size + 1, next_position
                continue
            halfwidth_code = _to_halfwidth(code)
            if halfwidth_code > 0x7F:
                if is_extended and tables.is_numeral[min(code, BMP_SIZE)]:
                    stop = _find_numerals_end(codes, position, end, tables)
                    if stop > position:
                        code, next_position = NUMBER, stop
            elif _is_alphanumeric(halfwidth_code):
                is_word_start = size == row_start or not _is_alphanumeric(
                    _to_halfwidth(codes[size - 1])
                )
                if _is_digit(halfwidth_code) and (is_word_start or not is_numeric):
                    stop = _find_number_end(codes, position, end, is_extended, is_numeric)
                    if stop > position:
                        code, next_position = NUMBER, stop
                if is_extended and is_word_start:
                    stop = _find_secret_end(codes, row_start, size, position, end, tables)
                    if stop > next_position:
                        code, next_position = SECRET, stop
            elif halfwidth_code == 0x3F:  # ?
                stop = (
                    _find_query_end(codes, row_start, size, position, end)
                    if is_extended
                    else position
                )
                if stop > position:
                    code, next_position = SECRET, stop
            # @ # ( [
            elif halfwidth_code == 0x40 or (is_extended and halfwidth_code in (0x23, 0x28, 0x5B)):
                start, stop = _find_email(
                    codes, row_start, size, position, end, is_extended, tables
                )
                if stop > position:
                    size, code, next_position = start, EMAIL, stop
                elif is_extended and halfwidth_code == 0x40:
                    start = _find_user_info_start(codes, row_start, size)
                    if start < size:
                        size, code = start, SECRET
            codes[size] = code
            size += 1
            position = next_position
        offsets[row + 1] = size
    return size


@compile_inline
def _find_email(
    codes: Array,
    row_start: int,
    size: int,
    position: int,
    end: int,
    is_extended: bool,
    tables: _MaskingTables,
) -> tuple[int, int]:
    """Return the address's start in the output and end in the input (`position` if no match)."""
    symbol = _to_halfwidth(codes[position])
    domain_start, local_part_end, stop = position + 1, size, position
    if symbol == 0x40 and _find_local_part_start(codes, row_start, size) < size:
        stop = _find_domain_end(codes, domain_start, end)
    if symbol in (0x28, 0x5B):  # (at) or [at]
        is_spelled_at = (
            position + 3 < end
            and codes[position + 1] | 0x20 == 0x61
            and codes[position + 2] | 0x20 == 0x74
        )
        domain_start = (
            position + 4
            if is_spelled_at and _to_halfwidth(codes[position + 3]) in (0x29, 0x5D)
            else end
        )
    if is_extended:
        local_part_end -= size > row_start and codes[size - 1] == 0x20
        stop = max(stop, _find_obfuscated_domain_end(codes, domain_start, end, tables))
    start = _find_local_part_start(codes, row_start, local_part_end)
    return start, stop if start < local_part_end and stop > domain_start else position


@compile_inline
def _find_local_part_start(codes: Array, row_start: int, position: int) -> int:
    """Return the start of the part before an @. It may contain a placeholder, as in QQ mail."""
    while position > row_start:
        code = _to_halfwidth(codes[position - 1])
        # % + . _
        if not (_is_domain_character(code) or code in (0x25, 0x2B, 0x2E, 0x5F, NUMBER, SECRET)):
            break
        position -= 1
    return position


@compile_inline
def _find_domain_end(codes: Array, start: int, end: int) -> int:
    """Return the end of a dotted name that ends in a letter, or `start`."""
    stop, is_dotted = start, False
    for position in range(start, end):
        code = _to_halfwidth(codes[position])
        if code == 0x2E and position > start:
            is_dotted = True
        elif not _is_domain_character(code):
            break
        elif is_dotted and _is_letter(code):
            stop = position + 1
    return stop


@compile_inline
def _find_obfuscated_domain_end(codes: Array, start: int, end: int, tables: _MaskingTables) -> int:
    """Return the end of an obfuscated domain, or `start`.

    Spaces, 。 and 点 also occur in prose, so a common top-level domain must follow them.
    """
    stop, is_after_dot, is_dotted, label_count = start, True, False, 0
    position, limit = start, min(end, start + _MAX_SCAN_LENGTH)
    while position < limit:
        code, label_end = _to_halfwidth(codes[position]), position
        while label_end < limit and _is_domain_character(_to_halfwidth(codes[label_end])):
            label_end += 1
        if label_end > position and is_after_dot:
            is_after_dot, label_count = False, label_count + 1
            if is_dotted and _ends_with_word(codes, position, label_end, tables.top_level_domains):
                stop = label_end
        elif code in (0x2E, 0x3002, 0x70B9) and label_count and not is_after_dot:
            is_after_dot = is_dotted = True
        elif code != 0x20:
            break
        position = max(label_end, position + 1)
    return stop


@compile_inline
def _find_number_end(
    codes: Array, start: int, end: int, is_extended: bool, is_numeric: bool
) -> int:
    """Return the end of a sequence of digit groups, or `start` if it has too few digits.

    If `is_numeric`, a space separates two numbers unless they have a mobile number's layout.
    """
    digit_count, stop = 0, start
    for position in range(start, end):
        code = _to_halfwidth(codes[position])
        if _is_digit(code):
            digit_count, stop = digit_count + 1, position + 1
        elif position - stop == _MAX_GAP_LENGTH or not _is_gap(code, is_extended, is_numeric):
            break
    if digit_count == 17 and stop < end and _to_halfwidth(codes[stop]) | 0x20 == 0x78:
        return stop + 1  # An identity number may end in X.
    if (
        digit_count < _MOBILE_DIGIT_COUNT
        and is_extended
        and _is_grouped_mobile_number(codes, start, end)
    ):
        return start + _MOBILE_DIGIT_COUNT + 2
    return (
        stop if digit_count >= (_MOBILE_DIGIT_COUNT if is_numeric else MIN_NUMBER_DIGITS) else start
    )


@compile_inline
def _is_grouped_mobile_number(codes: Array, start: int, end: int) -> bool:
    """Match 1[3-9]d dddd dddd, with any symbol or space between the groups."""
    stop = start + _MOBILE_DIGIT_COUNT + 2
    if stop > end or codes[start] != 0x31 or codes[start + 1] < 0x33:
        return False
    for position in range(start, stop):
        code = codes[position] + 0
        is_symbol = code < 0x3400 and not _is_alphanumeric(code)
        if not (is_symbol if position - start in (3, 8) else _is_digit(code)):
            return False
    return stop == end or not _is_digit(codes[stop] + 0)


@compile_inline
def _consists_of_numbers(codes: Array, start: int, end: int) -> bool:
    """Return whether there are at least two numbers, and ten digits per letter or Han character."""
    digit_count = number_count = letter_count = 0
    for position in range(start, end):
        code = _to_halfwidth(codes[position])
        if _is_digit(code):
            digit_count += 1
            number_count += position == start or not _is_digit(_to_halfwidth(codes[position - 1]))
        elif _is_letter(code) or 0x3400 <= code < 0xA000:
            letter_count += 1
            if 10 * letter_count > end - start:
                return False
    return number_count > 1 and digit_count >= 10 * letter_count


@compile_inline
def _find_numerals_end(codes: Array, start: int, end: int, tables: _MaskingTables) -> int:
    """Return the end of a long number in Chinese numerals, or `start`."""
    stop = start
    while stop < end and tables.is_numeral[min(codes[stop], BMP_SIZE)]:
        stop += 1
    return stop if stop - start >= _MOBILE_DIGIT_COUNT else start


@compile_inline
def _find_secret_end(
    codes: Array, row_start: int, size: int, start: int, end: int, tables: _MaskingTables
) -> int:
    """Return the end of a keyword's value or of a random token at `start`, or `start`."""
    stop, digit_count, transition_count = start, 0, 0
    while stop < end and _is_alphanumeric(_to_halfwidth(codes[stop])):
        is_digit = _is_digit(_to_halfwidth(codes[stop]))
        transition_count += stop > start and is_digit != _is_digit(_to_halfwidth(codes[stop - 1]))
        digit_count, stop = digit_count + is_digit, stop + 1
    keyword_end, is_assigned = size, False
    while keyword_end > max(row_start, size - 6) and _is_separator(
        _to_halfwidth(codes[keyword_end - 1])
    ):
        keyword_end -= 1
        # : = _ 是 为
        is_assigned |= _to_halfwidth(codes[keyword_end]) in (0x3A, 0x3D, 0x5F, 0x662F, 0x4E3A)
    is_candidate = keyword_end > row_start and (
        is_assigned
        or digit_count > 0
        or stop - start >= _MIN_BARE_VALUE_LENGTH
        or codes[keyword_end - 1] > 0x7F
    )
    is_candidate = is_candidate and tables.may_end_keyword[min(codes[keyword_end - 1], BMP_SIZE)]
    if is_candidate and _ends_with_word(codes, row_start, keyword_end, tables.keywords):
        value_end = _find_printable_end(codes, start, end)
        if value_end - start >= _MIN_SECRET_LENGTH:
            return value_end
    is_random = (stop - start >= 8 and transition_count >= 4) or (
        stop - start >= 20 and transition_count > 0
    )
    return stop if is_random else start


@compile_inline
def _find_query_end(codes: Array, row_start: int, size: int, start: int, end: int) -> int:
    """Return the end of a URL's query whose ? is at `start`, or `start`."""
    has_slash = has_equals = False
    for index in range(size - 1, max(row_start, size - _MAX_SCAN_LENGTH) - 1, -1):
        if not (_is_printable(codes[index] + 0) or codes[index] in (NUMBER, SECRET, EMAIL)):
            break
        has_slash |= codes[index] == 0x2F
    for index in range(
        start, _find_printable_end(codes, start, min(end, start + _MAX_SCAN_LENGTH))
    ):
        has_equals |= codes[index] == 0x3D
    return _find_printable_end(codes, start, end) if has_slash and has_equals else start


@compile_inline
def _find_user_info_start(codes: Array, row_start: int, size: int) -> int:
    """Return where user:password starts in a URL whose @ follows codes[:size], or `size`."""
    for position in range(size - 1, max(row_start + 1, size - _MAX_SCAN_LENGTH), -1):
        if codes[position] == 0x2F:  # /
            return (
                position + 1
                if codes[position - 1] == 0x2F and codes[position - 2] == 0x3A
                else size
            )
        if not (_is_printable(codes[position] + 0) or codes[position] in (NUMBER, SECRET)):
            break
    return size


@compile_inline
def _find_printable_end(codes: Array, position: int, end: int) -> int:
    while position < end and _is_printable(_to_halfwidth(codes[position])):
        position += 1
    return position


@compile_inline
def _ends_with_word(codes: Array, start: int, end: int, words: Array) -> bool:
    """Return whether codes[start:end] ends in one of `words`. Short ASCII words must be whole."""
    for word_index in range(len(words)):
        length = 0
        while words[word_index, length] and end - length > start:
            code = _to_halfwidth(codes[end - length - 1])
            if (code | 0x20 if _is_letter(code) else code) != words[word_index, length]:
                break
            length += 1
        if not words[word_index, length]:
            is_whole_word = end - length == start or not _is_letter(
                _to_halfwidth(codes[end - length - 1])
            )
            if is_whole_word or length > 3 or words[word_index, 0] > 0x7F:
                return True
    return False


@compile_inline
def _to_halfwidth(code: int) -> int:
    """Map a full-width `code` to ASCII, so that it is masked even if `fold_width` is off."""
    return code - 0xFEE0 if 0xFF01 <= code <= 0xFF5E else code + 0


@compile_inline
def _is_digit(code: int) -> bool:
    return 0x30 <= code <= 0x39


@compile_inline
def _is_letter(code: int) -> bool:
    return 0x61 <= code | 0x20 <= 0x7A


@compile_inline
def _is_alphanumeric(code: int) -> bool:
    return _is_letter(code) or _is_digit(code)


@compile_inline
def _is_printable(code: int) -> bool:
    return 0x20 < code < 0x7F


@compile_inline
def _is_domain_character(code: int) -> bool:
    return _is_alphanumeric(code) or code == 0x2D


@compile_inline
def _is_separator(code: int) -> bool:
    """Return whether `code` may separate a keyword from its value.

    The separators are ASCII symbols, spaces, “, 是, 为 and 号.
    """
    is_symbol = code < 0x7F and not _is_alphanumeric(code) and code not in (0x2C, 0x2E)
    return is_symbol or code in (0x201C, 0x662F, 0x4E3A, 0x53F7)


@compile_inline
def _is_gap(code: int, is_extended: bool, is_numeric: bool) -> bool:
    """Return whether `code` may separate the digit groups of one number."""
    if code in (0x20, 0xA0, 0x3000):
        return not is_numeric
    if code in (0x28, 0x29, 0x2D, 0x2E) or 0x2010 <= code <= 0x2015:  # ( ) - . and dashes
        return True
    return is_extended and code in (0x2F, 0x5C, 0x5F, 0x7C, 0xB7, 0x2022, 0x2027, 0x2212, 0x30FB)
