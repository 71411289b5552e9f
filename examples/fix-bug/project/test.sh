#!/usr/bin/env bash
# Compares the report for each data/NAME.csv with data/NAME.expected.
status=0
for input in data/*.csv; do
  if [ "$(bash report.sh "$input" 2>&1)" = "$(cat "${input%.csv}.expected")" ]; then
    echo "ok    $input"
  else
    echo "FAIL  $input"
    status=1
  fi
done
exit $status
