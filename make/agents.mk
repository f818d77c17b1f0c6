# The real coding agents, offline, against a scripted model. Needs Linux, npm, tmux and iproute2.
AGENT_CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 opencode-ai@1.19.5
# Only loopback is reachable in here, and every process ends with the tests.
ISOLATED := unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
	sh -c 'PATH="$$PATH:/usr/sbin:/sbin" ip link set lo up && "$$@"; exit $$?' isolated
# For example: make test-agents AGENT_TESTS='-k codex'
AGENT_TESTS ?=

.PHONY: test-agents bench-hooks

test-agents: install .tools/agents/installed
	@PATH="$$PATH:/usr/sbin:/sbin"; command -v tmux >/dev/null && command -v ip >/dev/null \
		&& command -v ps >/dev/null \
		|| { apt-get update -qq && apt-get install -qq -y tmux iproute2 procps; }
	$(ISOLATED) $(BIN)/pytest -q tests/agents $(AGENT_TESTS)

.tools/agents/installed: make/agents.mk
	npm install --prefix $(@D) --silent --no-audit --no-fund --no-package-lock $(AGENT_CLIENTS)
	@mkdir -p $(@D)/bin && ln -sf "$$(node -p process.execPath)" $(@D)/bin/node
	@touch $@

bench-hooks: install
	@$(BIN)/python -m benchmarks.hooks
