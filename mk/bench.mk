# Compares muster with its peers on lab hosts. ROWS, STORES and ROUNDS choose what runs, as in
#   make bench ROWS=new,pooled STORES=sqlite ROUNDS=5
# BENCH_FLAGS passes further flags; BENCH_FLAGS=-help lists them and the rows.
.PHONY: bench
bench: lab
	@$(GO) test -c -tags bench -o bin/bench ./bench
	@$(AS_ROOT) bin/bench -source=bench $(if $(ROWS),-rows=$(ROWS)) $(if $(STORES),-stores=$(STORES)) $(if $(ROUNDS),-rounds=$(ROUNDS)) $(BENCH_FLAGS)
