# The Hosts for agent frameworks, against the real frameworks and the real Temporal server.
# The Node.js Host needs `node` 20.10 or later on the PATH.
TEMPORAL := .tools/temporal

.PHONY: test-frameworks bench-saving

test-frameworks: install-all $(TEMPORAL)/bin/temporal
	$(BIN)/pytest -q tests/frameworks

# Prints the tables of docs/goals.md and draws its chart again.
bench-saving: install-all
	@$(BIN)/python -m benchmarks.saving --chart docs/saving.svg $(BENCH_OPTIONS)

$(TEMPORAL)/bin/temporal:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(TEMPORAL) \
		--override-channels --channel conda-forge temporalio-cli=1.7.0
