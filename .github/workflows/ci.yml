name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * *"

permissions:
  contents: read

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    # Debian 13 has bubblewrap 0.11, whose overlays need a privileged container.
    container:
      image: rust:1.100-trixie
      options: --privileged
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version-file: tests/tools/package.json
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
      - run: make dist
      - uses: actions/upload-artifact@v7
        with:
          name: tackroom
          path: target/dist/*.tar.gz

  # An advisory can appear on any day, so this runs by the clock and holds up no unrelated change.
  advisories:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    container: rust:1.100-trixie
    steps:
      - uses: actions/checkout@v7
      - run: cargo install --locked cargo-audit
      - run: cargo audit --deny unsound --file Cargo.lock
      - run: cargo audit --deny unsound --file skills/Cargo.lock
