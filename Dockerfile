# The default target holds muster alone. `--target ansible` adds Ansible, for playbook stages.
ARG GO_IMAGE=docker.io/library/golang:1.27
ARG BASE_IMAGE=docker.io/library/debian:13-slim

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /muster ./cmd/muster

FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/muster muster \
 && install -d -o muster -g muster -m 700 /var/lib/muster
COPY --from=build /muster /usr/bin/muster
COPY deploy/muster.yaml /etc/muster/muster.yaml
ENV MUSTER_CONFIG=/etc/muster/muster.yaml
WORKDIR /var/lib/muster
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["/usr/bin/muster"]
CMD ["serve"]

FROM runtime AS ansible
USER 0
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ansible-core openssh-client \
 && rm -rf /var/lib/apt/lists/*
ENV LANG=C.UTF-8
USER 10001:10001

FROM runtime
