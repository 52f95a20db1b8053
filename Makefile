PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test lint install offline-bundle redis peers tools

demo: install redis
	$(BIN)/slabwatch demo $(if $(shell test -t 0 && echo terminal),,--once)

test: install redis peers tools
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# A folder from which Slabwatch installs on a PC with no internet; see docs/deploying.md.
offline-bundle:
	rm -rf dist/slabwatch-offline
	$(PYTHON) offline/build.py dist/slabwatch-offline

# xdas is GPL, so it has an environment of its own, and is only ever run as another process.
peers: .venv-xdas/installed

.venv-xdas/installed:
	$(PYTHON) -m venv .venv-xdas
	.venv-xdas/bin/pip install --quiet xdas==0.2.10
	touch $@

# What the tests of the page, the rules and the units run. A test whose program is missing is skipped.
TOOLS := chromium openssl pdftotext prometheus prometheus-alertmanager promtool systemd-analyze
tools:
	@for tool in $(TOOLS); do command -v $$tool >/dev/null || missing=yes; done; test -z "$$missing" \
	|| { command -v apt-get >/dev/null && $(SUDO) apt-get update -qq \
		&& $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
			chromium fonts-dejavu-core openssl poppler-utils prometheus prometheus-alertmanager systemd; } \
	|| echo "Could not install all of: $(TOOLS). The tests that need them are skipped." >&2

redis:
	@command -v redis-server >/dev/null \
	|| { command -v apt-get >/dev/null && $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq redis-server; } \
	|| { command -v dnf >/dev/null && $(SUDO) dnf install -y redis; } \
	|| { command -v brew >/dev/null && brew install redis; } \
	|| echo "Could not install redis-server. The demo runs without it; the tests need it." >&2
