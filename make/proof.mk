# The long runs behind docs/guarantees.md. Pass options as in `make storm STORM='--rounds 1'`.
.PHONY: storm soak fuzz

storm: install
	$(BIN)/python -m tests.proof.storm host $(STORM)
	$(BIN)/python -m tests.proof.storm daemon $(STORM)

soak: install
	$(BIN)/python -m tests.proof.soak $(SOAK)

fuzz: install
	$(BIN)/python -m tests.proof.fuzz $(FUZZ)
