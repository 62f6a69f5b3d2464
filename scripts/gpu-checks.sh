#!/usr/bin/env bash
# Runs the checks that need a GPU, most at once, and prints a line for each as it ends.
#
#     scripts/gpu-checks.sh [coarse] [graphs] [custom] [hopper] [peers] [memcheck] [racecheck] [nccl]
#
# With no name, runs every part. docs/gpu.md describes the parts and the variables read here.
set -uo pipefail
build=$(realpath "${INGOT_BUILD:-$(dirname "$0")/../build}")
logs=$(realpath -m "${INGOT_CHECK_LOGS:-$build/gpu-checks}")
device=${INGOT_TEST_DEVICE:-cuda}
limit=${INGOT_CHECK_SECONDS:-600}
python=${PYTHON:-python3}
cd "$(dirname "$0")/.." || exit 1

all_parts=(peers memcheck racecheck coarse graphs custom hopper nccl)
parts=("${@:-${all_parts[@]}}")
for part in "${parts[@]}"; do
    if [[ " ${all_parts[*]} " != *" $part "* ]]; then
        echo "There is no part '$part'. The parts are: ${all_parts[*]}" >&2
        exit 2
    fi
done

mkdir -p "$logs" || exit 1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export INGOT_BUILD=$build INGOT_TEST_DEVICE=$device INGOT_CACHE=${INGOT_CACHE:-$scratch/cache}
export PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
names=()

report() {
    printf '%-4s %-26s %3d s  %s\n' "$1" "$2" "$SECONDS" "$3"
}

# pytest also succeeds if it skips every test. Its last line then begins with their count.
verdict_of() {
    if tail -n 1 "$1" | grep -qE '^=+ [0-9]+ skipped'; then
        echo skip
    else
        echo ok
    fi
}

# check NAME COMMAND...: starts the command in the background. Only a pass leaves NAME.passed.
check() {
    local name=$1 log=$logs/$1.log
    names+=("$name")
    {
        timeout --verbose --kill-after 5 "$limit" "${@:2}" >"$log" 2>&1 &
        trap 'kill $!' TERM
        if wait $!; then
            touch "$scratch/$name.passed"
            report "$(verdict_of "$log")" "$name" "$(tail -n 1 "$log")"
        else
            report FAIL "$name" "$(tail -n 1 "$log")"
        fi
    } &
}

part_coarse() {
    local program=("$build/tests/check_coarse" "$device") mode
    for mode in "" --deterministic; do
        check "coarse${mode#-}-forward" "${program[@]}" $mode 'attention/*'
        check "coarse${mode#-}-backward" "${program[@]}" $mode 'attention_*'
        check "coarse${mode#-}-rest" "${program[@]}" $mode '[!a]*' 'a[!t]*'
    done
}

part_graphs() {
    local first
    for first in 0 15 30 45 1000 1015 2000; do
        check "graphs-from-$first" "$build/tests/check_graphs" "$device" $first $((first + 15))
    done
}

part_custom() {
    check custom "$build/tests/check_custom" "$device" 0 40
}

part_hopper() {
    local capability
    capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>&1 | head -n 1)
    if [[ ! -x $build/tests/check_hopper ]]; then
        report skip hopper "$build/tests/check_hopper is absent"
    elif [[ $capability =~ ^[0-9]+\.[0-9]+$ && $capability != 9.0 ]]; then
        report skip hopper "this GPU's compute capability is $capability"
    else
        check hopper "$build/tests/check_hopper" edges
    fi
}

# check_tests NAME WORKERS FOLDER [ARGUMENT...]. Other plugins only slow each worker's start.
check_tests() {
    local workers=()
    if (($2 > 1)) && "$python" -c 'import xdist' 2>/dev/null; then
        workers=(-p xdist.plugin --numprocesses "$2" --dist worksteal)
    fi
    check "$1" env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1 "$python" -m pytest \
        --device-tests "${workers[@]}" --continue-on-collection-errors --basetemp "$3/$1" \
        -p no:cacheprovider --verbose --tb=short --durations=5 "${@:4}"
}

part_peers() {
    check_tests peers $((($(nproc) + 1) / 2)) "$scratch" \
        --ignore=tests/peers/test_{parallel,parallel_experts,launch,profile_ranks}.py
}

