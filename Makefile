PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
BENCH := build/bench-venv

.PHONY: demo test test-fast lint format bench sweep schema operators constraints

demo: $(VENV)/.demo
	rm -rf $(DEMO)
	$(BIN)/python examples/make_zoo.py $(DEMO)/zoo $(DEMO)/samples
	cp examples/job.yaml $(DEMO)
	$(BIN)/zooport convert --config $(DEMO)/job.yaml
	$(BIN)/zooport ls $(DEMO)/store
	$(BIN)/zooport tag $(DEMO)/store staging
	$(BIN)/zooport tag $(DEMO)/store prod --from staging --gate
	$(BIN)/zooport export $(DEMO)/store $(DEMO)/out --tag prod
	$(BIN)/zooport report $(DEMO)/store $(DEMO)/report.html

test: $(VENV)/.dev
	$(BIN)/pytest -n auto

test-fast: $(VENV)/.dev
	$(BIN)/pytest -n auto -m "not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(BENCH)/.ready
	$(if $(ZOO),,$(error give a folder of ONNX models: make bench ZOO=path))
	$(BENCH)/bin/python -m compileall -q codecs pipeline
	$(BENCH)/bin/python -m benchmarks $(ZOO) $(ARGS)

sweep: $(VENV)/.base
	$(if $(DIR),,$(error give a folder of ONNX models: make sweep DIR=path))
	nice $(BIN)/python -m benchmarks.sweep "$(DIR)" $(MODELS)

schema: $(VENV)/.base
	$(BIN)/python -m zooport.config.schema > configs/schema.json

operators: $(VENV)/.dev
	$(BIN)/python -m zooport.translate.listing docs/translation.md

# Needs uv. One file serves every supported Python. uv overlooks that backports.strenum 1.3 ends at 3.10.
constraints:
	echo 'backports.strenum<1.3' | uv pip compile -q pyproject.toml -c - --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "zooport needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

# LiteRT verifies the demo's translation.
$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[tflite]'
	touch $@ $(VENV)/.base

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.base $(VENV)/.demo

# The peers stay out of the environment that the tests use.
$(BENCH)/.ready: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/pip install -q -c constraints.txt -e '.[s3,tflite,openvino]' -r benchmarks/requirements.txt
	touch $@
