import json
import os
import subprocess
import sys

import pytest

from tests.samples import write_text
from textcls_spark.errors import TextclsError
from textcls_spark.files import LocalFileSystem
from textcls_spark.io.listing import list_source
from textcls_spark.io.locations import check_disjoint
from textcls_spark.settings.jobs import InputSettings


def list_files(path, *names, **options):
    for name in names:
        write_text(path / name, "text\n好\n")
    return list_source(LocalFileSystem(), str(path), InputSettings(**options))


def test_the_package_imports_no_pyspark():
    program = (
        "import importlib, pkgutil, sys, textcls_spark.io as package\n"
        "for module in pkgutil.walk_packages(package.__path__, 'textcls_spark.io.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(sorted({'pyspark', 'py4j', 'textcls_spark.io.readers.grid'} & set(sys.modules)))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert stdout == "['textcls_spark.io.readers.grid']\n"


def test_partition_values_come_from_every_level_below_the_root(tmp_path):
    list_files(
        tmp_path, "dt=%E5%B9%B4/x/_k=007/a.csv", "b.csv", "dt=__HIVE_DEFAULT_PARTITION__/c.csv"
    )
    assert [member.values for member in list_files(tmp_path).members] == [
        {},
        {"dt": "年", "_k": "007"},
        {"dt": None},
    ]
    assert [member.values for member in list_files(tmp_path / "dt=*/*.csv").members] == [
        {"dt": None}
    ]


@pytest.mark.parametrize(
    ("marker", "path", "message"),
    [
        ("_delta_log/0.json", "t/dt=1", "Delta table .*/t, .*--input"),
        ("_delta_log/0.json", "t/*/*.parquet", "Delta table"),
        ("_delta_log/0.json", ".", "Delta table"),
        ("metadata/v1.metadata.json", "t/data/dt=1", "Iceberg table"),
        (".hoodie/hoodie.properties", "t", "Hudi table .*table:NAME"),
        (".hoodie/hoodie.properties", "t/dt=1/a.parquet", "Hudi table"),
        ("delta_0000001_0000001_0000/bucket_00000", "t", "transactional Hive table"),
    ],
)
def test_plain_files_of_a_table_with_a_log_are_rejected(tmp_path, marker, path, message):
    for name in (marker, "dt=1/a.parquet", "data/dt=1/a.parquet"):
        write_text(tmp_path / "t" / name, "x")
    with pytest.raises(TextclsError, match=message):
        list_files(tmp_path / path)


def test_a_delta_root_is_read_through_its_log_regardless_of_the_format(tmp_path):
    assert (
        list_files(tmp_path, "_delta_log/0.json", "a.parquet", format="parquet").format == "delta"
    )


def test_the_log_of_a_streaming_sink_determines_the_listing(tmp_path):
    for name, part_indices in ("8", [0]), ("9.compact", [1, 2]), ("10", [3]):
        entries = [
            json.dumps({"path": f"file:///moved/part-{index}.json", "action": "add"})
            for index in part_indices
        ]
        write_text(tmp_path / "_spark_metadata" / name, "\n".join(["v1", *entries]))
    listing = list_files(tmp_path, *(f"part-{index}.json" for index in range(5)))
    assert [member.path for member in listing.members] == [
        "part-1.json",
        "part-2.json",
        "part-3.json",
    ]


def test_names_in_gbk_are_decoded_or_rejected(tmp_path):
    names = [os.fsdecode(f"{name}/a.txt".encode("gbk")) for name in ("体育", "医药")]
    with pytest.raises(TextclsError, match="--encoding gb18030"):
        list_files(tmp_path, *names)
    listing = list_files(tmp_path, encoding="gbk")
    assert {member.name for member in listing.members} == {"体育/a.txt", "医药/a.txt"}


@pytest.mark.parametrize(("target", "message"), [("dt=1", "read twice"), (".", "is a loop")])
def test_a_symlink_that_duplicates_rows_is_rejected(tmp_path, target, message):
    (tmp_path / "latest").symlink_to(tmp_path / target)
    with pytest.raises(TextclsError, match=message):
        list_files(tmp_path, "dt=1/a.csv")


@pytest.mark.parametrize(
    ("source", "output", "overlaps"),
    [
        ("data", "data", True),
        ("data", "data/inside", True),
        ("data", ".", True),
        ("links", "data/a.csv", True),
        ("data/*.csv", "data/p-2027.csv", True),
        ("*/*.csv", "out", True),
        ("data/*.csv", "data/p.jsonl", False),
        ("data/a.csv", "data/b.csv", False),
    ],
)
def test_an_output_must_not_overlap_an_input(tmp_path, source, output, overlaps):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/b.csv").symlink_to(write_text(tmp_path / "data/a.csv", "text\n好\n"))
    inputs = list_files(tmp_path / ("data/*.csv" if source[0] == "*" else source)).get_locations()
    inputs = (
        [inputs[0]._replace(root=str(tmp_path), pattern=("*", "*.csv"))]
        if source[0] == "*"
        else inputs
    )
    arguments = (
        os.path.realpath(tmp_path / output),
        inputs,
        "" if "." in output[1:] else "part-0.csv",
    )
    if overlaps:
        with pytest.raises(TextclsError, match="overlaps"):
            check_disjoint(*arguments)
    else:
        assert check_disjoint(*arguments) is None


def test_a_broken_link_is_rejected(tmp_path):
    (tmp_path / "b.csv").symlink_to(tmp_path / "gone.csv")
    with pytest.raises(TextclsError, match=r"b\.csv is broken"):
        list_files(tmp_path, "a.csv")


def test_a_pattern_can_exclude_a_table(tmp_path):
    for name in ("t/_delta_log/0.json", "t/a.parquet", "u/a.csv"):
        write_text(tmp_path / name, "x")
    assert [member.path for member in list_files(tmp_path / "*/*.csv").members] == ["u/a.csv"]


def test_a_pattern_can_start_at_the_file_system_root(tmp_path):
    path = write_text(tmp_path / "a.csv", "x")
    listing = list_source(LocalFileSystem(), f"/[{str(path)[1]}]{str(path)[2:]}", InputSettings())
    assert list(map(listing.get_path, listing.members)) == [str(path)]
