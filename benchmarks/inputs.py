"""Edge-case variants of the articles, and a writer for each input format."""

import json
import random
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq
from xlsxwriter import Workbook

from benchmarks import corpora

_MAX_DOCUMENT_LENGTH = 6_000_000  # characters, just under the limit of 20 MB


def _replace_texts(articles: pa.Table, texts) -> pa.Table:
    return pa.table({"label": articles["label"], "text": texts})


def _build_short_texts(articles: pa.Table, _: Path) -> pa.Table:
    """Return twenty substrings of eight characters from each article."""
    substrings = [
        pc.utf8_slice_codeunits(articles["text"], offset, offset + 8)
        for offset in range(300, 460, 8)
    ]
    return pa.concat_tables(_replace_texts(articles, substring) for substring in substrings)


def _build_long_documents(articles: pa.Table, _: Path) -> pa.Table:
    rows = []
    for label in sorted(articles["label"].unique().to_pylist()):
        text = "".join(articles.filter(pc.field("label") == label)["text"].to_pylist())
        rows += [
            (label, text[offset : offset + _MAX_DOCUMENT_LENGTH])
            for offset in range(0, len(text), _MAX_DOCUMENT_LENGTH)
        ]
    random.Random(0).shuffle(rows)
    return pa.table(list(zip(*rows, strict=True)), names=["label", "text"])


def _remove_punctuation(articles: pa.Table, _: Path) -> pa.Table:
    return _replace_texts(articles, pc.replace_substring_regex(articles["text"], r"\P{Han}+", ""))


def _build_english_texts(articles: pa.Table, corpora_directory: Path) -> pa.Table:
    """Join each article's first 200 characters with seven posts of one newsgroup per class."""
    posts, rng = {}, random.Random(0)
    for text, group in zip(*corpora.read_split(corpora_directory / "20news/train"), strict=True):
        posts.setdefault(group, []).append(text)
    labels = articles["label"].to_pylist()
    posts_by_label = dict(zip(sorted(set(labels)), posts.values(), strict=False))
    prefixes = pc.utf8_slice_codeunits(articles["text"], 0, 200).to_pylist()
    texts = [
        "\n".join([prefix, *rng.choices(posts_by_label[label], k=7)])
        for prefix, label in zip(prefixes, labels, strict=True)
    ]
    return _replace_texts(articles, texts)


def _skew_labels(articles: pa.Table, _: Path) -> pa.Table:
    """Assign 90% of the rows to one class."""
    labels = [
        label if index % 10 == 0 else "most"
        for index, label in enumerate(articles["label"].to_pylist())
    ]
    return pa.table({"label": labels, "text": articles["text"]})


VARIANTS: dict[str, Callable[[pa.Table, Path], pa.Table]] = {
    "very short texts": _build_short_texts,
    "huge documents": _build_long_documents,
    "no punctuation": _remove_punctuation,
    "mostly English": _build_english_texts,
    "skewed classes": _skew_labels,
}


def write_parts(
    table: pa.Table, path: Path, write_file=pq.write_table, extension="parquet"
) -> None:
    path.mkdir()
    rows_per_part = -(-len(table) // 16)
    for start in range(0, len(table), rows_per_part):
        write_file(table.slice(start, rows_per_part), path / f"part-{start}.{extension}")


def _write_csv(table: pa.Table, path: Path, compression=None, delimiter=",") -> None:
    with pa.output_stream(path, compression=compression) as file:
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(delimiter=delimiter))


def _write_gb18030_csv(table: pa.Table, path: Path) -> None:
    _write_csv(table, path)
    path.write_bytes(path.read_bytes().decode().encode("gb18030"))


def _build_line_writer(format_row: Callable[[dict], str]) -> Callable[[pa.Table, Path], None]:
    def write_file(table: pa.Table, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            for batch in table.to_batches(1000):
                file.writelines(format_row(row) + "\n" for row in batch.to_pylist())

    return write_file


def _write_workbook(table: pa.Table, path: Path) -> None:
    with Workbook(path, {"constant_memory": True, "use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(
            [{name: name for name in table.column_names}, *table.to_pylist()]
        ):
            for column_index, cell in enumerate(row.values()):
                sheet.write_string(row_index, column_index, cell[:32_000])


def _write_class_directories(table: pa.Table, path: Path) -> None:
    for index, row in enumerate(table.to_pylist()):
        (path / row["label"]).mkdir(parents=True, exist_ok=True)
        (path / row["label"] / f"{index}.txt").write_text(row["text"], "utf-8")


# All formats except the last two write a single file.
FORMATS: dict[str, Callable[[pa.Table, Path], None]] = {
    "one.parquet": lambda table, path: pq.write_table(table, path, row_group_size=len(table)),
    "one.csv": _write_csv,
    "gb18030.csv": _write_gb18030_csv,
    "one.tsv.zst": lambda table, path: _write_csv(table, path, "zstd", "\t"),
    "one.jsonl": _build_line_writer(lambda row: json.dumps(row, ensure_ascii=False)),
    "lines.txt": _build_line_writer(lambda row: row["text"].replace("\n", " ").replace("\r", " ")),
    "one.xlsx": _write_workbook,
    "orc": lambda table, path: write_parts(table, path, pyarrow.orc.write_table, "orc"),
    "folders": _write_class_directories,
}
