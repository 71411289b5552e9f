"""Prints the median seconds for Extism to make a fresh instance of a compiled plugin, and call it."""

import statistics
import time

from extism.extism import CompiledPlugin, Plugin

# It hands its input back without copying it, which no real plugin beats.
ECHO = b"""(module
  (import "extism:host/env" "input_offset" (func $offset (result i64)))
  (import "extism:host/env" "input_length" (func $length (result i64)))
  (import "extism:host/env" "output_set" (func $output (param i64 i64)))
  (memory 17)
  (func (export "echo") (result i32) (call $output (call $offset) (call $length)) (i32.const 0)))"""

compiled, times = CompiledPlugin(ECHO, functions=[]), []
for _ in range(2000):
    started = time.perf_counter()
    plugin = Plugin(compiled)
    assert plugin.call("echo", "hello") == b"hello"
    del plugin
    times.append(time.perf_counter() - started)
print(statistics.median(times))
