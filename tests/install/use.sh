#!/usr/bin/env bash
# use.sh PREFIX PART... uses an installed ingot as its user would, in an empty folder.
# The parts: program, library, manual. The caller has put PREFIX in PATH and the like, if need be.
set -euo pipefail
prefix=$1
here=$(dirname "$(realpath "$0")")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# expect PATTERN COMMAND... fails unless the command succeeds and prints a match.
expect() {
    local printed
    printed=$("${@:2}")
    if ! grep -E -m 1 -- "$1" <<<"$printed"; then
        printf '%s: expected /%s/, found:\n%s\n' "${*:2}" "$1" "$printed" >&2
        return 1
    fi
}

program() {
    local data=$prefix/share/ingot
    expect "^$prefix/bin/ingot$" command -v ingot
    ingot train "$data/recipes/demo-offline.yaml" output_dir=out
    expect 'language models' ingot generate model=out/model prompt="What is ingot?" temperature=0
    "$data/scripts/arithmetic.sh" solved >solved.jsonl
    ingot train "$data/recipes/arithmetic-scratch-sft.yaml" dataset=solved.jsonl max_steps=2
    ingot kernel "$data/examples/triton/add.py" count=100 grid=1 BLOCK_SIZE=128 \
        {x,y,out}="fp32[count]"
}

library() {
    cp "$prefix/share/ingot/examples/new_model.c" .
    # shellcheck disable=SC2046
    cc new_model.c $(pkg-config --cflags --libs ingot) -lm -o by_pkg_config
    expect 'loss 0\.0' ./by_pkg_config

    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(ingot 0.1 REQUIRED)
add_executable(by_cmake new_model.c)
target_link_libraries(by_cmake PRIVATE ingot::ingot m)
END
    cmake -S . -B build
    cmake --build build
    expect 'loss 0\.0' build/by_cmake
}

manual() {
    local shell
    expect 'The peak learning rate' man ingot
    touch run.yaml chats.jsonl
    for shell in bash zsh fish; do
        expect 'ingot train run.yaml learning_rate=1 task=dpo dataset=chats.jsonl' \
            python3 "$here/type_into.py" "$shell" $'ingot tr\trun\tlearn\t1 task=dp\tdataset=ch\t'
    done
}

for part in "${@:2}"; do
    "$part"
done
