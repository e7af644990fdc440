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
        # A Linux binary needs a glibc as new as its builder's.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --component llvm-tools && rustup default 1.95 && pip install maturin
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes nginx-light
          scripts/pgo maturin build --out wheels
      # The training run needs Linux.
      - if: runner.os != 'Linux'
        run: maturin build --out wheels
      - run: |
          python -m venv installed && installed/bin/pip install wheels/*.whl
          test "v$(installed/bin/waypost --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
          scripts/archive installed/bin/waypost archives
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: |
            wheels
            archives

  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md." archives/*
        env:
          GH_TOKEN: ${{ github.token }}

  image:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    environment: release
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - run: |
          image=${IMAGE:?set the repository variable IMAGE, as REGISTRY/OWNER/NAME}:${GITHUB_REF_NAME#v}
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --tag "$image" . && docker push "$image"
          docker build --tag "$image-python" --target python . && docker push "$image-python"
        env:
          IMAGE: ${{ vars.IMAGE }}
          TOKEN: ${{ github.token }}
