#!/usr/bin/env bash
# Checks that each folder under src/ includes only itself and the folders before it in this order.
set -euo pipefail
cd "$(dirname "$0")/../src"

order="base formats document text data sandbox tools graph tile triton device jit comm compiler runtime nn models imaging rollout agent train export rl flow serve api doctor compare cli"

find . -type f -printf '%P\0' | xargs -0 awk -v order="$order" '
    function complain(cause) {
        print "src/" FILENAME ":" FNR ": " cause
        failed = 1
    }
    BEGIN {
        for (count = split(order, folders); count > 0; count--) {
            rank[folders[count]] = count
        }
    }
    FNR == 1 {
        own = substr(FILENAME, 1, index(FILENAME, "/") - 1)
        if (!(own in rank)) {
            complain("this folder has no place in scripts/check_folders.sh")
        }
    }
    own in rank && /^[ \t]*#[ \t]*include/ && match($0, /["<][^\/">]*\//) {
        used = substr($0, RSTART + 1, RLENGTH - 2)
        if (used == "..") {
            complain("include headers by their path from src/")
        } else if (used in rank && rank[used] > rank[own]) {
            complain(own " may not include " used ", which comes after it")
        } else if (own == "nn" && used in rank && used !~ /^(base|graph|nn)$/) {
            complain("nn may include only base and graph")
        }
    }
    END {
        exit failed
    }'
