from textcls_spark.cli.process import run_process

run_process()
