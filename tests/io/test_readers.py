"""The file readers, without Spark."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections import Counter
from unittest.mock import patch

import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.samples import CASES
from textcls_spark.errors import TextclsError
from textcls_spark.io import decoding
from textcls_spark.io.decoding import REPLACED
from textcls_spark.io.formats import get_format
from textcls_spark.io.listing import SourceFile
from textcls_spark.io.readers import InputFile, parse_files
from textcls_spark.io.readers.context import ReadOptions
from textcls_spark.io.readers.records import conform_batch, unify_schemas
from textcls_spark.settings.jobs import InputSettings

ROWS = [["007", '他说："好，\r\n很好"; 真的'], ["负面", "誠\\乗|难吃"]]
EXPECTED = [{"label": label, "text": text} for label, text in ROWS]


def parse_content(data, name="data.csv", **options):
    """Return the rows and the counts of one file's content, or of a list of contents."""
    contents = [
        item.encode() if isinstance(item, str) else item
        for item in (data if isinstance(data, list) else [data])
    ]
    settings = InputSettings(**options)
    files = [
        InputFile(name, SourceFile(name, name, len(content), {}), content) for content in contents
    ]
    blocks = list(parse_files(ReadOptions(settings.format or get_format(name), settings), files))
    schema = unify_schemas(block.summary.schema for block in blocks)
    rows = [
        {key.lower(): value for key, value in row.items()}
        for block in blocks
        for row in conform_batch(block.rows, schema).to_pylist()
    ]
    counts = Counter({REPLACED: sum(block.summary.replaced_count for block in blocks)})
    return rows, sum((block.summary.skipped for block in blocks), counts)


def parse_case(name, **options):
    return parse_content((CASES / name).read_bytes(), name, **options)


def build_csv(rows=ROWS, header=("label", "text"), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *rows])
    return file.getvalue()


def build_xlsx(**sheets):
    workbook, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(file)
    return file.getvalue()


def build_zip(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.csv", data)
        archive.writestr("__MACOSX/._data.csv", b"x")
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        build_csv(),
        build_csv(delimiter=";"),
        build_csv(delimiter="\t"),
        build_csv(delimiter="|", quoting=csv.QUOTE_ALL, lineterminator="\r"),
        "\ufeff" + build_csv(quoting=csv.QUOTE_ALL),
        "评论导出，2027年\r\n,\r\n" + build_csv() + "\r\n,\r\n",
        "Text\n" + build_csv(header=(" Label", "TEXT ")),
        "label, text\n"
        + "".join(f'{label}, "{text.replace(chr(34), chr(34) * 2)}"\n' for label, text in ROWS),
        "sep=;\n" + build_csv(delimiter=";").rstrip(),
        build_csv([[*row, "", ""] for row in ROWS], ("label", "text", "", "")),
        build_csv(ROWS[:1]) + "\ufeff" + build_csv(ROWS[1:]),
    ],
)
def test_common_csv_dialects_are_parsed(content):
    assert parse_content(content)[0] == EXPECTED


@given(
    st.lists(st.text(st.sampled_from('好a,;"\n\r\t\\'), min_size=1).map("文{}".format), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([7, 1 << 20]),
)
def test_any_written_table_round_trips(texts, delimiter, chunk_size):
    # If every line has as many tabs as a row, the reader parses the file as unquoted TSV.
    assume(delimiter != "\t" or not any(re.search("[\r\n].*\t", text, re.S) for text in texts))
    with patch.object(decoding, "_CHUNK_SIZE", chunk_size):
        rows, _ = parse_content(
            build_csv([["x", text] for text in texts * 20], delimiter=delimiter)
        )
    assert [row["text"] for row in rows] == texts * 20


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "utf-16", "utf-8-sig"])
def test_supported_encodings_are_decoded(encoding):
    assert parse_content(build_csv().encode(encoding), encoding=encoding)[0] == EXPECTED


