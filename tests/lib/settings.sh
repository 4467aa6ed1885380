# shellcheck shell=bash
# Judges one run of a marked program under every setting of the emulator that stands for a way of
# Linux or of a trace unit, each with three kinds of timing. Source it after test.sh.

TIMINGS=(cyc mtc tsc)

# settings_choose amd64|arm64
settings_choose() {
    SETTINGS=(default interrupts=10 swaps=0 layout=thread lose=200000)
    [ "$1" = amd64 ] || SETTINGS+=('sink=shared,sink-size=1024M' 'sink=shared,sink-size=64K' sink=trbe
        'sink=trbe,collide=20000' ids=withheld ids=zero virtual-counter=0 'virtual-counter=0,ids=withheld')
    SETTINGS_MACHINE=$1
}

# Prints why a SETTING with a TIMING can leave gaps, or nothing if it must leave none.
why_gaps() {
    case $SETTINGS_MACHINE:$2:$1 in
    *:lose=*) echo 'a full ring loses trace' ;;
    *sink-size=64K) echo 'a sink that wraps loses trace' ;;
    *collide=*) echo 'a TRBE loses trace when it wraps' ;;
    *virtual-counter=0,ids=withheld) echo 'neither IDs nor times tell swapped threads apart' ;;
    *:swaps=0 | *:layout=thread) ;;
    amd64:mtc:* | amd64:tsc:*) echo 'a swap of threads can fall between two time packets' ;;
    esac
}

# What to add to --emulate.
settings_outputs() {
    local setting timing
    for setting in "${SETTINGS[@]}"; do
        for timing in "${TIMINGS[@]}"; do
            printf ',also=%s.%s.data,timing=%s,%s' "${setting//[,=]/_}" "$timing" "$timing" "${setting/default/seed=1}"
        done
    done
}

# Judges those outputs by the file truth, adds the counts to those of earlier runs, and removes them.
settings_judge() {
    local setting timing
    for setting in "${SETTINGS[@]//[,=]/_}"; do
        for timing in "${TIMINGS[@]}"; do
            accuracy "$setting.$timing.data" truth >>"$setting.$timing.scores"
            rm "$setting.$timing.data"
        done
    done
}

# settings_row SETTING TIMING. Of the runs with no gap, it gives the worst; a resume that was not found
# counts against every score. Those with gaps are summed, and are held to the targets of a recording
# that starts mid-run, where their times are exact enough to pair them with the truth.
settings_row() {
    jq -rs --arg setting "$1" --arg timing "$2" --arg why "$(why_gaps "$1" "$2")" '
        def pad($width): " " * ($width - length) + .;
        def cell($target): if . == null then "- " else
            "\(. * 10 | floor / 10)\(if . < $target then "*" else " " end)" end | pad(8);
        def worst(score): map((.paired[1] - .paired[0]) as $lost | score |
            select(.[1] + $lost > 0) | 100 * .[0] / (.[1] + $lost)) | min;
        def sum(score): map(score) | transpose | map(add) | if .[1] > 0 then 100 * .[0] / .[1] else null end;
        map(select(.lost == 0)) as $whole | map(select(.lost > 0)) as $gapped |
        ($gapped | if $timing == "cyc" and ($setting | test("virtual") | not) then . else [] end) as $timed |
        ($setting + " " * 31)[:31] + $timing + ($whole | length | tostring | pad(6)) +
        ($whole | (worst(.ids) | cell(100)) + (worst(.stacks) | cell(99.9)) + (worst(.wakers) | cell(99.9))) +
        ("\($gapped | length)\(if $gapped != [] and $why == "" then "*" else " " end)" | pad(6)) +
        if $gapped == [] then "" else ($gapped | sum(.paired) | cell(0)) +
            ($timed | (sum(.exact_ids) | cell(100)) + (sum(.frames) | cell(99))) + " " + $why end |
        sub(" +$"; "")' "${1//[,=]/_}.$2.scores"
}

# Fails if a figure misses its target, or a setting has gaps with no reason for them.
settings_table() {
    local setting timing
    printf '%-36s%-30s%s\n' Marked 'Whole: the worst run' 'With gaps: all runs'
    printf '%-28s%6s%6s%7s %7s %7s %5s %7s %7s %7s  %s\n' setting timing runs ids stacks waker runs found ids frames why
    for setting in "${SETTINGS[@]}"; do
        for timing in "${TIMINGS[@]}"; do
            settings_row "$setting" "$timing" || echo "$setting $timing was not judged*"
        done
    done | tee settings.table
    ! grep -qF '*' settings.table
}
