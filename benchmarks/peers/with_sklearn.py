"""rjieba, sublinear TF-IDF and scikit-learn."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rjieba
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC


class NearestCentroid(KNeighborsClassifier):
    """A sparse equivalent of scikit-learn's class, whose dense matrix takes 29 GB on Fudan."""

    def __init__(self):
        super().__init__(1, metric="cosine")

    def fit(self, x, y):
        classes, class_indices = np.unique(y, return_inverse=True)
        return super().fit(csr_matrix(np.eye(len(classes))[:, class_indices]) @ x, classes)


CLASSIFIERS = {"svm": LinearSVC, "naive-bayes": MultinomialNB, "centroid": NearestCentroid}


def segment_text(text):
    return rjieba.cut(text.lower())


def build_vectorizer(use_char_ngrams: bool):
    word_vectorizer = TfidfVectorizer(analyzer=segment_text, sublinear_tf=True)
    char_vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    return make_union(word_vectorizer, char_vectorizer) if use_char_ngrams else word_vectorizer


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("action")
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--chars", action="store_true")
    parser.add_argument("--classifier", default="svm")
    arguments = parser.parse_args()
    source, model_path, *output = arguments.paths
    table = pq.read_table(source)
    if arguments.action == "train":
        pipeline = make_pipeline(
            build_vectorizer(arguments.chars), CLASSIFIERS[arguments.classifier]()
        )
        pipeline.fit(table["text"].to_pylist(), table["label"].to_pylist())
        Path(model_path).write_bytes(pickle.dumps(pipeline))
    else:
        predictions = pickle.loads(Path(model_path).read_bytes()).predict(table["text"].to_pylist())
        pq.write_table(table.append_column("prediction", pa.array(predictions)), output[0])


if __name__ == "__main__":
    # Import by module name, so that the pickle does not refer to `__main__`.
    from benchmarks.peers import with_sklearn

    with_sklearn.main()
