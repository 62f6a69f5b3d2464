#!/usr/bin/env bash
# Generates shapes in FOLDER, teaches a tiny FLUX to draw them, and then rewards it for contrast.
# Keys, such as seed=1, go to both recipes. Run again, it resumes.
set -euo pipefail

if [[ $# == 0 || $1 == -* || $1 == *=* ]]; then
    echo "usage: $0 FOLDER [KEY=VALUE]..." >&2
    exit 2
fi
out=$1
shift

root=$(realpath "$(dirname "$0")/..")
PATH=${INGOT_BUILD:-$root/build}:$PATH

python3 -B "$root/recipes/shapes/prepare.py" "$out/shapes"
ingot train "$root/recipes/shapes-flow.yaml" model="$out/shapes/pipeline" \
    dataset="$out/shapes/images/metadata.jsonl" output_dir="$out/shapes-flow" "$@"
ingot train "$root/recipes/shapes-grpo.yaml" model="$out/shapes-flow/model" \
    dataset="$out/shapes/train.txt" eval_dataset="$out/shapes/test.txt" \
    output_dir="$out/shapes-grpo" "$@"
echo "The pictures are in $out/shapes-flow/report.html and $out/shapes-grpo/report.html"
