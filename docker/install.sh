#!/bin/sh
# Installs the package from a checkout into a Python, without pyspark, which a cluster brings.
# Usage: install.sh PYTHON CHECKOUT
set -eu
requirements=$(sed -n '/^dependencies = \[/,/^\]/s/^    "\([^";]*\)",.*/\1/p' "$2/pyproject.toml" | grep -v '^pyspark')
# shellcheck disable=SC2086
"$1" -m pip install --quiet --no-cache-dir $requirements setuptools
"$1" -m pip install --quiet --no-cache-dir --no-deps "$2"