@pytest.mark.parametrize(
    ("actual", "declared_encoding"),
    [
        ("gbk", "utf-8"),
        ("utf-8", "gbk"),
        ("utf-8", "gb18030"),
        ("utf-16", "utf-8"),
        ("big5", "gb18030"),
        ("utf-8", "utf-16"),
    ],
)
def test_the_wrong_encoding_names_the_file_and_the_flag(actual, declared_encoding):
    data = build_csv([["1", "今天的天氣不太好，我在家看了一本小說"]] * 5).encode(actual)
    with pytest.raises(TextclsError, match=r"data\.csv.*--encoding"):
        parse_content(data, encoding=declared_encoding)


def test_a_few_invalid_bytes_are_replaced_and_counted():
    rows, counts = parse_content(build_csv(ROWS * 3).encode().replace("难".encode(), b"\xff", 2))
    assert (len(rows), counts[REPLACED]) == (6, 2)


@pytest.mark.parametrize(
    ("extension", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", build_zip),
        ("deflate", zlib.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_unless_truncated(extension, compress):
    data = compress(build_csv().encode())
    assert parse_content(data, f"data.csv.{extension}")[0] == EXPECTED
    with pytest.raises(TextclsError, match="cannot be read"):
        parse_content(data[:-12], f"data.csv.{extension}")


@pytest.mark.parametrize(
    "malformed_line", ["1,too,many", "lonely", '1,"never closed', '1,"half"quoted']
)
def test_a_malformed_record_raises_unless_bad_records_is_set(malformed_line):
    content = f'label,text\n0,"two\nlines"\n{malformed_line}\n2,fine\n'
    with pytest.raises(TextclsError, match=r"data\.csv, line 4.*--bad-records"):
        parse_content(content)
    rows, counts = parse_content(content, bad_records="somewhere")
    assert ([row["label"] for row in rows], counts["malformed"]) == (["0", "2"], 1)


def test_unquoted_tsv_keeps_its_quotes():
    rows, _ = parse_content(
        '"神舟"上天\t1\n"未完\t2\n他说"好"\t3\n', "data.txt", columns="text,label"
    )
    assert [row["text"] for row in rows] == ['"神舟"上天', '"未完', '他说"好"']


def test_a_txt_file_has_one_document_per_line_unless_it_has_a_header():
    assert parse_content("一,二\ntext\n", "data.txt")[0] == [{"text": "一,二"}, {"text": "text"}]
    assert parse_content(build_csv(delimiter="\t"), "data.txt")[0] == EXPECTED


def test_json_lines_and_arrays_keep_their_types():
    rows = [{"label": 7, "text": "好", "tags": ["a"]}, {"label": None, "text": "差", "tags": []}]
    assert parse_content("\n\n".join(map(json.dumps, rows)), "data.json")[0] == rows
    assert parse_content("\ufeff" + json.dumps(rows, indent=2), "data.json")[0] == rows
    with pytest.raises(TextclsError, match="line 2: not JSON"):
        parse_content('{"text": "a"}\n{"text": \n', "data.jsonl")


def test_the_data_sheet_is_detected_or_selected_by_option():
    table = [["标题"], [], ["label", "text"], [1, "好"], [2, "差"]]
    expected = [{"label": 1, "text": "好"}, {"label": 2, "text": "差"}]
    assert parse_content(build_xlsx(notes=[["说明"]], data=table), "data.xlsx")[0] == expected
    two_sheet_workbook = build_xlsx(train=table, test=table[:4])
    with pytest.raises(TextclsError, match="--option sheet=NAME"):
        parse_content(two_sheet_workbook, "data.xlsx")
    assert (
        parse_content(two_sheet_workbook, "data.xlsx", options={"sheet": "test"})[0] == expected[:1]
    )


def test_a_merged_xlsx_label_applies_to_each_row():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        merged_ranges = {
            "B2:C3": "标题",
            "B4:B5": "label",
            "C4:C5": "text",
            "B6:B8": 1,
            "C7:C8": "棒",
        }
        for cells, value in (merged_ranges | {"B9:B99": 2, "F6:F7": ""}).items():
            sheet.merge_range(cells, value)
        for cell, text in {"C6": "好", "C9": "差", "C10": "糟"}.items():
            sheet.write(cell, text)
    rows = [(row["label"], row["text"]) for row in parse_content(file.getvalue(), "data.xlsx")[0]]
    assert rows == [(1, "好"), (1, "棒"), (2, "差"), (2, "糟")]


def test_a_missing_text_column_error_lists_the_available_columns():
    with pytest.raises(TextclsError, match="Its columns are: label, review"):
        parse_content("label;review\n1;好\n")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("unquoted.tsv", {}),
        ("fasttext.txt", {}),
        ("fasttext.txt", {"format": "fasttext"}),
        ("gbk-tsv.xls", {"format": "tsv", "encoding": "gbk"}),
        ("hive-export.txt", {"columns": "id,text,label"}),
        ("hive-export.txt", {"columns": "id,text,label", "options": {"sep": "\\001"}}),
        ("long-separator.txt", {"columns": "id,code,label,text", "options": {"sep": "_!_"}}),
        ("has-fffd.csv", {}),
    ],
)
def test_exports_of_other_tools_are_parsed(name, options):
    rows, counts = parse_case(name, **options)
    assert Counter(row["label"] for row in rows) == {"体育": 12, "财经": 12, "美食": 12}
    assert (rows[0]["text"], counts) == ("主队在足球决赛中赢得冠军", {})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gbk-tsv.xls", {}, "is text, not a workbook. Give --format tsv"),
        ("hive-export.txt", {}, r"3 fields separated by '\\x01'.*--columns"),
        ("long-separator.txt", {"options": {"sep": "_!_"}}, "5 fields.*--columns"),
    ],
)
def test_an_export_that_needs_a_flag_names_it(name, options, message):
    with pytest.raises(TextclsError, match=message):
        parse_case(name, **options)


