# The Hosts for agent frameworks, against the real frameworks and the real Temporal server.
# The Node.js Host needs `node` 20.10 or later on the PATH.
TEMPORAL := .tools/temporal

.PHONY: test-frameworks

test-frameworks: install-all $(TEMPORAL)/bin/temporal
	$(BIN)/pytest -q tests/frameworks

$(TEMPORAL)/bin/temporal:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(TEMPORAL) \
		--override-channels --channel conda-forge temporalio-cli=1.7.0
