# `make bench PARTS=wakeon,langgraph` runs only those parts. docs/performance.md describes them.
PARTS ?= wakeon,langgraph,dbos,temporal,sqlite,parked,latency,terminal
BENCH_TOOLS := .tools/bench
bench-comma := ,
bench-peers := $(filter langgraph dbos temporal,$(subst $(bench-comma), ,$(PARTS)))
bench-langgraph := langgraph langgraph-checkpoint-sqlite
bench-dbos := dbos
bench-temporal := temporalio

# $(call bench-environment,NAME,CONSTRAINTS,PACKAGES) gives a system an environment of its own.
bench-environment = $(BIN)/uv venv --quiet --clear --python $(BIN)/python $(BENCH_TOOLS)/$(1) \
	&& $(BIN)/uv pip install --quiet --compile-bytecode --python $(BENCH_TOOLS)/$(1)/bin/python \
	--constraints $(2) psutil $(3)

.PHONY: bench bench-wide bench-install

bench: bench-install $(bench-peers:%=$(BENCH_TOOLS)/%/installed)
	@$(BENCH_TOOLS)/wakeon/bin/python -m benchmarks.targets --parts $(PARTS) $(BENCH_OPTIONS)

bench-wide: install
	@$(BIN)/python -m benchmarks.wide $(BENCH_OPTIONS)

# wakeon is measured as users install it: from a wheel, with none of the development packages.
bench-install: $(BIN)/uv
	@rm -rf build/lib
	@$(call bench-environment,wakeon,constraints.txt,--reinstall-package wakeon .)

$(BENCH_TOOLS)/%/installed: benchmarks/peers/constraints.txt | $(BIN)/uv
	@$(call bench-environment,$*,$<,$(bench-$*))
	@touch $@

$(BENCH_TOOLS)/temporal/installed: $(BENCH_TOOLS)/temporal-server/bin/temporal

$(BENCH_TOOLS)/temporal-server/bin/temporal:
	@micromamba create --quiet --yes --prefix $(CURDIR)/$(BENCH_TOOLS)/temporal-server \
		--override-channels --channel conda-forge temporalio-cli=1.7.0 >&2
