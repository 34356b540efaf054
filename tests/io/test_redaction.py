import json

import pytest

from textcls_spark.io.redaction import list_secrets, redact_record, redact_text


@pytest.mark.parametrize(
    "text",
    [
        "s3a://AKIA:hunter2/x+y@bucket/path",
        "https://hunter2@example.com/a.csv",
        "wasbs://c@a.example.net/a?sv=1&sig=hunter2",
        "jdbc:oracle:thin:scott/hunter2@host",
        "url=jdbc:mysql://h;password=hunter2",
        '{"password": "hunter2"}',
        "api_token = 'hunter2'",
        "owner != 'hunter2@example.com'",
    ],
)
def test_credentials_are_redacted_from_messages(text):
    assert "hunter2" not in redact_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "abfss://lake@account.dfs.core.windows.net/in/dt=2027-01-02",
        "/data/author=li/13800001111.txt is empty",
        "Give --option sheet=NAME or --set svm.most_passes=5.",
        "hdfs://namenode:8020/a",
    ],
)
def test_paths_and_flags_are_not_redacted(text):
    assert redact_text(text) == text


def test_a_record_redacts_properties_outside_the_allowlist():
    properties = {
        "spark.executorEnv.DB_PASS": "123456",
        "spark.app.db": "scott/hunter2@host",
        "spark.anything": "hunter3",
        "spark.driver.memory": "4g",
    }
    record = {
        "settings": {"run": {"spark": properties}},
        "error": "scott/hunter2@host, 13800001111",
    }
    redacted = redact_record(record, list_secrets(properties))
    assert list(redacted["settings"]["run"]["spark"].values()) == ["***", "***", "***", "4g"]
    assert json.dumps(redacted["error"]) == '"***, <number>"'
