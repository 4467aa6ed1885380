# shellcheck shell=bash
# Judges native stacks by libgcc's unwinder in the traced program, and by addr2line. Source it after
# emulate.sh.

# shellcheck disable=SC2034
SOURCES=$ROOT/tests/programs/stacks

# true_stacks [inline]: turns what mark printed into what stacks-at prints.
true_stacks() {
    local file
    for file in ./program ./first.so ./second.so; do
        [ ! -f $file ] || awk -v file=$file '$1 == file { print $2 }' marks | sort -u |
            "${ADDR2LINE:-addr2line}" -afiCse $file | sed "s|^0x0*|$file |; s|\.cold$||"
    done >names
    awk -v inline="${1:-}" -v is_called="${TRAMPOLINE_CALLS:-}" '
        FILENAME == "names" {
            if ($1 ~ /^\.\//) { place = $0; line = 0 }
            else if (line++ % 2 == 0) names[place] = $0 (inline && line > 1 ? " " names[place] : "")
            next
        }
        $1 == "signal" { sub(/^[^ ]* /, "[signal] ", stack); next }
        $1 != "end" { file = $1; sub(/.*\//, "", file); stack = ($0 in names ? names[$0] : file) " " stack; next }
        # makecontext only pretends that its trampoline has called the function.
        !is_called { sub(/^libc.so.6 coroutine/, "coroutine", stack) }
        { sub(/ $/, "", stack); print stack; stack = "" }' names marks
}

# record SETTINGS SCENE...
record() {
    need qemu-x86_64 qemu-aarch64 addr2line
    emulate "branches=0,$1" ./program "${@:2}"
    mv stdout marks
}

our_stacks() {
    stacks-at "$1" mark "${@:2}" | sed -E 's/\[(syscall|interrupt|[a-z]+ (abort|fault))\]/[signal]/g'
}

# keep_own_frames FILE...: a library has inlined calls too, if its debug file is installed.
keep_own_frames() {
    local file
    for file; do
        awk 'FILENAME == "names" { own[$0]; next }
             { for (i = 1; i <= NF; i++) if ($i in own) printf "%s%s", $i, i < NF ? " " : "\n" }' names "$file" >own
        mv own "$file"
    done
}

# expect_stacks RECORDING [inline]: those in the file wanted, with no repairs.
expect_stacks() {
    (($(wc -l <wanted) >= 10)) || fail "too few stacks"
    our_stacks "$@" >got
    [ $# = 1 ] || keep_own_frames got wanted
    diff got wanted >difference || fail "$*: $(head -n 20 difference)"
    backtrail report --json "$1" >report.json
    expect_equal "$(jq .repairs report.json)" 0
}

expect_true_stacks() {
    true_stacks "${@:2}" >wanted
    expect_stacks "$@"
}

expect_same_for_any_jobs() {
    local jobs
    for jobs in 1 5; do
        backtrail export "$1" -j $jobs --max-slices 3000 -o $jobs.json
    done
    cmp 1.json 5.json
}
