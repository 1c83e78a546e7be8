PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt

.PHONY: install demo test lint models

install: .venv/installed

demo: install
	@$(BIN)/sepsis-cds demo

test: .venv/installed-$(EXTRAS)
	$(BIN)/pytest

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	@touch $@

# DATA holds physionet2019/ and physionet2012/, as downloaded from PhysioNet and unpacked.
TRAIN = $(BIN)/sepsis-cds train $(@F) --out models/$(@F) --overwrite
P2019 := the PhysioNet 2019 challenge's hospitals A and B (Reyna et al. 2020; CC BY 4.0, ODbL)

models: model/sepsis

model/sepsis: install
	$(TRAIN) "$(DATA)/physionet2019" --data-name "$(P2019)" --population "adult ICU patients"