# Ranks that share a GPU take turns on it for every collective, so these wait for the other parts.
# Their runs, with traces and reports, stay beside the logs.
part_nccl() {
    wait
    check nccl-collectives env NCCL_DEBUG="${NCCL_DEBUG:-WARN}" mpirun --allow-run-as-root \
        --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader -n 2 \
        "$build/tests/check_collectives" "$device"
    wait
    if [[ -e $scratch/nccl-collectives.passed ]]; then
        check_tests nccl-layouts $((($(nproc) + 3) / 4)) "$logs" \
            tests/peers/test_parallel{,_experts}.py
        check_tests nccl-profile 1 "$logs" tests/peers/test_profile_ranks.py
        check_tests nccl-two-hosts 1 "$logs" tests/peers/test_launch.py
    fi
}

# A Qwen3 with heads of 64, which cuDNN takes, around a tokenizer that the tests keep.
write_tiny_model() {
    mkdir "$scratch/model"
    cp tests/peers/checkpoint_v1/base/{tokenizer*.json,chat_template.jinja} "$scratch/model"
    cat >"$scratch/model/config.json" <<'END'
{"model_type": "qwen3", "vocab_size": 264, "hidden_size": 128, "intermediate_size": 176,
 "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64,
 "tie_word_embeddings": true}
END
}

# sanitize_model TOOL PRECISION [OPTION...]
sanitize_model() {
    local sanitizer=(compute-sanitizer --tool "$1" --error-exitcode 1 "${@:3}" "$build/ingot")
    local keys=("model=$scratch/model" init=random "device=$device" "precision=$2" threads=2)
    check "$1-train-$2" "${sanitizer[@]}" train "${keys[@]}" "output_dir=$scratch/$1-$2" \
        dataset=tests/peers/checkpoint_v1/chats.jsonl packing=false batch_size=2 max_steps=2
    check "$1-generate-$2" "${sanitizer[@]}" generate "${keys[@]}" prompt=Hello max_new_tokens=4
}

part_memcheck() {
    sanitize_model memcheck bf16
    sanitize_model memcheck fp32
    sanitize_model memcheck fp8_delayed
    check memcheck-graphs compute-sanitizer --tool memcheck --error-exitcode 1 \
        "$build/tests/check_graphs" "$device" 60 64
    check memcheck-custom compute-sanitizer --tool memcheck --error-exitcode 1 \
        "$build/tests/check_custom" "$device" 40 50
}

# NVIDIA's own kernels are left out: they are not ours to mend, and take most of the time.
part_racecheck() {
    local ours=() library
    for library in nvjet xmma cutlass cublas cudnn; do
        ours+=(--kernel-name-exclude "kns=$library")
    done
    sanitize_model racecheck fp32 "${ours[@]}"
    check racecheck-graphs compute-sanitizer --tool racecheck --error-exitcode 1 "${ours[@]}" \
        "$build/tests/check_graphs" "$device" 64 66
    check racecheck-custom compute-sanitizer --tool racecheck --error-exitcode 1 \
        "$build/tests/check_custom" "$device" 57 67
    # With NVIDIA's FP8 kernels left out, the sanitizer itself fails.
    check racecheck-8-bits compute-sanitizer --tool racecheck --error-exitcode 1 \
        "$build/tests/check_graphs" "$device" 1001 1003
}

trap 'kill $(jobs -p) 2>/dev/null; wait; exit 130' INT TERM
write_tiny_model
for part in "${all_parts[@]}"; do
    if [[ " ${parts[*]} " == *" $part "* ]]; then
        "part_$part"
    fi
done
wait

failures=0
for name in "${names[@]}"; do
    if [[ ! -e $scratch/$name.passed ]]; then
        failures=$((failures + 1))
        printf '\n== %s\n' "$logs/$name.log"
        grep -av -e '^ok ' -e ' PASSED ' "$logs/$name.log" | tail -n 15 | cut -c 1-240
    fi
done
printf '\n%d of %d checks failed, in %d s; the logs are in %s\n' \
    "$failures" "${#names[@]}" "$SECONDS" "$logs"
((failures == 0))
