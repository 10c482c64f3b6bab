#!/usr/bin/env bash
# Redraw the pictures in images/, setting up .venv first if need be.
#
#   ./reproduce.sh                              every picture
#   ./reproduce.sh --quick                      a smoke run of the chart; images/ is left alone
#   ./reproduce.sh --reduce lda --no_deskew     the chart with these options, to a file of its own
set -euo pipefail
cd "$(dirname "$0")"

quick=false
extra=()
for argument in "$@"; do
  case $argument in
    --quick) quick=true ;;
    -h | --help) sed -n '2,6s/^# \{0,1\}//p' "$(basename "$0")" && exit ;;
    *) extra+=("$argument") ;;
  esac
done

python=.venv/bin/python
if ! "$python" -c "import click, matplotlib, pandas, sklearn, tqdm" 2> /dev/null; then
  echo "Setting up .venv" >&2
  "${PYTHON:-python3}" -m venv .venv
  "$python" -m pip install --quiet -e ".[bench]"
fi

if $quick; then
  echo "A smoke run on 2,000 images: its times mean nothing." >&2
  chart=$(mktemp -d)/accuracy.png
  extra=(--limit 2000 ${extra[@]+"${extra[@]}"})
elif [ ${#extra[@]} -gt 0 ]; then
  chart=images/accuracy-$(printf %s "${extra[*]}" | tr -cs 'A-Za-z0-9_.' - | sed 's/^-//').png
else
  chart=images/accuracy.png
fi
"$python" -m benchmarks.accuracy_chart --plot "$chart" ${extra[@]+"${extra[@]}"}
echo "Wrote $chart"
[ "$chart" = images/accuracy.png ] || exit 0

"$python" -m benchmarks.figures images
for experiment in logic_gates count_ones pretraining; do
  "$python" -m "experiments.$experiment" --plot "images/$experiment.png"
done