def test_a_csv_without_quoting_keeps_the_rows_between_two_quotes():
    rows, _ = parse_content('text,label\n好,a\n"坏,b\n中,a\n寸27",b\n差,b\n')
    assert [row["text"] for row in rows] == ["好", '"坏', "中", '寸27"', "差"]
    rows, _ = parse_content('text,label\n好,a\n"坏,也\n差",b\n')
    assert [row["text"] for row in rows] == ["好", "坏,也\n差"]


def test_numbered_lines_between_two_quotes_are_rows():
    assert [row["id"] for row in parse_content('id,text\n1,"好\n2,中\n3,差"\n')[0]] == [
        "1",
        "2",
        "3",
    ]


@pytest.mark.parametrize(("cell", "option"), [('"他说\\"好\\""', "escape="), ("'好,吃'", "quote=")])
def test_other_quoting_names_the_option_that_reads_it(cell, option):
    with pytest.raises(TextclsError, match=f"--option .{option}"):
        parse_content(f"text,label\n{cell},a\n")


@pytest.mark.parametrize("separator", ["\t", " "])
def test_row_numbers_from_r_have_no_header_cell(separator):
    rows, _ = parse_content('"text" "label"\n"1" "好" "a"\n"2" "差" "b"\n'.replace(" ", separator))
    assert [(row["text"], row["label"]) for row in rows] == [("好", "a"), ("差", "b")]


def test_a_second_header_in_another_order_is_rejected():
    with pytest.raises(TextclsError, match="another order"):
        parse_content("label,text\na,好\ntext,label\n差,b\n")


def test_fasttext_lines_can_have_several_labels_anywhere():
    rows, _ = parse_content("__label__a __label__b 好 吃\n差 __label__c\n无\n", "data.txt")
    assert [(row["label"], row["text"]) for row in rows] == [
        (["a", "b"], "好 吃"),
        (["c"], "差"),
        (None, "无"),
    ]


def test_pandas_column_oriented_json_is_converted_to_rows():
    rows, _ = parse_case("pandas-columns.json")
    assert [row["id"] for row in rows] == list(range(6))
    assert rows[0]["text"] == "主队在足球决赛中赢得冠军"


@pytest.mark.parametrize("separator", ["\n", None])
def test_long_ids_mixed_with_floats_stay_exact(separator):
    lines = ['{"id": 1234567890123456781}\n{"id": 1234567890123456782}', '{"id": 7.0}']
    rows, _ = parse_content(separator.join(lines) if separator else lines, "data.jsonl")
    assert [row["id"] for row in rows] == ["1234567890123456781", "1234567890123456782", "7.0"]


