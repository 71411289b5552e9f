# Scenarios of the MCP conformance suite that `tackroom mcp` does not pass, and why.
server:
  # It offers tools only, and does not declare completions, resources or prompts. In `caching`,
  # the checks that fail are those on the lists of prompts and resources.
  - caching
  - completion-complete
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - sep-2164-resource-not-found
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  # These need fixture tools that return media. A skill returns WIT values, as text and JSON.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content
  # These need fixture tools that talk to the client during a call, which no skill can do. In
  # `server-stateless`, that goes for four checks, and the others pass.
  - server-stateless
  - tools-call-with-progress
  - input-required-result-basic-elicitation
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-request-state
  - input-required-result-multiple-input-requests
  - input-required-result-multi-round
  - input-required-result-missing-input-response
  - input-required-result-non-tool-request
  - input-required-result-result-type
  - input-required-result-tampered-state
  - input-required-result-capability-check
  - input-required-result-ignore-extra-params
