#!/bin/sh
# Installs what the integration tests need, outside the checkout so that workers need not see it.
# Needs Maven, and either Python 3.10 or micromamba. Each part is installed once.
set -eu
root=${TEXTCLS_ENVIRONMENTS:-$HOME/.cache/textcls-spark}
mkdir -p "$root"

once() {
  part=$root/$1-$({ echo "$@" && sed '/^\[project.scripts/q' pyproject.toml; } | cksum | cut -d' ' -f1).done
  shift
  [ -f "$part" ] || { "$@" && touch "$part"; }
}

python310() {
  for candidate in python3.10 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10*/bin/python "$root/python310/bin/python"; do
    if "$candidate" -c 'import venv' 2>/dev/null; then
      "$candidate" -c 'import sys; print(sys.executable)'
      return
    fi
  done
  micromamba create -q -y -p "$root/python310" -c conda-forge python=3.10 >&2
  echo "$root/python310/bin/python"
}

tools() {
  "$PYTHON" -m venv "$root/tools" && "$root/tools/bin/python" -m pip install --quiet uv 'moto[server]'
}

environment() {
  name=$1
  shift
  "$(python310)" -m venv --clear --without-pip "$root/$name" &&
    "$root/tools/bin/uv" pip install --quiet --python "$root/$name/bin/python" "$@"
}

jars() {
  folder=$root/$1
  shift
  for artifact in "$@"; do
    mvn --quiet --batch-mode dependency:copy -Dartifact="$artifact" -DoutputDirectory="$folder" || return
  done
}

compose() {
  docker compose version >/dev/null 2>&1 ||
    micromamba create -q -y -p "$root/compose" -c conda-forge docker-compose
}

once tools tools
once compose compose
# These two hold the dependencies alone. Tests put the checkout, a wheel or a zip on the path.
once spark35 environment spark35 -r pyproject.toml --extra dev 'pyspark==3.5.*' 'numpy<2'
once spark41 environment spark41 -r pyproject.toml --extra dev --extra encoder 'pyspark[connect]==4.1.*'
# A Connect client with no JVM classes and no py4j.
client() {
  environment client -r pyproject.toml &&
    "$root/tools/bin/uv" pip uninstall --quiet --python "$root/client/bin/python" pyspark py4j &&
    "$root/tools/bin/uv" pip install --quiet --python "$root/client/bin/python" 'pyspark-client==4.1.*'
}
once client client
# Like the Docker image's Python: the dependencies without pyspark.
image() {
  "$(python310)" -m venv --clear "$root/image" && sh docker/install.sh "$root/image/bin/python" .
}
once image image
once yarn jars yarn-jars org.apache.hadoop:hadoop-client-minicluster:3.4.2 \
  junit:junit:4.13.2 org.mockito:mockito-core:2.28.2 \
  net.bytebuddy:byte-buddy:1.14.19 org.objenesis:objenesis:3.3 \
  org.bouncycastle:bcprov-jdk18on:1.78.1 org.bouncycastle:bcpkix-jdk18on:1.78.1 \
  org.bouncycastle:bcutil-jdk18on:1.78.1 javax.xml.bind:jaxb-api:2.3.1 \
  javax.activation:javax.activation-api:1.2.0
once lake jars lake-jars \
  io.delta:delta-spark_2.12:3.3.2 io.delta:delta-storage:3.3.2 \
  org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.6.1 \
  org.apache.hadoop:hadoop-aws:3.3.4 com.amazonaws:aws-java-sdk-bundle:1.12.262