@pytest.mark.parametrize("line", ['{"id": 1, "ID": 2}', '{"id": 1, "id": 2}'])
def test_a_repeated_json_key_is_rejected(line):
    with pytest.raises(TextclsError, match=r"data\.jsonl.*'id'"):
        parse_content(line, "data.jsonl")


@given(st.lists(st.text(max_size=30), min_size=1), st.sampled_from([None, 1]), st.integers(8, 40))
def test_a_json_array_is_streamed_across_chunks(texts, indent, chunk_size):
    rows = [{"text": text, "n": 1234.5} for text in texts]
    with patch.object(decoding, "_CHUNK_SIZE", chunk_size):
        assert parse_content(json.dumps(rows, indent=indent), "data.json")[0] == rows
        with pytest.raises(TextclsError, match="line"):
            parse_content(json.dumps(rows, indent=indent)[:-1], "data.json")


def build_ods(rows):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "manifest")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest {namespaces}/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def build_ods_cell(text, attributes=""):
    start_tag = f'<table:table-cell office:value-type="string" {attributes}>'
    return f"{start_tag}<text:p>{text}</text:p></table:table-cell>"


def test_a_merged_ods_label_applies_to_each_row():
    data = build_ods(
        [
            build_ods_cell("label") + build_ods_cell("text"),
            build_ods_cell("a", 'table:number-rows-spanned="2"') + build_ods_cell("好"),
            "<table:covered-table-cell/>" + build_ods_cell("棒"),
            "<table:table-cell/>" + build_ods_cell("差"),
        ]
    )
    assert [row["label"] for row in parse_content(data, "data.ods")[0]] == ["a", "a", None]


def build_distant_cell_xlsx(is_empty=False):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["text", "好"])
        sheet.write("BZ1048576", None if is_empty else "x", workbook.add_format({"bold": True}))
    return file.getvalue()


def test_an_empty_formatted_cell_does_not_extend_the_sheet():
    assert parse_content(build_distant_cell_xlsx(is_empty=True), "data.xlsx")[0] == [{"text": "好"}]


def compress_repeats(prefix, pattern, megabytes):
    """Return concatenated gzip members: `prefix`, then `megabytes` MB of repeated `pattern`."""
    return gzip.compress(prefix) + gzip.compress(pattern * (10**6 // len(pattern))) * megabytes


OVERSIZED_INPUTS = {
    "stray.xlsx": (build_distant_cell_xlsx, "reaches to BZ1048576, past the limit of 25,000,000"),
    "wide.ods": (
        lambda: build_ods([build_ods_cell("x", 'table:number-columns-repeated="16000"')] * 2000),
        "limit of 25,000,000 cells",
    ),
    "line.csv.gz": (lambda: compress_repeats(b"text\n", b"a", 100), "line longer than the limit"),
    "bomb.csv.gz": (lambda: compress_repeats(b"text\n", b"a\n", 5000), "expands past the limit"),
    "quote.csv.gz": (lambda: compress_repeats(b'text\n"', b"a\n", 100), "line 2: a quote is not"),
    "commas.csv.gz": (lambda: compress_repeats(b"text", b",", 60), "limit of 10,000 columns"),
    "row.csv.gz": (lambda: compress_repeats(b"text\n", b",", 60), "line 2.*10,000 columns"),
    "value.json.gz": (lambda: compress_repeats(b'[{"text": "', b"a", 200), "limit of 64,000,000"),
    "values.jsonl.gz": (lambda: compress_repeats(b'{"a": [', b"{},", 60), "2,000,000 values"),
    "deep.jsonl": (lambda: b'{"text": ' + b"[" * 101 + b"]" * 101 + b"}", "limit of 100 levels"),
    "deep.json": (lambda: b"[" * 100_000, "limit of 100 levels"),
    "keys.jsonl": (lambda: json.dumps(dict.fromkeys(range(20_000))).encode(), "10,000 columns"),
}


@pytest.mark.parametrize("name", OVERSIZED_INPUTS)
def test_input_over_a_limit_is_rejected(name):
    build_content, message = OVERSIZED_INPUTS[name]
    with pytest.raises(TextclsError, match=f"{name}.*{message}"):
        parse_content(build_content(), name)
