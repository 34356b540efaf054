"""rjieba and fastText: 25 epochs on every core."""

import os
import sys
import tempfile

import fasttext
import pyarrow as pa
import pyarrow.parquet as pq
import rjieba


def segment_text(text: str) -> str:
    return " ".join(" ".join(rjieba.cut(text.lower())).split())


def main(action: str, source: str, model_path: str, output: str = "") -> None:
    table = pq.read_table(source)
    texts = map(segment_text, table["text"].to_pylist())
    if action == "train":
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            rows = zip(table["label"].to_pylist(), texts, strict=True)
            file.writelines(f"__label__{label} {text}\n" for label, text in rows)
            file.flush()
            classifier = fasttext.train_supervised(
                file.name, epoch=25, lr=1.0, thread=os.cpu_count(), verbose=0
            )
        classifier.save_model(model_path)
    else:
        labels, _ = fasttext.load_model(model_path).predict(list(texts))
        predictions = [top_labels[0].removeprefix("__label__") for top_labels in labels]
        pq.write_table(table.append_column("prediction", pa.array(predictions)), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
