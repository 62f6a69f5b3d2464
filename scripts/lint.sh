#!/usr/bin/env bash
# Runs every static check, and fails at the end if any did. The argument is a configured build folder.
set -euo pipefail
build=$(realpath "${1:-build}")
cd "$(dirname "$0")/.."

failed=()
check() {
    echo "-- $1"
    "${@:2}" || failed+=("$1")
}

# Takes what the build compiles, which leaves out kernels/: those are fragments, joined at run time.
# The analyzer runs a tenth faster in huge pages, and a process takes as long to start as to parse.
tidy() {
    sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' "$build/compile_commands.json" |
        grep -v '/embedded_[^/]*$' | sort -u |
        GLIBC_TUNABLES=glibc.malloc.hugetlb=1 xargs -d '\n' -n 12 -P "$(nproc)" \
            clang-tidy -p "$build" --quiet --extra-arg="-isystem$PWD/tests/support/analyzer" \
            --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang \
            --extra-arg="max-nodes=${INGOT_ANALYZER_NODES:-225000}" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

scripts/install.sh lint
check "folder order" scripts/check_folders.sh
check formatting scripts/format.sh --check
venv=$(scripts/venv.sh tests/requirements-format.txt)
check ruff "$venv/bin/ruff" check --quiet
if [[ -d bench && -n $(find bench -name '*.py') ]]; then
    venv=$(scripts/venv.sh tests/requirements.txt)
    # Nearly all of its work is on the environment's packages, so its cache is kept with those.
    check mypy "$venv/bin/python" -m mypy --cache-dir "$venv/mypy-cache" bench python recipes src
fi
# Last, as it alone can use every core.
check clang-tidy tidy

if ((${#failed[@]} > 0)); then
    printf 'Failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
