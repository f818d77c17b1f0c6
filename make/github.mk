# The GitHub simulator's oracles: GitHub's published schemas and the real `gh`.
GITHUB_TOOLS := .tools/github
GITHUB_ORACLES := $(addprefix $(GITHUB_TOOLS)/,gh/bin/gh api.github.com.json schema.graphql)

.PHONY: test-oracles github-oracles

test-oracles: install github-oracles
	$(BIN)/pytest -q tests/oracles

# The subjects are cases, delay and day.
bench-github-%: install github-oracles
	$(BIN)/python -m benchmarks.github_$* $(BENCH_OPTIONS)

github-oracles: $(GITHUB_ORACLES)

$(GITHUB_TOOLS)/gh/bin/gh:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(GITHUB_TOOLS)/gh \
		--override-channels --channel conda-forge gh=2.102.0

# $(call github-unpack,PACKAGE,FILE) takes one file out of an npm package.
github-unpack = mkdir -p $(@D) && cd $(@D) && archive=$$(npm pack --silent $(1)) \
	&& tar -xzOf $$archive package/$(2) > $(@F).part && mv $(@F).part $(@F) && rm $$archive

$(GITHUB_TOOLS)/api.github.com.json:
	$(call github-unpack,@octokit/openapi@24.0.0,generated/api.github.com.json)

$(GITHUB_TOOLS)/schema.graphql:
	$(call github-unpack,@octokit/graphql-schema@16.0.0,schema.graphql)
