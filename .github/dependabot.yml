version: 2
updates:
  - package-ecosystem: cargo
    directories: ["/", "/skills"]
    schedule:
      interval: weekly
    groups:
      # These are released together, and share their types.
      wasmtime:
        patterns: ["wasm*", "wasi*", "wit-*", "wat"]
      minor:
        update-types: [minor, patch]
  - package-ecosystem: npm
    directory: /tests/tools
    schedule:
      interval: weekly
  - package-ecosystem: pip
    directories: [/tests/tools, /tests/recall]
    schedule:
      interval: weekly
  - package-ecosystem: docker
    directory: /
    schedule:
      interval: weekly
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: weekly
