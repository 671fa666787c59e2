# The image of a Kubernetes pool's nodes (kubernetes.image), which also runs any daemon in a pod.
# Tasks on such a node run inside it, so add what they need: build FROM this image, or copy its
# /usr/local/bin into your own. The programs are static, and a pool needs only /bin/sh beside them.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN GOARCH=$TARGETARCH make build

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/ /usr/local/bin/
RUN install -d -o 65532 -g 65532 /var/lib/tasktier
USER 65532:65532
WORKDIR /var/lib/tasktier
CMD ["tiermaster", "--set", "data.dir=/var/lib/tasktier/data"]
