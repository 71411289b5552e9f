#!/usr/bin/env bash
# Prints sales by region, from a CSV file with the columns region,product,amount.
set -euo pipefail

file=${1:?usage: report.sh FILE}
declare -A totals
rows=0

while IFS=, read -r region _ amount; do
  if ! [[ $amount =~ ^[0-9]+$ ]]; then
    echo "report: row $((rows + 1)) has no valid amount" >&2
    exit 1
  fi
  totals[$region]=$((${totals[$region]:-0} + amount))
  rows=$((rows + 1))
done < <(tail -n +2 "$file")

for region in "${!totals[@]}"; do
  echo "$region: ${totals[$region]}"
done | sort
echo "rows: $rows"
