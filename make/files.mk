# `make bench-files BENCH_OPTIONS="latency storm"` runs only those parts.
.PHONY: bench-files

bench-files: install-all
	@$(BIN)/python -m benchmarks.files $(BENCH_OPTIONS)
