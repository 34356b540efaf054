# spark-submit --master ... jobs/train.py --config conf/cluster.yaml --input ... --model ...
# For executors with 4 cores, 4 GB of heap and 8 GB of overhead: see docs/clusters.md.
run:
  task_memory: 600
svm:
  largest_task: 100000000
