FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN GOARCH=$TARGETARCH GOFLAGS=-trimpath sh scripts/image-files /image

FROM scratch
LABEL org.opencontainers.image.title=Sluice \
      org.opencontainers.image.source=https://github.com/sluice/sluice \
      org.opencontainers.image.licenses=MIT
COPY --from=build /image/root/ /
COPY --from=build --chown=65532:65532 /image/writable/ /
USER 65532:65532
# Not a VOLUME: an anonymous one would pass for a mount, and the next container would not get it.
WORKDIR /data
ENV PATH=/usr/local/bin SLUICE_HTTP_ADDRESS=0.0.0.0:4195 SLUICE_REQUIRE_MOUNT=1
EXPOSE 4195
HEALTHCHECK --interval=10s --timeout=15s --start-period=30s CMD ["connect", "status"]
ENTRYPOINT ["connect"]
CMD ["run", "/etc/sluice/config.yaml"]
