#!/bin/bash
# The listings, judged by the corpus, perf and objdump.
# shellcheck source=tests/lib/test.sh
. "$(dirname "$0")/lib/test.sh"
# shellcheck source=tests/lib/names.sh
. "$ROOT/tests/lib/names.sh"

# expect_addresses OPTION...: for each real trace, in a perf.data and raw.
expect_addresses() {
    need_corpus
    local name wanted
    for name in pt/unzip pt/mruby pt/qemu; do
        wanted=$(jq -r ".[] | select(.case == \"$name\").ips_sha256" "$CORPUS/expected.json")
        expect_equal "$(backtrail dump --ips "$CORPUS/$name/perf.data" --symfs "$CORPUS/$name" -j1 "$@" |
            sha256sum)" "$wanted  -" "$name"
        expect_equal "$(backtrail dump --ips "$CORPUS/$name/trace.pt" --image "$CORPUS/$name/image.elf" \
            -j3 "$@" | sha256sum)" "$wanted  -" "raw $name"
    done
}

test_addresses_of_real_traces() {
    expect_addresses
}

test_addresses_of_real_traces_by_the_reference_decoder() {
    grep -q 'define HAVE_LIBIPT' "$BUILD/config.h" || skip 'built without libipt'
    expect_addresses --decoder reference
}

test_flat_dump_gives_the_same_addresses() {
    need_corpus
    local folder=$CORPUS/pt/unzip
    tail -c +4097 "$folder/image.elf" >flat
    backtrail dump --ips "$folder/trace.pt" --image "$folder/image.elf" >wanted
    backtrail dump --ips "$folder/trace.pt" --image flat@0x400000 | cmp - wanted
    backtrail dump --ips "$folder/perf.data" --image flat@0x400000 | cmp - wanted
}

test_every_arm_instruction_is_listed() {
    need_corpus
    local name
    for name in coresight/{tc2-etmv3-ptm,a15-ptm-return-stack,juno-uname}; do
        expect_equal "$(backtrail dump --insns "$CORPUS/$name" | grep -vc '^#')" \
            "$(jq ".[] | select(.case == \"$name\").instructions" "$CORPUS/expected.json")" "$name"
    done
}

test_packets_are_those_of_perf() {
    need_corpus
    need perf
    local file=$CORPUS/pt/laptop-echo/perf.data
    # shellcheck disable=SC2016
    local brief='!/^#|PAD/ { print $1, $2, $2 == "TNT" ? $3 : "" }'
    perf report -D -i "$file" 2>/dev/null |
        sed -nE 's/^\.  ([0-9a-f]{8}): [ 0-9a-f]{48} /\1 /p' |
        awk "$brief" >wanted
    expect_match wanted 'TNT [TN]+'
    backtrail dump --packets "$file" | awk "$brief" | cmp - wanted
}

test_branches_are_those_of_perf() {
    need perf
    record_names -pie
    perf script --itrace=b -F ip,addr | awk '$1 != 0 && $3 != 0 { print $1, $3 }' >wanted
    [ "$(wc -l <wanted)" -gt 1000 ] || fail 'perf found few branches'
    backtrail dump --branches >branches
    awk '$4 ~ /^(call|return|jump)$/ { print $5, $6 }' branches | cmp - wanted
    expect_match branches ' call .* work\+0x[0-9a-f]+ => strlen@plt\+0x0$'
}

test_instructions_are_those_of_objdump_with_their_lines() {
    record_names -no-pie -fno-pie
    backtrail dump --insns >listing
    awk '$2 ~ /^work\+/ { print $1, $3 }' listing | sort -u >ran
    objdump -d -Mintel --no-show-raw-insn names | awk '{ sub(":", "", $1); print $1, $2 }' | sort >all
    expect_match ran ' lea$'
    expect_equal "$(comm -23 ran all | grep -v nop || true)" ''
    expect_match listing "work\+0x.* names.c:$(grep -n 'value \* 3' "$ROOT/tests/programs/names/names.c" |
        cut -d: -f1)$"
    awk '!/^#/ { print $1 }' listing | cmp - <(backtrail dump --ips)
}

test_filters_select_their_part() {
    need qemu-x86_64
    PERF_BUILDID_DIR=$PWD backtrail record --source=emulate --emulate psb=256 -- /bin/true 2>/dev/null
    backtrail dump --branches >all
    local tid cpu from until
    read -r tid cpu from _ < <(sed -n 1000p all)
    until=$(awk 'NR == 2000 { print $3 }' all)
    backtrail dump --branches --time "$from,$until" >part
    awk -v from="$from" -v until="$until" '$3 "" >= from "" && $3 "" <= until ""' all | cmp - part
    backtrail dump --branches --cpu "$cpu" --tid "$tid" --pid "$tid" >part
    awk -v cpu="$cpu" '$2 == cpu' all | cmp - part
    expect_exit 0 backtrail dump --ips --tid $((tid + 1))
    expect_equal "$(cat stdout)" ''
}

test_a_thread_that_migrates_stays_in_order() {
    need qemu-x86_64
    export PERF_BUILDID_DIR=$PWD
    backtrail record --source=emulate --emulate cpus=3 -- /bin/ls -R "$ROOT/man" >/dev/null 2>&1
    backtrail dump --branches >all
    [ "$(awk '{ print $2 }' all | uniq | wc -l)" -gt 3 ] || fail 'it did not migrate'
    awk '{ print $3 }' all | sort -c -n
}

test_gap_is_listed_and_warned_of() {
    need_corpus
    local folder=$CORPUS/pt/mruby
    expect_exit 3 backtrail dump --branches --strict "$folder/perf.data" --symfs "$folder"
    expect_match stderr 'overflowed: 1 gap'
    expect_equal "$(grep -c ' gap .*overflowed' stdout)" 1
}

test_wrong_usage_and_a_full_disk() {
    need_corpus
    expect_exit 2 backtrail dump
    expect_exit 2 backtrail dump --ips --records
    expect_exit 1 backtrail dump --ips "$CORPUS/perf/zstd.data"
    expect_match stderr 'holds no branch trace'
    expect_exit 1 backtrail dump --records "$CORPUS/pt/unzip/trace.pt"
    expect_match stderr 'has no records'
    backtrail dump --packets "$CORPUS/pt/unzip/trace.pt" >/dev/full 2>stderr && fail 'it succeeded'
    expect_match stderr 'No space left'
}

run_tests
