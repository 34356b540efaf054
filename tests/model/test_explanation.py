import numpy as np
import pytest

from tests import samples
from textcls_spark.errors import UsageError
from textcls_spark.text.strings import StringArray

TEXT = "足球，冠军，教练，股票，今天"


@pytest.mark.parametrize(
    "changes",
    [
        {"svm.bayes": 0.5, "svm.intercept": True, "svm.prior": 0.1},
        {"svm.rivals": 1},
        {"svm.strategy": "one-vs-rest"},
        {"classifier.name": "naive-bayes"},
        {"classifier.name": "naive-bayes", "naive_bayes.kind": "bernoulli"},
    ],
)
def test_contributions_sum_to_the_margin(changes):
    model = samples.train_in_memory(
        *samples.generate_documents(200), {**changes, "tuning.folds": 0}
    )
    for text in [TEXT, *samples.generate_documents(10, seed=1, purity=0.7)[0]]:
        explanation = model.explain(text)
        (scores,) = model.classifier.compute_scores(
            model.vectorizer.transform_counts(model.count_terms(StringArray.from_texts([text])))
        )
        best, second = np.sort(scores)[::-1][:2]
        total = explanation["constant"] + sum(term["contribution"] for term in explanation["terms"])
        assert (
            total
            == pytest.approx(explanation["margin"], abs=1e-4)
            == pytest.approx(best - second, abs=1e-3)
        )


def test_the_dag_path_eliminates_every_other_class(model):
    explanation = model.explain(TEXT)
    assert sorted(step["loser"] for step in explanation["path"]) == ["科技", "美食", "财经"]
    assert (
        explanation["path"][-1]["winner"],
        explanation["runner_up"],
        explanation["terms"][-1]["term"],
    ) == (
        "体育",
        "财经",
        "股票",
    )
    assert model.explain("") == {"prediction": None, "status": "empty"}


def test_top_terms_column_lists_the_contributing_terms(model):
    first, second = model.deciding(top_terms=3).classify([TEXT, ""])
    assert (set(first["top_terms"]), second["top_terms"]) == ({"足球", "冠军", "教练"}, None)
    tree_model = samples.train_in_memory(
        *samples.generate_documents(50), {"classifier.name": "tree", "tuning.folds": 0}
    )
    with pytest.raises(UsageError, match="linear"):
        tree_model.deciding(top_terms=3).classify([TEXT])


def test_describe_returns_class_specific_top_terms(model):
    for label, rows in model.describe()["top_terms"].items():
        assert {row["term"] for row in rows} <= set(samples.WORDS[label])
