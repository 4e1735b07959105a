# One program's image, for building several architectures with your own tools:
#
#   docker buildx build --file Containerfile --platform linux/amd64,linux/arm64 \
#     --build-arg PROGRAM=csi-provisioner --tag REGISTRY/csi-provisioner:0.1.0 .
#
# Each architecture is compiled natively or under emulation.
ARG PROGRAM=csi-provisioner

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /outrigger
COPY . .
RUN cargo xtask dist

# An entry point cannot hold a variable, so each program has a stage of its own.
FROM scratch AS csi-attacher
COPY --from=build /outrigger/target/dist/csi-attacher /
ENTRYPOINT ["/csi-attacher"]

FROM scratch AS csi-external-health-monitor-controller
COPY --from=build /outrigger/target/dist/csi-external-health-monitor-controller /
ENTRYPOINT ["/csi-external-health-monitor-controller"]

FROM scratch AS csi-node-driver-registrar
COPY --from=build /outrigger/target/dist/csi-node-driver-registrar /
ENTRYPOINT ["/csi-node-driver-registrar"]

FROM scratch AS csi-provisioner
COPY --from=build /outrigger/target/dist/csi-provisioner /
ENTRYPOINT ["/csi-provisioner"]

FROM scratch AS csi-resizer
COPY --from=build /outrigger/target/dist/csi-resizer /
ENTRYPOINT ["/csi-resizer"]

FROM scratch AS csi-snapshotter
COPY --from=build /outrigger/target/dist/csi-snapshotter /
ENTRYPOINT ["/csi-snapshotter"]

FROM scratch AS livenessprobe
COPY --from=build /outrigger/target/dist/livenessprobe /
ENTRYPOINT ["/livenessprobe"]

FROM scratch AS local-driver
COPY --from=build /outrigger/target/dist/local-driver /
ENTRYPOINT ["/local-driver"]

FROM scratch AS outrigger
COPY --from=build /outrigger/target/dist/outrigger /
ENTRYPOINT ["/outrigger"]

FROM scratch AS snapshot-controller
COPY --from=build /outrigger/target/dist/snapshot-controller /
ENTRYPOINT ["/snapshot-controller"]

FROM ${PROGRAM}
