PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= mel level trim build whole_job durations sources growth long_clips parse loader calls cut cut_texts voices turns music align audit review other_voice overlap best recognition normalizers codecs spans export

.PHONY: demo test lint docs install-check floors-check newest-check wheels-check trainers-check bench programs test-inputs

demo: .venv/.phones
	$(BIN)/python -m tts_corpus.demo demo

test: test-inputs
	$(BIN)/python -m compileall -q tts_corpus
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.docs
	$(BIN)/mkdocs build

install-check: .venv/.test
	PYTHON=$(PYTHON) scripts/check_install.sh

floors-check newest-check: %-check: test-inputs
	scripts/check_versions.sh $* $(ARGS)

wheels-check: .venv/.test
	scripts/check_wheels.sh

trainers-check: .venv/.test programs .venv-trainers/.ready
	.venv-trainers/bin/pytest -c scripts/trainers/pytest.ini scripts/trainers $(ARGS)

bench: .venv/.bench programs
	$(BIN)/python -m compileall -q tts_corpus
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.phones: .venv/.core
	$(BIN)/pip install --quiet -e ".[phones]"
	touch $@

.venv/.test: .venv/.core
	$(BIN)/pip install --quiet --group test -e ".[phones,spoken,mandarin,japanese,korean,thai,pitch,overlap,report,media,cluster,models]"
	touch $@

# Kept off the path, so that all tests but those that add it show that nothing of ours needs it.
.venv/.torchcodec: .venv/.test
	$(BIN)/pip install --quiet --upgrade --no-deps --target .venv/torchcodec "torchcodec==0.13.0"
	touch $@

.venv/.docs: .venv/.core
	$(BIN)/pip install --quiet --group docs
	touch $@

.venv/.bench: .venv/.test
	$(BIN)/pip install --quiet --group bench
	touch $@

# The last release of datasets that runs loading scripts. It has no torch, TensorFlow or other extra.
# It cannot be the environment of floors-check, which has every extra and installs only on Python 3.11.
.venv-datasets3/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-datasets3
	.venv-datasets3/bin/pip install --quiet "datasets==3.6.0" -e .
	touch $@

.venv-trainers/.ready: scripts/trainers/install.sh scripts/trainers/requirements.txt
	PYTHON=$(PYTHON) scripts/trainers/install.sh .venv-trainers
	touch $@

programs:
	scripts/install_programs.sh

test-inputs: .venv/.test .venv/.torchcodec .venv-datasets3/.ready programs
	$(BIN)/python scripts/fetch_test_models.py
