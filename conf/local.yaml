# textcls train --config conf/local.yaml --input examples/train.csv --model build/model
run:
  master: local[*]
input:
  text_col: text
  label_col: label
selection:
  score: chi
