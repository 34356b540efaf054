import pytest

from tests import samples
from tests.integration import processes
from tests.integration.processes import ROOT, run, start_process, wait_for_log


@pytest.mark.extended
def test_cluster_deploy_mode_with_the_model_on_hdfs(image_python, tmp_path):
    (conf_directory := tmp_path / "conf").mkdir()
    jars = processes.get_spark_home("spark41") / "jars"
    java_command = [
        "java",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f"{jars}/*:{processes.ENVIRONMENTS}/yarn-jars/*",
    ]
    variables = processes.build_spark_variables("spark41", image_python) | {
        "HADOOP_CONF_DIR": conf_directory
    }
    properties = {
        "spark.yarn.jars": f"local:{jars}/*",
        "spark.yarn.maxAppAttempts": 1,
        "spark.executor.instances": 1,
        "spark.pyspark.python": image_python,
        "spark.ui.enabled": "false",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
    }
    submit_command = ["spark-submit", "--master", "yarn", "--deploy-mode", "cluster"]
    submit_command += [
        argument for item in properties.items() for argument in ("--conf", "{}={}".format(*item))
    ]
    flags = ["--input", (ROOT / "examples/train.csv").as_uri(), "--model", "/models/topics"]
    with start_process(
        [*java_command, ROOT / "tests/integration/MiniCluster.java", tmp_path],
        tmp_path / "log",
        variables,
    ):
        wait_for_log("The cluster is ready", tmp_path / "log")
        for site_file in tmp_path.glob("*-site.xml"):
            site_file.rename(conf_directory / site_file.name)
        run([*submit_command, ROOT / "jobs/train.py", *flags], variables, cwd=tmp_path)
        run(
            [
                *submit_command,
                ROOT / "jobs/predict.py",
                *flags,
                "--output",
                (tmp_path / "out").as_uri(),
            ],
            variables,
            cwd=tmp_path,
        )
    assert [row["prediction"] == row["label"] for row in samples.read_rows(tmp_path / "out")] == [
        True
    ] * 68
