# shellcheck shell=bash
# Made-up sysfs trees, and a stand-in for the trace drivers (tests/programs/standin/driver.c).
# shellcheck source=tests/lib/record.sh
. "$(dirname "${BASH_SOURCE[0]}")/record.sh"

# put FOLDER NAME=TEXT...
put() {
    local folder=$1 pair
    shift
    mkdir -p "$folder"
    for pair; do echo "${pair#*=}" >"$folder/${pair%%=*}"; done
}

new_pmu() {
    export SYSFS_PATH=$PWD/sys
    rm -rf sys
    PMU=sys/bus/event_source/devices/$1
    put "$PMU" type=77 nr_addr_filters=2
    put sys/devices/system/cpu {online,possible,present}="$(cat /sys/devices/system/cpu/online)"
}

# pt_machine broadwell|skylake|atom
pt_machine() {
    new_pmu intel_pt
    put "$PMU" max_nonturbo_ratio=24 tsc_art_ratio=200:2
    put "$PMU/format" pt=config:0 cyc=config:1 pwr_evt=config:4 fup_on_ptw=config:5 mtc=config:9 \
        tsc=config:10 noretcomp=config:11 ptw=config:12 branch=config:13 mtc_period=config:14-17 \
        cyc_thresh=config:19-22 psb_period=config:24-27
    put "$PMU/caps" psb_cyc=1 mtc=1 mtc_periods=249 cycle_thresholds=3fff psb_periods=3f ptwrite=0 \
        power_event_trace=0 topa_output=1 topa_multiple_entries=1
    case $1 in
    broadwell) put "$PMU/caps" {psb_cyc,mtc,mtc_periods,cycle_thresholds,psb_periods}=0 ;;
    atom) put "$PMU/caps" mtc_periods=240 cycle_thresholds=f10 psb_periods=3 ptwrite=1 ;;
    esac
}

# connect FROM TO: two CoreSight devices.
connect() {
    put "$1/connections" nr_links=1
    ln -s "$2" "$1/connections/out:0"
}

# coresight_machine etm3|etm4|ete. The ETMv4 is a Cortex-A53's; with ETE, the kernel is at EL2.
coresight_machine() {
    new_pmu cs_etm
    put "$PMU/format" cycacc=config:12 contextid=config:14 contextid1=config:14 contextid2=config:15 \
        timestamp=config:28 retstack=config:29 sinkid=config2:0-31 configid=config2:32-63 \
        branch_broadcast=config:8 cc_threshold=config3:0-11
    put "$PMU/sinks" tmc_etr0=0x9a1c3f07 tmc_etf0=0x51b0e2d4
    local folder devices=$PWD/sys/bus/coresight/devices
    mkdir -p "$devices/tmc_etr0"
    connect "$devices/tmc_etf0" "$devices/tmc_etr0"
    connect "$devices/funnel0" "$devices/tmc_etf0"
    for folder in /sys/devices/system/cpu/cpu[0-9]*; do
        folder=$PMU/${folder##*/}
        connect "$folder" "$devices/funnel0"
        if [ "$1" = etm3 ]; then
            put "$folder/mgmt" etmccer=0x344008f2 etmidr=0x410cf250
            continue
        fi
        put "$folder/trcidr" trcidr0=0x28000ea1 trcidr1=0x4100f403 trcidr2=0x488 trcidr8=0x0
        put "$folder" ts_source=1
        put "$folder/mgmt" trcauthstatus=0xcc trcdevarch=0x47704a13
        [ "$1" = ete ] || continue
        put "$folder/trcidr" trcidr1=0x4100fff0 trcidr2=0xc0001088
        put "$folder/mgmt" trcdevarch=0x47705a13
        put "$PMU/format" contextid=config:15
        put "$PMU" kernel_is_at_el2=1
    done
}

need_stand_in() {
    need_perf_events
    need cc
    local source=$ROOT/tests/programs/standin
    [ -f "$FIXTURES/hold" ] || cc -D_GNU_SOURCE -fPIE -pie -o "$FIXTURES/hold" "$source/hold.c"
    [ -f "$FIXTURES/standin.so" ] ||
        cc -O1 -D_GNU_SOURCE -shared -fPIC -o "$FIXTURES/standin.so" \
            "$source"/{clock,driver,sink,unit}.c -lipt -ldl -pthread ||
        skip "the stand-in needs libipt-dev"
}

with_stand_in() {
    timeout -k 5 60 env LD_PRELOAD="$FIXTURES/standin.so" \
        ASAN_OPTIONS="${ASAN_OPTIONS:-}:verify_asan_link_order=0" backtrail "$@"
}

attribute() {
    awk -v name="$1" '$1 == name { print $2 }' attribute
}

same_bytes() {
    aux-bytes "$1" >recorded
    local size
    size=$(stat -c %s "$2")
    cmp -n "$size" recorded "$2"
    expect_equal "$((($(stat -c %s recorded) - size + 8) / 8))" 1 "more than padding in $1"
}
