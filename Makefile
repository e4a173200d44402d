VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX ?= $(HOME)/.local
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

# The demo spends money only if MODEL is on the command line, not merely in the environment.
MODEL :=

export CGO_ENABLED := 0
GO_BUILD = go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build install demo test lint dist clean help

build: ## Build bin/orchestrator
	$(GO_BUILD) -o bin/orchestrator ./cmd/orchestrator

install: build ## Copy it to PREFIX/bin (~/.local/bin)
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/orchestrator "$(DESTDIR)$(PREFIX)/bin/orchestrator"

demo: build ## Deliver a change and tune, on local models; MODEL=NAME uses your own endpoint
	@scripts/demo.sh "$(MODEL)"

test: ## Install what the tests need, and run them; no key is needed
	@scripts/test.sh

lint: ## Build, vet and lint every module
	@scripts/lint.sh

dist: ## Write release archives and their checksums to dist/
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=orchestrator-$(subst /,-,$(VERSION))-$$platform; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(GO_BUILD) -o dist/$$name/orchestrator ./cmd/orchestrator; \
		cp LICENSE $(wildcard README.md) dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >checksums.txt

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile
