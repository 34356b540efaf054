"""tests/released has a format 1 model of each classifier, and a format 2 model that has
thresholds, with the outputs of their releases."""

import dataclasses
import json
import shutil
from typing import NamedTuple

import pytest

import textcls_spark
from tests import samples
from textcls_spark.model import schema, serialization

RELEASED = samples.ROOT / "tests/released"
OUTPUTS = json.loads((RELEASED / "outputs.json").read_text())


def assert_released_outputs(model, name):
    for actual, expected in zip(model.classify(OUTPUTS["texts"]), OUTPUTS[name], strict=True):
        assert actual == {key: pytest.approx(value, abs=1e-6) for key, value in expected.items()}


@pytest.mark.parametrize("name", sorted(OUTPUTS.keys() - {"texts"}))
def test_released_model_outputs_are_unchanged_by_resaving_and_by_new_versions(
    name, model, tmp_path
):
    directory = shutil.copytree(RELEASED / name, tmp_path / name)
    samples.save_model(textcls_spark.load(directory), directory)
    samples.save_model(model, directory)
    for version in (1, 2):
        assert_released_outputs(textcls_spark.load(directory, version), name)
    assert textcls_spark.load(directory).labels == model.labels


@pytest.mark.parametrize("name", sorted(schema.RECORDS.keys() - {"terms"}))
def test_the_schema_stores_every_attribute(name):
    record_type, attributes, _ = schema.RECORDS[name]
    names = getattr(record_type, "_fields", None) or [
        field.name for field in dataclasses.fields(record_type)
    ]
    assert list(attributes.values()) == list(names)


def test_a_renamed_attribute_keeps_its_stored_name(monkeypatch):
    class Logistic(NamedTuple):
        slope: float
        intercept: float

    record_schema = schema._declare_record(Logistic, "slope offset", offset="intercept")
    monkeypatch.setitem(schema.RECORDS, "sigmoid", record_schema)
    monkeypatch.setitem(serialization._RECORD_NAMES, Logistic, "sigmoid")
    descriptions, arrays, _ = serialization.serialize_parts({"part": Logistic(1, 2)})
    assert descriptions == {"part": {"record": "sigmoid", "slope": 1, "offset": 2}}
    assert serialization.deserialize_parts(descriptions, arrays, None) == {"part": Logistic(1, 2)}


def test_restore_settings_ignores_invalid_metadata_sections():
    (path,) = RELEASED.glob("svm/*/manifest.json")
    schema.migrate_manifest(manifest := json.loads(path.read_text()))
    stored_settings = manifest["settings"]
    for section in ("svm", "decision", "removed"):
        stored_settings.setdefault(section, {})["removed_setting"] = 1
    settings = schema.restore_settings(stored_settings)
    assert (settings.weighting.tf, settings.decision.min_confidence) == ("count", 0.6)


def test_a_new_target_on_a_released_model_uses_the_lower_bound():
    model = textcls_spark.load(RELEASED / "format-2")
    with pytest.raises(textcls_spark.TextclsError, match="unreachable"):
        model.deciding(min_precision=0.97).predict(["足球"])
