# `make docker-demo` runs the demo. See docs/clusters.md.
x-spark: &spark
  build:
    context: .
    args:
      HOST_UID: ${HOST_UID:-1000}
  working_dir: /tmp
  volumes:
    - ${TEXTCLS_DATA:-./build/docker}:/data

x-environment: &environment
  SPARK_MASTER_URL: spark://master:7077
  NUMBA_CACHE_DIR: /tmp/numba

services:
  master:
    <<: *spark
    command: spark-class org.apache.spark.deploy.master.Master --host master --port 7077 --webui-port 8080
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    # A standalone master runs whatever it is sent, so only this machine may reach it.
    ports:
      - 127.0.0.1:8080:8080

  worker:
    <<: *spark
    command: spark-class org.apache.spark.deploy.worker.Worker --cores 1 --memory 2g --work-dir /tmp/work spark://master:7077
    environment: *environment
    depends_on: [master]
    deploy:
      replicas: 2

  submit:
    <<: *spark
    command: sh /opt/textcls/demo.sh
    environment:
      <<: *environment
      DRIVER_HOST: submit
      TEXTCLS_HOME: /opt/textcls
      DATA: /data
    depends_on: [worker]
