PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo docs lint pytest test unit-test
.PHONY: bench bench-translation bench-serving bench-scale bench-short-run bench-kills

# `install` compiles every module, on every core. The tests compile only those that they import.
unexport PYTHONDONTWRITEBYTECODE

install: .venv/installed
	$(BIN)/python -m compileall -qq -j0 .venv/lib || true

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[train,dev]'
	touch $@

demo: .venv/installed
	$(BIN)/stylecap demo

docs: .venv/installed
	$(BIN)/python docs/generate_reference.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit-test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/unit --numprocesses 2

TESTS ?= not extended

# Three processes on two cores, since the tests of Ray spend much of their time waiting.
# So an idle thread must sleep, not spin.
pytest: .venv/installed
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -m '$(TESTS)' \
		--numprocesses 3 --dist loadgroup --no-loadscope-reorder

test: .venv/installed
	$(MAKE) --jobs 2 lint pytest

# DATA holds zh_en/, flickr8k/ and styles/. PARTS chooses among the parts of one benchmark.
WORK ?= runs/bench
BENCH := MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=20000000000 $(BIN)/python

bench: bench-translation bench-serving bench-scale bench-short-run bench-kills

bench-translation: install $(WORK)/eole/bin/eole
	$(BENCH) benchmarks/translation $(PARTS) --data $(DATA)/zh_en --work $(WORK) \
		--eole $(WORK)/eole/bin/eole

bench-serving: install
	$(BENCH) benchmarks/serving $(PARTS) --images $(DATA)/flickr8k/images \
		--captions $(DATA)/flickr8k/dev.token.txt $(if $(MODEL),--model $(MODEL))

bench-scale: install
	$(BIN)/python benchmarks/scale $(PARTS) --data $(DATA) --work $(WORK)/scale

bench-short-run: install
	$(BENCH) benchmarks/show_and_tell.py --images $(DATA)/flickr8k/images --work $(WORK)/short-run \
		--captions $(DATA)/flickr8k/train.token.txt --test $(DATA)/flickr8k/dev.token.txt

bench-kills: install
	$(BIN)/python benchmarks/kills.py $(PARTS)

# Eole's tokenizer has no build past Python 3.12.
EOLE_PYTHON ?= 3.12
EOLE_INSTALL = $(BIN)/uv pip install --quiet --python $(WORK)/eole/bin/python

$(WORK)/eole/bin/eole: | install
	$(BIN)/uv venv --quiet --clear --python $(EOLE_PYTHON) $(WORK)/eole
	$(EOLE_INSTALL) --requirement benchmarks/translation/eole-requirements.txt
	$(EOLE_INSTALL) --no-deps eole==0.6.4
