#!/bin/bash
# Every form of input, good and broken, and the search for its code.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# expected CASE KEY
expected() {
    jq -cS --arg case "$1" ".[] | select(.case == \$case).$2" "$CORPUS/expected.json"
}

test_record_counts_of_real_files() {
    need_corpus
    local name wanted count=0
    for name in $(jq -r '.[] | select(.records).case' "$CORPUS/expected.json"); do
        wanted=$(expected "$name" records)
        backtrail info --json "$CORPUS/$name" >info.json
        expect_json info.json ".records == $wanted"
        expect_equal "$(backtrail dump --records "$CORPUS/$name" | wc -l)" "$(jq add <<<"$wanted")"
        count=$((count + 1))
    done
    expect_equal $count 15
}

test_packet_counts_and_missing_code_of_a_real_trace() {
    need_corpus
    backtrail info --json --packets "$CORPUS/pt/laptop-echo/perf.data" >info.json
    expect_json info.json ".packets == .packets + $(expected pt/laptop-echo packets)"
    expect_json info.json '[.streams[].cpu] == [0, 3] and .clock == "ns"'
    backtrail info "$CORPUS/pt/laptop-echo/perf.data" >info.txt
    expect_match info.txt 'missing +/lib64/libc-2.23.so: not found \(build ID 93fdba25'
}

test_standard_input_as_a_pipe_and_as_a_file() {
    need_corpus
    local name file
    for name in perf/pipe-zstd2-6.16.data perf/zstd.data; do
        file=$CORPUS/$name
        backtrail info --json - < <(cat "$file") >piped.json
        expect_json piped.json ".records == $(expected $name records)"
        backtrail info --json -i - <"$file" | cmp - piped.json
    done
}

test_directory_form_has_the_samples_that_perf_finds() {
    need_perf_record --threads -e cpu-clock
    build_names names
    perf record -q -N --threads -z -e cpu-clock -c 100000 -o folder ./names 200000
    backtrail info --json folder >info.json
    expect_json info.json '.form == "perf.data (directory)" and .records.SAMPLE > 0'
    expect_json info.json ".records.SAMPLE == $(perf script -i folder -F ip | wc -l)"
    expect_exit 0 backtrail info folder/data
    expect_match stderr 'lacks the data.N files'
}

test_what_is_no_recording_gets_its_own_message() {
    expect_exit 1 backtrail info
    expect_match stderr 'cannot open perf.data: No such file'
    : >empty
    echo 'some words of text' >text
    printf '2ELIFREP%0200d' 0 >swapped
    printf 'PERFILE2\x68\0\0\0\0\0\0\0' >header
    mkdir folder
    gzip -k text
    tar cf plain.tar text
    local name message
    while read -r name message; do
        expect_exit 1 backtrail info "$name"
        expect_match stderr "$name $message"
        expect_match stderr 'hint: '
    done <<-EOF
		empty is empty
		text is not a recording
		swapped .*big-endian
		header is cut short
		folder is a folder, but not a recording
		text.gz .*no tar archive
		plain.tar is an archive, but not a pack
		/dev/zero is a device
		$BUILD/backtrail is a program
	EOF
}

test_a_file_cut_anywhere_is_read_with_a_warning_or_refused() {
    need_corpus
    local file size status
    for file in pt/laptop-echo/perf.data perf/zstd2.data; do
        size=$(stat -c %s "$CORPUS/$file")
        for cut in 5 50 200 $(seq 1001 $((size / 20)) "$size") $((size - 1)); do
            head -c "$cut" "$CORPUS/$file" >cut.data
            status=0
            backtrail info --packets cut.data >stdout 2>stderr || status=$?
            [ $status -le 1 ] || fail "exit $status at $cut bytes of $file"
            expect_match stderr 'cut.data is cut short'
        done
    done
    head -c 100000 "$CORPUS/pt/laptop-echo/perf.data" >cut.data
    backtrail info --json cut.data >info.json
    expect_json info.json '.complete == false and [.streams[].holes] == [0, 1]'
}

