.PHONY: demo

# Checksums Go's own source on a local tree, and kills a node master midway.
demo: build
	go run -trimpath -buildvcs=false ./demo -bin bin -dir "$$(go env GOROOT)"
