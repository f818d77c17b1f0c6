# Real servers for the sources kubernetes, s3, oci and package. The tests start and stop them.
# Needs Debian or Ubuntu with micromamba, npm and openssl. Nothing is installed outside .tools/.
SERVICES := .tools/services
SERVICE_TOOLS := $(addprefix $(SERVICES)/,$(addsuffix /installed,conda debian npm python))

.PHONY: test-services bench-sources install-services

test-services: install install-services
	$(BIN)/pytest -q tests/services

# For example: make bench-sources SOURCES='linear slack'
bench-sources: install install-services
	@$(BIN)/python -m benchmarks.sources $(SOURCES)

install-services: $(SERVICE_TOOLS)

$(SERVICES)/conda/installed:
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels -c conda-forge \
		kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 seaweedfs=4.18
	@touch $@

# Unpacked, not installed: the package would start a registry on every interface.
$(SERVICES)/debian/installed:
	@mkdir -p $(@D)
	cd $(@D) && (apt-get -qq download docker-registry \
		|| (apt-get -qq update && apt-get -qq download docker-registry))
	dpkg --extract $(@D)/docker-registry_*.deb $(@D)
	@touch $@

$(SERVICES)/npm/installed:
	npm install --silent --prefix $(@D) --no-audit --no-fund --no-package-lock --ignore-scripts \
		verdaccio@6.8.0
	@touch $@

$(SERVICES)/python/installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python 'pypiserver[passlib]==2.4.3' pip==26.3.1
	@touch $@
