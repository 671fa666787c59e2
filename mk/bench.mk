.PHONY: bench

# For example: make bench BENCH='-rows rate,latency -peers='
BENCH ?= -plot docs/performance.svg

# The peers need root. The program is built outside bin/, which holds only what is shipped.
bench: build
	go run -trimpath -buildvcs=false ./bench $(BENCH)
