# `make run` and `make test` set up .venv by themselves. CONFIG=my.yaml runs something else than
# the demo, and FLAGS=--snakemake-output shows all that Snakemake prints.
CORES ?= all
BIN := $(CURDIR)/.venv/bin
# Only video needs the face mesh's networks, and a run that lacks them tries again.
FETCH_MESH := "$(BIN)/python" -m affectflow.features.face.mesh > /dev/null || true
export PATH := $(BIN):$(PATH)
# Containers often set this, and every job would then compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install test test-quick test-deployment lint format docs docs/results.png

run: install
	@"$(BIN)/affectflow" run $(if $(CONFIG),--configfile "$(CONFIG)",--demo) --cores $(CORES) $(FLAGS)

install: .venv/base

test: .venv/dev
	"$(BIN)/pytest" -q -rs -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

# Leaves out the tests that start Snakemake or a browser.
test-quick: .venv/dev
	"$(BIN)/pytest" -q -n auto --maxprocesses 8 --dist loadfile -m 'not slow and not deployment'

# A wheel, conda and a one-node SLURM. docs/architecture.md says what they need.
test-deployment: .venv/dev
	"$(BIN)/pytest" -q -rs -m deployment

lint: .venv/dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/snakefmt" --check Snakefile rules
	"$(BIN)/snakemake" --lint --configfile config.yaml

format: .venv/dev
	"$(BIN)/ruff" format .
	"$(BIN)/snakefmt" Snakefile rules

docs: .venv/dev
	"$(BIN)/python" docs/config_reference.py > docs/config.md
	"$(BIN)/snakemake" --rulegraph --configfile config.yaml | tred \
		| dot -Tsvg -Grankdir=LR -Gnodesep=0.15 -Granksep=0.25 > docs/rules.svg

docs/results.png: install
	"$(BIN)/snakemake" --cores $(CORES) --configfile benchmarks/open-corpora.yaml
	"$(BIN)/python" benchmarks/borrowing.py --parts curve --figure $@

.venv/base: pyproject.toml envs/requirements.txt
	bash envs/create-venv.sh .venv
	bash envs/install.sh .venv .
	$(FETCH_MESH)
	touch $@

.venv/dev: pyproject.toml envs/requirements.txt
	bash envs/create-venv.sh .venv
	bash envs/install.sh .venv '.[pyfeat,cluster,dev]'
	$(FETCH_MESH)
	touch $@ .venv/base
