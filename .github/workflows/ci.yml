name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian 13 has bubblewrap 0.11, whose overlays need a privileged container.
    container:
      image: rust:1.95-trixie
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: tackroom
          path: target/dist/*.tar.gz
