FROM apache/spark:4.1.2-python3

USER root
COPY pyproject.toml README.md /opt/textcls/
COPY textcls_spark /opt/textcls/textcls_spark
COPY jobs /opt/textcls/jobs
COPY docker/install.sh /opt/textcls/
RUN sh /opt/textcls/install.sh python3 /opt/textcls
COPY examples /opt/textcls/examples
COPY docker/demo.sh /opt/textcls/
ENV PATH="/opt/spark/bin:${PATH}"
# The mounted folder belongs to a user on the host, so Spark's user takes that id.
ARG HOST_UID=1000
RUN usermod --non-unique --uid "$HOST_UID" spark
USER spark