test_a_cut_recording_gives_the_flow_before_the_cut() {
    need qemu-x86_64 qemu-aarch64 aarch64-linux-gnu-gcc
    local compiler size eighths listed
    for compiler in gcc aarch64-linux-gnu-gcc; do
        COMPILER=$compiler build_names names -static
        backtrail record --source=emulate --emulate layout=thread,chunk=512 -o whole.data -- ./names 2>/dev/null
        backtrail dump --ips whole.data >whole
        size=$(stat -c %s whole.data) listed=0
        for eighths in 3 4 5 6; do
            head -c $((size * eighths / 8)) whole.data >cut.data
            expect_exit 0 backtrail dump --ips cut.data
            expect_match stderr 'cut.data is cut short'
            (($(wc -l <stdout) > listed)) || fail "$eighths eighths give no more than fewer"
            listed=$(wc -l <stdout)
            cmp -n "$(stat -c %s stdout)" stdout whole
        done
    done
}

test_file_of_a_killed_recorder() {
    need_corpus
    local name=pt/laptop-echo/perf.data offset size
    read -r offset size < <(od -An -tu8 -j40 -N16 "$CORPUS/$name")
    head -c $((offset + size)) "$CORPUS/$name" >perf.data
    overwrite perf.data 48 '\0\0\0\0\0\0\0\0'
    expect_exit 0 backtrail info --json
    expect_match stderr 'unfinished: its recorder was killed'
    expect_json stdout ".records == $(expected $name records)"
}

test_record_of_size_zero_ends_the_reading() {
    need_corpus
    install -m 600 "$CORPUS/pt/unzip/perf.data" .
    overwrite perf.data $((0x1c0 + 6)) '\0\0'
    expect_exit 0 backtrail info --json
    expect_match stderr 'the record at byte 448 is broken'
    expect_json stdout '.records == {COMM: 1, AUXTRACE_INFO: 1}'
}

test_raw_trace_has_ticks_only_with_timestamps() {
    local psb='\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82'
    printf '%b' "junk$psb\x02\x23" >plain.pt
    printf '%b' "$psb\x19\x01\0\0\0\0\0\0\x02\x23" >timed.pt
    expect_equal "$(backtrail info --json plain.pt | jq -r .clock)" instructions
    expect_equal "$(backtrail info --json timed.pt | jq -r .clock)" ticks
    expect_equal "$(backtrail info --json timed.pt --clock-hz 1000 | jq -r .clock)" ns
    expect_exit 1 backtrail info plain.pt --image timed.pt
    expect_match stderr 'timed.pt@0x'
}

test_go_trace_is_described() {
    need_go early
    printf '%s\n' 'package main' 'import ("os"; "runtime/trace")' \
        'func main() { trace.Start(os.Stdout); trace.Stop() }' >main.go
    "$GO" run main.go >run.trace
    backtrail info --json run.trace >info.json
    expect_json info.json '.source == "gotrace" and .last_time > .first_time'
}

# expect_work OPTION...: the program's code is found, and its calls are right.
expect_work() {
    backtrail report --json --strict "$@" >report.json
    expect_json report.json '.functions[] | select(.name == "work").calls == 1'
}

test_wrong_binary_is_refused_and_the_right_one_can_be_given() {
    record_names -pie
    mv names right
    expect_exit 3 backtrail report --strict
    expect_match stderr "no code for .*/names: not found \(build ID $(build_id_of right)"
    build_names names -O1
    expect_exit 3 backtrail report --strict
    expect_match stderr "wrong binary: .*/names has build ID $(build_id_of names)"
    expect_exit 0 backtrail info --image names
    expect_match stderr 'names is the wrong binary'
    expect_exit 0 backtrail info --image "$BUILD/backtrail"
    expect_match stderr 'backtrail is not used'
    expect_work --image right
}

