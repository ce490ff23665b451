# The same flags everywhere, so that our programs, the tests and the lab's artifacts share one build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

PROGRAMS := cke ckecli cke-node cke-lab

.PHONY: build artifacts demo lint test mtest simulate clean

build:
	go build -ldflags='-s -w' -o bin/ $(addprefix ./cmd/,$(PROGRAMS))

artifacts: build
	bin/cke-lab artifacts $(if $(VERSION),--kubernetes-version $(VERSION))

clean:
	rm -rf bin dist
