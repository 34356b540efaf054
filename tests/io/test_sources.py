import json

import pytest
from chispa import assert_df_equality

from tests import samples
from textcls_spark.errors import TextclsError
from textcls_spark.io.labelled_reader import LabelledReader
from textcls_spark.io.local import LocalEngine
from textcls_spark.io.sources import list_input, read_source
from textcls_spark.operations.classes import summarize_classes
from textcls_spark.settings.jobs import InputSettings


@pytest.fixture
def source_engine(request, engine_name):
    return request.getfixturevalue("engine") if engine_name == "spark" else LocalEngine()


def read_input(engine, path, **options):
    settings = InputSettings(**options)
    return read_source(engine, str(path), list_input(engine, str(path), settings), settings)


def collect_rows(table):
    return [row for batch in table.to_blocks().collect() for row in batch.to_pylist()]


def summarize_files(engine, *paths, **options):
    labelled = LabelledReader().combine_sources(
        [read_input(engine, path, **options) for path in paths]
    )
    return labelled.build_rows("full"), summarize_classes(labelled, InputSettings(**options))


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("format", ["parquet", "orc", "json"])
def test_special_characters_in_paths_are_supported_and_system_files_ignored(
    engine, tmp_path, format
):
    frame = engine.spark.createDataFrame([("好", 1), ("差", 2)], "text string, `a.b` long")
    frame.write.format(format).save(str(tmp_path / "plain"))
    directory = (tmp_path / "plain").rename(tmp_path / "语料 [2027] (新)")
    for name in ("Thumbs.db", ".DS_Store", "desktop.ini"):
        write_text(directory / name, "clutter")
    assert sorted(map(tuple, read_input(engine, directory).rows.frame.collect())) == [
        ("好", 1),
        ("差", 2),
    ]


def test_directory_names_become_labels(engine, tmp_path):
    for name in ("007/a.txt", "007/_b.txt", "其他/深/c", "007/Thumbs.db", ".git/config"):
        write_text(tmp_path / name, name)
    rows = [
        (name, name.rpartition("/")[0], name) for name in ("007/_b.txt", "007/a.txt", "其他/深/c")
    ]
    assert_df_equality(
        read_input(engine, tmp_path).rows.frame,
        engine.spark.createDataFrame(rows, ["path", "label", "text"]),
    )


def test_files_are_matched_by_column_name(source_engine, tmp_path):
    write_text(tmp_path / "a.csv", "label,text\n007,好\n")
    write_text(tmp_path / "b.csv", "Text;note;LABEL\n差;x;8\n")
    write_text(tmp_path / "README.md", "about")
    with pytest.raises(TextclsError, match=r"README\.md"):
        read_input(source_engine, tmp_path)
    rows = collect_rows(read_input(source_engine, tmp_path / "*.csv").rows)
    assert [tuple(row.values()) for row in rows] == [("007", "好", None), ("8", "差", "x")]


@pytest.mark.parametrize("where", ["dt = '2'", "dt between 2 and 3 and (text = '好' or dt = 1)"])
def test_where_never_opens_other_partitions(engine, tmp_path, where):
    write_text(tmp_path / "dt=1/part.jsonl", "broken")
    write_text(tmp_path / "dt=2/part.jsonl", '{"text": "好"}')
    assert [
        row.asDict() for row in read_input(engine, tmp_path, where=where).rows.frame.collect()
    ] == [{"text": "好", "dt": "2"}]


def test_spark_reader_options_are_forwarded(engine, tmp_path):
    path = write_text(tmp_path / "a.csv", "label,text\n#note\n1,'好,吃'\n")
    assert (
        read_input(engine, path, options={"comment": "#", "quote": "'"})
        .rows.frame.collect()[0]
        .text
        == "好,吃"
    )


def test_malformed_records_are_saved_with_their_line_numbers(source_engine, tmp_path):
    path = write_text(tmp_path / "a.csv", "label,text\n1,好\n\n1,2,3\n")
    source = read_input(source_engine, path, bad_records=str(tmp_path / "bad"))
    (bad_record,) = [
        json.loads(line)
        for part in (tmp_path / "bad").glob("part*")
        for line in part.read_text().splitlines()
    ]
    assert (bad_record["line"], bad_record["record"], source.skipped) == (
        4,
        "1,2,3",
        {"blank row": 1, "malformed": 1},
    )


def test_later_labels_replace_earlier_ones(source_engine, tmp_path):
    original = samples.write_parquet(
        tmp_path / "a.parquet", id=[1, 2, 3], text=["一", "二", "三"], label=[5, 5, 6]
    )
    corrections = write_text(tmp_path / "b.csv", "id,label,text\n1, 6 ,\n2,,二\n9,07,九\n")
    frame, summary = summarize_files(source_engine, original, corrections, id_col="id")
    labels_by_text = {
        row["text"]: row["labels"]
        for row in collect_rows(frame)
        if row["labels"] and not row["skipped"]
    }
    assert labels_by_text == {"一": ["6"], "二": ["5"], "三": ["6"], "九": ["07"]}
    assert (summary.labels.values, summary.label_statistics.skipped) == (
        [5, 6, 7],
        {"applied as a correction": 1, "no label": 1},
    )


def test_text_columns_are_joined_and_labels_split(source_engine, tmp_path):
    path = samples.write_parquet(
        tmp_path / "a.parquet", title=["题", None], body=["文", "字"], label=["a| b|a", "b|"]
    )
    frame, _ = summarize_files(source_engine, path, text_col="Title,body", label_separator="|")
    assert [(row["text"], row["labels"]) for row in collect_rows(frame)] == [
        ("题\n文", ["a", "b"]),
        ("字", ["b"]),
    ]


@pytest.mark.parametrize(
    ("name", "options", "row_count", "class_count"),
    [
        ("fudan-gbk", {"encoding": "gb18030"}, 251, 20),
        ("fudan-gbk", {"encoding": "gbk"}, 251, 20),
        ("waimai.csv", {"text_col": "review"}, 11_987, 2),
        ("titles-no-header.txt", {"columns": "text,label"}, 10_000, 10),
        ("iflytek-lines.json", {"text_col": "sentence"}, 1749, 98),
        ("lihkg-traditional.tsv", {"text_col": "text_a"}, 1000, 20),
    ],
)
def test_real_corpora_have_the_expected_row_and_class_counts(
    source_engine, corpora, name, options, row_count, class_count
):
    statistics = summarize_files(source_engine, corpora / "raw" / name, **options)[1].statistics
    assert (statistics.document_count, statistics.class_count) == (row_count, class_count)
