import shutil

import numpy as np
import pytest

pytest.importorskip("onnxruntime")

import textcls_spark
from tests import encoders, samples
from textcls_spark.features import encoder as encoder_module
from textcls_spark.features.bert_graph import build_bert_graph
from textcls_spark.features.encoder import Encoder
from textcls_spark.text.strings import StringArray

TEXTS, LABELS = samples.generate_documents(200, purity=0.3)
TEST_TEXTS, TEST_LABELS = samples.generate_documents(200, seed=1, purity=0.3)


@pytest.fixture(scope="module")
def tiny_bert(tmp_path_factory):
    return encoders.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def encoder_model(tiny_bert):
    return textcls_spark.train_model(TEXTS, LABELS, {"dense.encoder": tiny_bert[0]})


@pytest.fixture
def encoded_counts(monkeypatch):
    counts, encode_texts = [], Encoder.encode_texts

    def count_and_encode(encoder, texts):
        counts.append(texts.row_count)
        return encode_texts(encoder, texts)

    monkeypatch.setattr(Encoder, "encode_texts", count_and_encode)
    return counts


def encode_texts(directory, texts, max_tokens=128):
    return Encoder.from_name(str(directory), max_tokens).encode_texts(StringArray.from_texts(texts))


def test_embeddings_match_a_reference_forward_pass_in_any_batch(tiny_bert, monkeypatch):
    directory, weights = tiny_bert
    texts = ["足球比赛", "股票", "银行利率", "足球比赛", "火锅饺子面条豆腐"]
    embeddings = encode_texts(directory, texts)
    expected = [encoders.compute_embedding(weights, text) for text in texts]
    assert embeddings == pytest.approx(np.array(expected), abs=0.03)
    monkeypatch.setattr(encoder_module, "_TOKEN_BATCH_SIZE", 1)
    assert (encode_texts(directory, texts[::-1])[::-1] == embeddings).all()
    assert (encode_texts(directory, ["足球比赛" + "股票" * 999], 6) == embeddings[0]).all()


def test_an_onnx_file_is_used_where_the_architecture_is_not_bert(tiny_bert, tmp_path):
    directory, weights = tiny_bert
    graph = build_bert_graph({"num_hidden_layers": 1, "num_attention_heads": 2}, weights)
    samples.write_text(tmp_path / "config.json", '{"model_type": "other"}')
    shutil.copy(directory / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_bytes(graph)
    assert (encode_texts(tmp_path, TEXTS[:3], 20) == encode_texts(directory, TEXTS[:3], 20)).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [("pytorch_model.bin", "has no model.safetensors"), ("model.safetensors", "cannot be loaded")],
)
def test_pickled_and_damaged_weights_are_refused(name, message, tiny_bert, train, tmp_path):
    directory = shutil.copytree(tiny_bert[0], tmp_path / "encoder")
    (directory / "model.safetensors").unlink()
    (directory / name).write_bytes(b"not weights")
    source = samples.write_labelled_parquet(tmp_path / "a.parquet")
    assert message in train(source, "--encoder", directory, status=1)[0].err


def test_both_engines_give_the_model_of_plain_python(
    each_engine, encoder_model, tiny_bert, tmp_path
):
    source = samples.write_parquet(tmp_path / "a.parquet", text=TEXTS, label=LABELS)
    flags = "--input", source, "--model", tmp_path / "model"
    assert (
        "Features beside the terms" in each_engine("train", *flags, "--encoder", tiny_bert[0]).out
    )
    each_engine("predict", *flags, "--output", tmp_path / "out")
    confidences = {row["text"]: row["confidence"] for row in samples.read_rows(tmp_path / "out")}
    expected = [row["confidence"] for row in encoder_model.classify(TEXTS)]
    assert list(map(confidences.get, TEXTS)) == pytest.approx(expected, abs=1e-5)


def test_the_model_refuses_another_encoder_and_accepts_a_copy(textcls, tiny_bert, tmp_path):
    original = shutil.copytree(tiny_bert[0], tmp_path / "original")
    model = textcls_spark.train_model(TEXTS, LABELS, {"dense.encoder": original}).save(
        tmp_path / "m"
    )
    encoders.write_encoder(original, seed=1)
    flags = "--model", tmp_path / "m", TEXTS[0]
    assert "is not the one" in textcls("explain", *flags, status=1).err
    assert "is not the one" in textcls("explain", *flags, "--encoder", original, status=1).err
    output = textcls("explain", *flags, "--encoder", tiny_bert[0]).out
    assert f"confidence {model.classify(TEXTS[:1])[0]['confidence']:.3f}" in output


def test_predicting_downloads_nothing(monkeypatch):
    import huggingface_hub

    def find_cached_file(name, file_name, local_files_only):
        assert local_files_only
        raise FileNotFoundError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", find_cached_file)
    with pytest.raises(textcls_spark.TextclsError, match="only --encoder a/b downloads it"):
        Encoder("a/b", "0", 8, 4).encode_texts(StringArray.from_texts(["足球"]))


def test_encode_below_encodes_only_the_unsure_documents(encoder_model, encoded_counts):
    by_terms, by_both = (
        encoder_model.text_model.classify(TEST_TEXTS),
        encoder_model.classify(TEST_TEXTS),
    )
    expected = [a if a["confidence"] >= 0.9 else b for a, b in zip(by_terms, by_both, strict=True)]
    encoded_counts.clear()
    cascade = encoder_model.deciding(encode_below=0.9)
    assert cascade.classify(TEST_TEXTS) == expected
    assert 0 < sum(encoded_counts) == sum(row["confidence"] < 0.9 for row in by_terms) < 150
    explained = [cascade.explain(text)["confidence"] for text in TEST_TEXTS[:20]]
    assert explained == pytest.approx([row["confidence"] for row in expected[:20]])
    with pytest.raises(textcls_spark.TextclsError, match="without encode_below"):
        cascade.deciding(min_precision=0.8)


def test_a_student_needs_no_encoder_and_each_document_is_encoded_once(
    tiny_bert, encoded_counts, tmp_path
):
    directory = shutil.copytree(tiny_bert[0], tmp_path / "encoder")
    settings = {"dense.encoder": directory, "dense.distill": True}
    pool, _ = samples.generate_documents(600, seed=2, purity=0.3)
    textcls_spark.train_model(TEXTS[:20], LABELS[:20], settings, pool).save(tmp_path / "student")
    shutil.rmtree(directory)
    student, plain = (
        textcls_spark.load(tmp_path / "student"),
        textcls_spark.train_model(TEXTS[:20], LABELS[:20]),
    )
    accuracies = [samples.compute_accuracy(m, TEST_TEXTS, TEST_LABELS) for m in (student, plain)]
    assert accuracies[0] > accuracies[1] + 0.05
    assert sum(encoded_counts) == 620
