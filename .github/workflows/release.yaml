# Drafts a release for a version tag. See docs/releasing.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # The programs hold the C library, so its version is fixed along with the compiler's.
    container: docker.io/library/rust:1.95-bookworm
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: cargo xtask images
      - run: cargo xtask release --from target/dist
      - name: Check the archive against the tag, and gather the files
        shell: bash
        run: |
          name="outrigger-${GITHUB_REF_NAME#v}-linux-$ARCHITECTURE"
          tar -xzf "target/archives/$name.tar.gz"
          (cd "$name" && sha256sum --check SHA256SUMS && ./csi-provisioner --version)
          mkdir assets
          cp "target/archives/$name.tar.gz" assets/
          for image in target/images/*.tar; do
            cp "$image" "assets/$(basename "$image" .tar)-$ARCHITECTURE.oci.tar"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: assets
          if-no-files-found: error

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: assets, merge-multiple: true}
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          format: spdx-json
          output-file: assets/outrigger.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - name: Write the checksums and draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd assets && sha256sum -- *) > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md SHA256SUMS assets/*
