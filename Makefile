PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo test lint smoke integration environments docker-demo archive zip docs

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e '.[dev,encoder,mlflow]'
	$(BIN)/python -m compileall -q textcls_spark
	touch $@

demo: $(VENV)/installed
	$(BIN)/textcls train --input examples/train.csv --model $(DEMO)/model
	$(BIN)/textcls evaluate --input examples/test.csv --model $(DEMO)/model --output $(DEMO)/report --overwrite
	$(BIN)/textcls predict --input examples/test.csv --model $(DEMO)/model --output $(DEMO)/predictions.csv --overwrite
	@head -n 5 $(DEMO)/predictions.csv

test: $(VENV)/installed
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python -m textcls_spark.settings.reference > docs/settings.md

# Other Sparks, jars and servers, for the two targets below.
environments: $(VENV)/installed
	PYTHON=$(BIN)/python sh .ci/environments.sh

smoke: environments
	$(BIN)/python -m pytest -q -m 'integration and not extended'

integration: environments
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup -m 'extended or exhaustive'

# For clusters with no internet: see docs/clusters.md.
archive:
	sh docker/pack.sh $(PYTHON) dist/textcls-env.tar.gz

zip:
	mkdir -p dist && rm -f dist/textcls_spark.zip
	git ls-files textcls_spark | $(PYTHON) -c "import sys, zipfile; z = zipfile.ZipFile('dist/textcls_spark.zip', 'w'); [z.write(n) for n in sys.stdin.read().split()]; z.close()"

docker-demo:
	mkdir -p build/docker
	HOST_UID=$$(id -u) docker compose up --build --attach submit --exit-code-from submit
