"""cleanlab's label quality, from five folds of logistic regression on words and characters."""

import sys

import numpy as np
import pyarrow.parquet as pq
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.peers.with_sklearn import build_vectorizer

if __name__ == "__main__":
    table = pq.read_table(sys.argv[1])
    x = build_vectorizer(True).fit_transform(table["text"].to_pylist())
    y = np.unique(table["label"].to_pylist(), return_inverse=True)[1]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(
        LogisticRegression(C=10), x, y, cv=folds, method="predict_proba", n_jobs=-1
    )
    pq.write_table(table.take(np.argsort(get_label_quality_scores(y, probabilities))), sys.argv[2])
