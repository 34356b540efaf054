#!/bin/sh
# Trains, evaluates and predicts on the sample corpus, on the cluster that $SPARK_MASTER_URL names.
set -eu
submit() {
  job=$1
  shift
  spark-submit --master "$SPARK_MASTER_URL" --conf "spark.driver.host=$DRIVER_HOST" \
    "$TEXTCLS_HOME/jobs/$job.py" --model "$DATA/model" "$@"
}
submit train --input "$TEXTCLS_HOME/examples/train.csv"
submit evaluate --input "$TEXTCLS_HOME/examples/test.csv" --output "$DATA/report" --overwrite
submit predict --input "$TEXTCLS_HOME/examples/test.csv" --output "$DATA/predictions.csv" --overwrite
