#!/bin/bash
# Unwinding of `perf record --call-graph dwarf`, judged by programs whose stacks are known, and by
# perf script.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

PROGRAMS=$ROOT/tests/programs/sampled

# build_nested FLAG...
build_nested() {
    "${COMPILER:-gcc}" -O2 -fomit-frame-pointer "$PROGRAMS/nested.c" -o nested "$@"
}

# unwind COMMAND...: leaves the files stacks and stderr.
unwind() {
    need_perf_record -e cpu-clock:u --call-graph dwarf
    perf record -q -N --no-bpf-event -m 1024 -e cpu-clock:u -c 500000 --call-graph "dwarf,${STACK:-16384}" -- "$@"
    fold
}

fold() {
    expect_exit 0 backtrail export -o out.folded
    grep -v '^\[backtrail' out.folded >stacks
}

# expect_nested_stacks: every sample in leaf has one of its three paths, and each path has some.
expect_nested_stacks() {
    local root='^_start(;[^;]+){1,2};main;outer;' library='(\[?_*[a-z][^;]*;)'
    local paths=("${root}aligned;leaf " "$root$library+compare;leaf " "$root$library{2,}handler;leaf ") path
    for path in "${paths[@]}"; do
        expect_match stacks "$path"
    done
    grep -E '(^|;)leaf ' stacks >leaves
    ! grep -Ev -e "${paths[0]}" -e "${paths[1]}" -e "${paths[2]}" leaves || fail 'those stacks never ran'
}

test_callers_of_code_with_no_frame_pointers() {
    build_nested
    unwind ./nested 150
    expect_nested_stacks
    expect_no_match stderr 'may lack|no callers'
}

# rt_sigreturn leaves its thread just past the end of the trampoline.
test_callers_of_a_system_call_that_ends_its_function() {
    need_perf_record -e raw_syscalls:sys_enter --call-graph dwarf
    build_nested
    perf record -q -N --no-bpf-event -e raw_syscalls:sys_enter --call-graph dwarf -- ./nested 1
    fold
    expect_match stacks ';main;outer;raise;[^;]+;(__restore_rt|__kernel_rt_sigreturn|libc[^;]+)[ ;]'
    expect_no_match stacks '^(\[libc|__restore_rt|\[vdso|__kernel_rt_sigreturn)'
}

test_a_pack_unwinds_without_the_program() {
    build_nested -static
    unwind ./nested 100
    backtrail pack -o run.tar.zst
    rm nested
    backtrail export run.tar.zst -o packed.folded
    cmp out.folded packed.folded
    fold
    expect_match stderr 'may lack their outer frames: they end in code that is missing'
}

test_rules_from_a_compressed_debug_frame_in_a_debug_file() {
    build_nested -g -gz -fno-asynchronous-unwind-tables
    objcopy --only-keep-debug nested nested.debug
    objcopy --strip-all --add-gnu-debuglink=nested.debug nested
    readelf -S nested.debug >sections 2>&1
    expect_match sections debug_frame
    unwind ./nested 150
    expect_nested_stacks
}

test_frame_pointers_lead_through_code_with_no_rules() {
    build_nested -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables -O0
    unwind ./nested 100
    expect_match stacks '^_start;.*;main;outer;.*;compare;leaf '
}

test_a_stack_deeper_than_its_copy_says_so() {
    build_nested
    STACK=8192 unwind ./nested 50 large
    expect_match stacks '^large;leaf '
    expect_match stderr 'lack their outer frames, since at most 8,192 bytes .* --call-graph dwarf,65528'
    STACK=32768 unwind ./nested 50 large
    expect_match stacks '^_start;.*;main;large;leaf '
    expect_no_match stacks '^large'
}

test_a_32_bit_program() {
    [ "$(uname -m)" = x86_64 ] || skip 'not an x86-64 machine'
    cat >small.c <<'END'
volatile int sink;
__attribute__((noipa)) void leaf(void) { for (int i = 0; i < 50000000; i++) sink++; }
__attribute__((noipa)) void middle(int size) { volatile char room[size]; leaf(); room[0] = 0; }
void _start(void) { middle(9); __asm__ volatile("int $0x80" : : "a"(1), "b"(0)); }
END
    gcc -m32 -O2 -static -nostdlib -fno-pie small.c -o small
    unwind ./small
    expect_match stacks '^_start;middle;leaf '
}

test_go_stacks_end_at_their_goroutines() {
    need_go system
    cat >spin.go <<'END'
package main

var sink int

//go:noinline
func leaf() {
	for i := 0; i < 50000000; i++ {
		sink++
	}
}

func main() { leaf() }
END
    CGO_ENABLED=0 "$GO" build -o spin spin.go
    unwind ./spin
    grep 'main\.leaf ' stacks | cut -d' ' -f1 >leaves
    expect_equal "$(cat leaves)" 'runtime.goexit;runtime.main;main.main;main.leaf'
}

test_arm64_with_signed_return_addresses() {
    need aarch64-linux-gnu-gcc qemu-aarch64
    COMPILER=aarch64-linux-gnu-gcc build_nested -static -mbranch-protection=pac-ret -D_GNU_SOURCE "$PROGRAMS/self_sampler.c"
    qemu-aarch64 -cpu max,pauth-impdef=on ./nested 300
    fold
    expect_nested_stacks
    expect_match stacks ';trampoline;handler;leaf '
}

test_arm64_leaf_with_no_rules_has_its_caller() {
    need aarch64-linux-gnu-gcc qemu-aarch64
    COMPILER=aarch64-linux-gnu-gcc build_nested -static -fno-omit-frame-pointer \
        -fno-asynchronous-unwind-tables -fno-unwind-tables -D_GNU_SOURCE "$PROGRAMS/self_sampler.c"
    qemu-aarch64 ./nested 200
    fold
    expect_nested_stacks
}

test_stacks_agree_with_perf_script() {
    need g++ python3
    need_perf_record -e cpu-clock --call-graph dwarf
    expect_exit 0 env LANGUAGES='C++ Python' SECONDS_EACH=0.4 "$ROOT/tests/bench/samples" agreement
    expect_equal "$(grep -c '%' stdout)" 4 rows
}

run_tests
