# shellcheck shell=bash
# shellcheck disable=SC2034 # the benchmarks use `missed`
# Sourced after test.sh by the benchmarks: a scratch folder, timing, and rows of results.
# BENCH_INPUTS names a folder that keeps the inputs between runs.

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
INPUTS=$(realpath -m "${BENCH_INPUTS:-$SCRATCH/inputs}")
mkdir -p "$INPUTS"
cd "$SCRATCH" || exit
export PERF_BUILDID_DIR=$INPUTS/debug BACKTRAIL_INDEX_DIR=$SCRATCH/index
RUNS=${RUNS:-5}
missed=0

# A benchmark cannot pass without having run.
skip() {
    fail "$*"
}

# race NAME=FUNCTION...: runs them in turn, RUNS times, and leaves each one's median in ${median[NAME]}.
# Each run starts with no index, unless it names another folder for them.
declare -A median
race() {
    local run entry start
    for entry; do rm -f "times-${entry%%=*}"; done
    for ((run = 0; run < RUNS; run++)); do
        for entry; do
            rm -rf out.* index
            start=$EPOCHREALTIME
            ${entry#*=} >stdout 2>stderr || fail "${entry#*=} failed: $(cat stderr)"
            echo "$start $EPOCHREALTIME" >>"times-${entry%%=*}"
        done
    done
    for entry; do
        median[${entry%%=*}]=$(awk '{ print $2 - $1 }' "times-${entry%%=*}" | sort -g | sed -n "$(((RUNS + 1) / 2))p")
    done
}

# row WHAT INPUT VALUE RELATION TARGET UNIT [DETAIL]
row() {
    local verdict=''
    awk "BEGIN { exit !($3 $4 $5) }" || verdict=MISSED missed=1
    printf '%-44s %-14s %7.2f%s  (%s %s%s) %s %s\n' "$1" "$2" "$(awk "BEGIN { print $3 }")" "$6" "$4" "$5" "$6" "${7:-}" "$verdict"
}

# ratio WHAT INPUT OURS THEIRS TARGET: how many times as fast as THEIRS the entry OURS was.
ratio() {
    row "$1" "$2" "${median[$4]} / ${median[$3]}" '>=' "$5" x "$(printf '%.3fs against %.3fs' "${median[$3]}" "${median[$4]}")"
}
