#!/bin/sh
# Packs the package and its dependencies, without pyspark, for spark-submit --archives.
# Run it on Linux, with the Python that the cluster's machines have at the same path.
# Usage: pack.sh PYTHON ARCHIVE
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m venv "$scratch/env"
sh "$checkout/docker/install.sh" "$scratch/env/bin/python" "$checkout"
"$scratch/env/bin/python" -m pip install --quiet venv-pack
mkdir -p "$(dirname "$2")"
"$scratch/env/bin/venv-pack" --quiet --force --compress-level 1 --prefix "$scratch/env" --output "$2"
