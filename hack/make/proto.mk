.PHONY: proto
proto: tools-generate ## Regenerate the envd client and server stubs from their .proto files
	cd internal/sandbox/envd && PATH="$(CURDIR)/.tools/bin:$$PATH" buf generate
