#!/bin/bash
# dist.sh FOLDER: builds the release files into FOLDER. `make dist` calls it.
set -euo pipefail

mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --dirty --match 'v[0-9]*' 2>/dev/null ||
	TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M --format=0.0.0+%cd.%h)}
version=${version#v}

rm -f "$out"/muster_* "$out/SHA256SUMS"
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	binary=$out/muster_${version}_${os}_$arch
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch "${GO:-go}" build -trimpath -ldflags "-s -w -X main.version=$version" -o "$binary" ./cmd/muster
	[[ $os != linux ]] || deploy/debian/build.sh "$binary" "$version" "$arch" "$out/muster_${version}_$arch.deb"
done
cd "$out"
sha256sum muster_* | tee SHA256SUMS
