"""omikuji's label trees on every core, over TF-IDF of words and character 1-2-grams."""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import omikuji
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import dump_svmlight_file

from benchmarks.peers.with_sklearn import build_vectorizer


def main(action: str, source: str, model_path: str, output: str = "") -> None:
    table, pickle_path = pq.read_table(source), Path(model_path, "vectorizer.pickle")
    if action == "train":
        vectorizer = build_vectorizer(use_char_ngrams=True)
        x = vectorizer.fit_transform(table["text"].to_pylist())
        classes, y = np.unique(table["label"].to_pylist(), return_inverse=True)
        with tempfile.NamedTemporaryFile() as file:
            file.write(f"{x.shape[0]} {x.shape[1]} {len(classes)}\n".encode())
            dump_svmlight_file(x, y, file)
            file.flush()
            omikuji.Model.train_on_data(file.name).save(model_path)
        pickle_path.write_bytes(pickle.dumps((vectorizer, classes)))
    else:
        model = omikuji.Model.load(model_path)
        vectorizer, classes = pickle.loads(pickle_path.read_bytes())
        rows = vectorizer.transform(table["text"].to_pylist())
        best = [
            model.predict(list(zip(row.indices, row.data, strict=True)), top_k=1) for row in rows
        ]
        predictions = [classes[result[0][0]] if result else None for result in best]
        pq.write_table(table.append_column("prediction", pa.array(predictions)), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
