# Builds dist/: a static binary for each of PLATFORMS, a .deb for each Linux one, and SHA256SUMS.
# VERSION defaults to the nearest tag, or to the commit's date and id.
.PHONY: dist
dist:
	GO='$(GO)' VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' deploy/dist.sh dist
