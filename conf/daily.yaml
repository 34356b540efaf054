# Scores one day of a table that is partitioned by dt:
#   textcls predict --config conf/daily.yaml --run-date 2027-01-31 \
#     --input lake/articles --model lake/models/topics --output lake/topics
output:
  keep_cols: [id]
  stamp_version: true
decision:
  min_confidence: 0.6
run:
  date_col: dt
  date_format: "%Y-%m-%d"