test_code_from_symfs_the_cache_and_an_archive() {
    need perf bzip2
    record_names -pie
    install -D names "root$PWD/names"
    perf --buildid-dir "$PWD/filled" buildid-cache -a "$(perf buildid-list | awk '$2 ~ /^\// { print $2 }' | paste -sd,)"
    rm names
    expect_work --symfs root
    PERF_BUILDID_DIR=$PWD/filled expect_work
    ln -s filled .debug
    PERF_BUILDID_DIR='' HOME=$PWD expect_work
    HOME=$PWD perf archive
    expect_work
    mv perf.data.tar.bz2 symbols.tar.bz2
    expect_work --symfs symbols.tar.bz2
}

test_code_from_debuginfod() {
    ldconfig -p | grep libdebuginfod >/dev/null || skip 'libdebuginfod is not installed'
    record_names -pie
    install -D names "server/buildid/$(build_id_of names)/executable"
    rm names
    DEBUGINFOD_CACHE_PATH=$PWD/downloads DEBUGINFOD_URLS=file://$PWD/server expect_work
}

# The real trace starts in the kernel. A made-up kcore of far returns ends each visit at once.
test_kernel_code_and_names_from_kcore_dir() {
    need_corpus
    install -D "$CORPUS/pt/laptop-echo/perf.data" folder/data
    local first
    first=$(backtrail dump --packets folder | awk '/FUP 0xffffffff/ && !seen++ { print $3 }')
    mkdir folder/kcore_dir
    echo '.fill 64, 1, 0xcf' >code.s
    gcc -c code.s
    ld -e0 -s -Ttext="$first" code.o -o folder/kcore_dir/kcore
    printf '%s\n' 'ffffffffb9600000 T _text' "${first#0x} t first_function" >folder/kcore_dir/kallsyms
    backtrail dump --insns folder >listing
    expect_match listing " first_function\+0x[0-9a-f]+ +iret"
    backtrail pack folder -o kernel.tar.zst
    backtrail dump --insns kernel.tar.zst | cmp - listing
    # After a reboot the kernel lies elsewhere.
    sed -i s/b9600000/b9800000/ folder/kcore_dir/kallsyms
    backtrail info folder >info.txt
    expect_match info.txt 'missing +\[kernel.kallsyms\]'
}

test_kernel_names_of_samples_from_the_cache() {
    need_corpus
    need perf
    local file=$CORPUS/perf/callgraph-3.8.data id start
    id=$(perf buildid-list -i "$file" | awk '/kallsyms/ { print $1 }')
    export PERF_BUILDID_DIR=$PWD
    mkdir -p ".build-id/${id:0:2}/${id:2}"
    start=$(backtrail dump --records "$file" | sed -nE 's/.*offset=0x(.*) path=.kernel.kallsyms.*/\1/p')
    # Symbols from another boot, 0x1000000 bytes away.
    printf '%x T _stext\n%x t first_function\n' $((0x$start + 0x1000000)) \
        $((0x$start + 0x1000100)) >".build-id/${id:0:2}/${id:2}/kallsyms"
    backtrail report --json "$file" >report.json
    expect_json report.json 'any(.functions[]; .name == "first_function")'

    # Modules come last, in any order. Of the names at one address, the plainest is used.
    local list=.build-id/${id:0:2}/${id:2}/kallsyms i
    for i in {1..600}; do
        printf '%x t %s\n' $((0x$start + i * 8192)) "__alias_$i" $((0x$start + i * 8192)) "function_$i"
    done >lines
    { echo "$start T _stext" && cat lines; } >"$list"
    backtrail export "$file" --no-index -o ordered.folded
    { echo "$start T _stext" && awk 'NR % 3' lines && awk '!(NR % 3) { print $0 "\t[disk]" }' lines | tac; } >"$list"
    backtrail export "$file" --no-index -o mixed.folded
    cmp ordered.folded mixed.folded
    sed -i 's/\t/    /' "$list"
    backtrail export "$file" --no-index -o spaced.folded
    cmp ordered.folded spaced.folded
    expect_no_match mixed.folded alias
    (($(grep -o 'function_[0-9]*' mixed.folded | sort -u | wc -l) > 30)) || fail 'few functions are named'
}

run_tests
