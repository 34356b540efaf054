import random

import pytest

import textcls_spark
from tests import samples

TEXTS, LABELS = samples.generate_documents(24, seed=5, purity=0.45)
POOL, _ = samples.generate_documents(800, seed=1, purity=0.45, shares=[5, 3, 1, 1])
TEST = samples.generate_documents(400, seed=2, purity=0.45, shares=[5, 3, 1, 1])


@pytest.fixture(scope="module")
def self_trained():
    return textcls_spark.train_model(TEXTS, LABELS, unlabelled=POOL)


def test_an_uneven_pool_raises_accuracy_and_only_real_labels_validate(self_trained):
    plain, metadata = textcls_spark.train_model(TEXTS, LABELS), self_trained.metadata
    assert (
        samples.compute_accuracy(self_trained, *TEST)
        > samples.compute_accuracy(plain, *TEST) + 0.03
    )
    assert metadata["validation"]["documents"] == sum(metadata["class_sizes"].values()) == 24
    assert metadata["unlabelled"]["measure_without"] == plain.metadata["validation"]["measure"]
    assert metadata["unlabelled"]["measure_with"] == metadata["validation"]["measure"]


def test_off_topic_documents_get_no_label(self_trained):
    rng, words = random.Random(0), [f"w{index}x" for index in range(30)]
    off_topic = ["足球 " + " ".join(rng.sample(words, 9)) for _ in range(1500)]
    model = textcls_spark.train_model(TEXTS, LABELS, unlabelled=POOL + off_topic)
    assert model.predict(["w1x w2x w3x"]) == [None]
    assert (
        samples.compute_accuracy(model, *TEST)
        > samples.compute_accuracy(self_trained, *TEST) - 0.04
    )


def test_a_pool_that_hurts_leaves_the_plain_model():
    """The labels follow one word, and the pool's clusters follow the topics."""
    texts, topics = samples.generate_documents(3060, classes=2, purity=0.9)
    rng = random.Random(0)
    labels = [topic if rng.random() < 0.75 else rng.choice(["体育", "财经"]) for topic in topics]
    texts = [
        f"{text} {'yes' if label == '体育' else 'no'}"
        for text, label in zip(texts, labels, strict=True)
    ]
    model = textcls_spark.train_model(texts[:200], labels[:200], unlabelled=texts[200:])
    pool = model.metadata["unlabelled"]
    assert pool["measure_with"] < pool["measure_without"]
    assert pool["used"] == 0
    plain = textcls_spark.train_model(texts[:200], labels[:200])
    assert model.classify(texts[200:300]) == plain.classify(texts[200:300])


def test_both_engines_give_the_model_of_plain_python(each_engine, self_trained, tmp_path):
    source = samples.write_parquet(tmp_path / "a.parquet", text=TEXTS, label=LABELS)
    lines = samples.write_text(tmp_path / "pool.csv", "\n".join(["text", *POOL[:300]]))
    rest = samples.write_parquet(tmp_path / "pool.parquet", text=POOL[300:][::-1])
    flags = "--input", source, "--model", tmp_path / "model", "--unlabelled", lines, rest
    assert "Without the unlabelled documents" in each_engine("train", *flags).out
    assert textcls_spark.load(tmp_path / "model").classify(TEST[0]) == self_trained.classify(
        TEST[0]
    )


def test_a_sampled_pool_is_labelled_in_full(monkeypatch):
    monkeypatch.setattr("textcls_spark.training.sampling._MAX_POOL_DOCUMENTS", 300)
    model = textcls_spark.train_model(TEXTS, LABELS, {"tuning.folds": 0}, POOL)
    assert model.metadata["unlabelled"]["used"] > 450
    assert model.vectorizer.statistics.weight_sum < 24 + 300 / 3


def test_keywords_seed_a_model_with_no_labels(each_engine, tmp_path):
    lines = [f"{label}: [{words[0]}, {words[1]}]" for label, words in samples.WORDS.items()]
    keywords = samples.write_text(tmp_path / "keywords.yaml", "\n".join(lines))
    pool = samples.write_parquet(tmp_path / "pool.parquet", text=samples.generate_documents(600)[0])
    flags = "--model", tmp_path / "model", "--keywords", keywords, "--unlabelled", pool
    assert "confidence is not calibrated" in each_engine("train", *flags).err
    model = textcls_spark.load(tmp_path / "model")
    assert model.predict([" ".join(words[2:6]) for words in samples.WORDS.values()]) == list(
        samples.WORDS
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--classifier=knn", "--unlabelled=absent"], "knn cannot learn from --unlabelled"),
        (["--classifier=tree", "--encoder=absent"], "--encoder needs --classifier svm"),
        (["--lsi=plain", "--feature-cols=a"], "--feature-cols needs --classifier svm"),
        (["--distill", "--encoder=absent"], "--distill needs"),
        (["--distill", "--unlabelled=absent"], "--distill needs"),
        (["--encode-below=0.9"], "--encode-below needs --encoder"),
    ],
)
def test_an_unusable_flag_is_refused_before_any_input_is_read(flags, message, train):
    assert message in train("absent.csv", *flags, status=2)[0].err


@pytest.mark.parametrize(
    ("labels", "pool", "message"),
    [([[a, "b"] for a in LABELS], POOL, "needs one label"), (LABELS, ["", None], "has no text")],
)
def test_lists_of_labels_and_an_empty_pool_are_refused(labels, pool, message):
    with pytest.raises(textcls_spark.TextclsError, match=message):
        textcls_spark.train_model(TEXTS, labels, unlabelled=pool)


def test_the_estimator_takes_a_pool(spark, self_trained):
    from textcls_spark.ml import TextClassifier

    labelled = spark.createDataFrame(list(zip(TEXTS, LABELS, strict=True)), ["text", "label"])
    pool = spark.createDataFrame([(text,) for text in POOL], ["text"])
    model = TextClassifier().setUnlabelled(pool).fit(labelled).model
    assert model.classify(TEST[0]) == self_trained.classify(TEST[0])


def test_a_class_whose_keywords_select_nothing_is_named():
    settings = {"keywords.words": {"体育": ["足球"], "天气": ["暴雨"]}}
    with pytest.raises(textcls_spark.TextclsError, match="class 天气 select none"):
        textcls_spark.train_model([], [], settings, POOL)
