"""Delta, Iceberg, Hive and S3 with their real jars. test_versions.py runs these on Spark 3.5."""

import os
import urllib.request

import pytest

from tests import samples
from tests.integration import processes
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.hadoop import get_file_system
from textcls_spark.spark.session import open_spark_session

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("lake"), processes.find_free_port()
    s3_options = {
        "endpoint": f"http://127.0.0.1:{port}",
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": "testing",
        "secret.key": "testing",
        "change.detection.mode": "none",
    }
    properties = {
        "spark.driver.extraClassPath": f"{processes.ENVIRONMENTS}/lake-jars/*",
        "spark.driver.extraJavaOptions": f"-XX:TieredStopAtLevel=1 -Dderby.system.home={directory}",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(directory / "ice"),
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        **{f"spark.hadoop.fs.s3a.{key}": value for key, value in s3_options.items()},
    }
    server_command = [
        processes.ENVIRONMENTS / "tools/bin/moto_server",
        "-H",
        "127.0.0.1",
        "-p",
        port,
    ]
    with (
        processes.start_process(server_command, directory / "s3.log"),
        open_spark_session("lake", RunSettings(spark=properties)) as session,
    ):
        processes.wait_for_log("Running on", directory / "s3.log")
        proxyless_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        proxyless_opener.open(
            urllib.request.Request(f"{s3_options['endpoint']}/lake", method="PUT")
        ).close()
        yield session


@pytest.mark.parametrize(
    ("source", "output", "format"),
    [
        ("{directory}/in", "{directory}/out", "delta"),
        ("table:ice.db.news", "table:ice.db.topics", "iceberg"),
        ("table:news", "table:topics", "hive"),
    ],
)
def test_a_rerun_replaces_one_date_partition_of_a_table(
    textcls, spark, model_path, tmp_path, source, output, format
):
    source, output = source.format(directory=tmp_path), output.format(directory=tmp_path)
    rows = spark.createDataFrame([("足球", "2027-01-01"), ("股票", "2027-01-02")], ["text", "dt"])
    writer = rows.write.format(format).partitionBy("dt")
    if format == "hive":
        spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
        spark.sql(
            "CREATE TABLE topics (status string, confidence double, prediction string, text string)"
            " PARTITIONED BY (dt string) STORED AS ORC"
        )
    (writer.save if format == "delta" else writer.saveAsTable)(source.removeprefix("table:"))
    flags = ["predict", "--input", source, "--model", model_path, "--output", output]
    textcls(*flags, "--run-date", "2027-01-01", *["--output-format", format] * (format != "hive"))
    for _ in range(2):
        textcls(*flags, "--run-date", "2027-01-02")
    assert (
        "--allow-empty"
        in textcls(*flags, "--run-date", "2027-01-02", "--where", "false", status=1).err
    )
    table = spark.table(f"delta.`{output}`" if format == "delta" else output.removeprefix("table:"))
    assert sorted((row.dt, row.prediction) for row in table.collect()) == [
        ("2027-01-01", "体育"),
        ("2027-01-02", "财经"),
    ]


def test_iceberg_vectorization_is_disabled_by_default(spark, capsys):
    spark.createDataFrame([("足球",)], ["text"]).write.format("iceberg").saveAsTable("ice.db.one")

    def is_vectorised(options):
        spark.read.options(**options).table("ice.db.one").where("text != ''").explain()
        return "ColumnarToRow" in capsys.readouterr().out

    assert not is_vectorised({})
    assert is_vectorised({"vectorization-enabled": "true"})


def test_input_config_model_and_output_on_s3(textcls, spark):
    file_system, input_uri = get_file_system(spark, "s3a://lake"), "s3a://lake/语料 [新]/train.csv"
    file_system.write_atomically(
        input_uri, (samples.ROOT / "examples/train.csv").read_text().encode("gbk")
    )
    file_system.write_atomically("s3a://lake/words.txt", "主队在\n".encode())
    file_system.write_atomically(
        "s3a://lake/run.yaml",
        b"input: {encoding: gbk}\ntext: {user_dictionary: 's3a://lake/words.txt'}",
    )
    flags = ["--config", "s3a://lake/run.yaml", "--input", input_uri, "--model", "s3a://lake/model"]
    textcls("train", *flags)
    for _ in range(2):
        textcls("predict", *flags, "--output", "s3a://lake/out", "--run-date", "2027-01-02")
        textcls("predict", *flags, "--output", "s3a://lake/out.csv", "--overwrite")
    predictions = spark.read.parquet("s3a://lake/out")
    assert predictions.count() == predictions.where("prediction = label").count() == 68
    assert file_system.exists("s3a://lake/out/dt=2027-01-02/_SUCCESS")
    assert file_system.read_bytes("s3a://lake/out.csv").count(b"\n") == 69
    assert "主队在 (word)" in textcls("explain", "--model", "s3a://lake/model", "主队在").out


def test_a_rerun_leaves_no_stale_partition_in_a_hive_table(predict, spark, tmp_path):
    spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    spark.sql(
        "CREATE TABLE by_class (text string, confidence double, status string)"
        " PARTITIONED BY (dt string, prediction string) STORED AS ORC"
    )
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球", "股票", ""])
    for day, where in ("01", "true"), ("02", "true"), ("02", "text = '股票'"):
        predict(source, "table:by_class", f"--run-date=2027-01-{day}", "--where", where)
    rows = sorted((row.dt[-1], row.text) for row in spark.table("by_class").collect())
    assert rows == [("1", ""), ("1", "股票"), ("1", "足球"), ("2", "股票")]


def test_delta_partition_paths_and_unpartitioned_tables_fail_before_prediction(
    predict, spark, tmp_path
):
    rows = spark.createDataFrame([("足球", "2027-01-01")], ["text", "dt"])
    rows.write.format("delta").partitionBy("dt").save(str(tmp_path / "in"))
    stderr = predict(
        tmp_path / "in/dt={date}", tmp_path / "out", "--run-date=2027-01-01", status=1
    ).err
    assert "plain files of the Delta table" in stderr
    spark.sql("CREATE TABLE ice.db.flat (status string, dt string) USING iceberg")
    stderr = predict(tmp_path / "in", "table:ice.db.flat", "--run-date=2027-01-01", status=1).err
    assert ("not partitioned by dt" in stderr, "predicting" in stderr) == (True, False)


def test_a_table_partitioned_by_days_of_a_timestamp(predict, spark):
    columns = "text string, prediction string, confidence double, status string, dt timestamp"
    for name in ("timed", "timed_topics"):
        spark.sql(f"CREATE TABLE ice.db.{name} ({columns}) USING iceberg PARTITIONED BY (days(dt))")
    for timestamp in ("2027-01-01 08:00", "2027-01-02 08:00"):
        spark.sql(
            f"INSERT INTO ice.db.timed VALUES ('足球', NULL, NULL, NULL, TIMESTAMP '{timestamp}')"
        )
    for _ in range(2):
        predict(
            "table:ice.db.timed",
            "table:ice.db.timed_topics",
            "--keep-cols=text",
            "--run-date=2027-01-02",
        )
    assert [row.dt.day for row in spark.table("ice.db.timed_topics").collect()] == [2]
