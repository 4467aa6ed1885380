/* Intel PT, tracing user space only. Packets are as in the Intel SDM, volume 3, "Intel Processor
 * Trace". The processor has a 25 MHz crystal, a 2 GHz TSC and a 3 GHz core. */
#include "capture/emulate/unit.h"

#include "base/memory.h"
#include "capture/emulate/random.h"

enum {
    PMU_TYPE = 8,
    TSC_PER_CRYSTAL = 80,
    NON_TURBO_RATIO = 20,
    CORE_BUS_RATIO = 30,
    CYCLES_PER_NANOSECOND = 3,
    RETURN_STACK_SIZE = 64,
    MOST_DEFERRED = 4,
    SHORT_TNT_BITS = 6,
    LONG_TNT_BITS = 47,
};

enum config {
    CONFIG_PT = 1 << 0,
    CONFIG_CYC = 1 << 1,
    CONFIG_MTC = 1 << 9,
    CONFIG_TSC = 1 << 10,
    CONFIG_NORETCOMP = 1 << 11,
    CONFIG_BRANCH = 1 << 13,
    CONFIG_MTC_SHIFT = 14,
    CONFIG_PSB_SHIFT = 24,
};

/* The first byte or two of each packet, as a little-endian number. */
enum packet {
    TIP_PGD = 0x01,
    TIP = 0x0d,
    TIP_PGE = 0x11,
    TSC = 0x19,
    FUP = 0x1d,
    MTC = 0x59,
    MODE_64_BIT = 0x0199,
    MODE_NO_TSX = 0x2099,
    CBR = 0x0302,
    PSBEND = 0x2302,
    TMA = 0x7302,
    LONG_TNT = 0xa302,
    OVF = 0xf302,
};

enum ip_form {
    IP_16 = 1,
    IP_32,
    IP_SIGNED_48,
    IP_48,
    IP_64 = 6
};

struct unit {
    struct variant variant;
    struct buffer *out;
    uint64_t random;
    uint64_t tnt, tnt_time; /* the bits not yet sent, below a stop bit; when the first came */
    uint64_t tnt_full;      /* the stop bit of a full packet */
    uint64_t deferred[MOST_DEFERRED];
    unsigned deferred_count;
    uint64_t last_ip;
    bool has_last_ip;
    uint64_t returns[RETURN_STACK_SIZE]; /* a ring */
    unsigned return_top, return_count;
    uint64_t cycle_time; /* of the last CYC */
    uint64_t mtc_time;   /* of the next MTC */
    int64_t until_psb;   /* bytes */
};

/* Appends the low `size` bytes of `bytes`. */
static inline void put(struct unit *unit, uint64_t bytes, unsigned size)
{
    memcpy(buffer_room(unit->out, sizeof bytes), &bytes, sizeof bytes);
    unit->out->size += size;
    unit->until_psb -= size;
}

static inline void put_packet(struct unit *unit, uint64_t bytes, unsigned size)
{
    if (unit->variant.padding && random_below(&unit->random, 4) == 0)
        put(unit, 0, 1 + (unsigned)random_below(&unit->random, 7));
    put(unit, bytes, size);
}

static inline void put_cyc(struct unit *unit, uint64_t time)
{
    if (unit->variant.timing != TIMING_CYC || time <= unit->cycle_time)
        return;
    uint64_t cycles = (time - unit->cycle_time) * CYCLES_PER_NANOSECOND;
    unit->cycle_time = time;
    uint64_t bytes = (cycles & 0x1f) << 3 | (cycles > 0x1f ? 7 : 3);
    unsigned size = 1;
    for (cycles >>= 5; cycles && size < 8; cycles >>= 7)
        bytes |= ((cycles & 0x7f) << 1 | (cycles > 0x7f)) << 8 * size++;
    put_packet(unit, bytes, size);
}

static enum ip_form choose_ip_form(struct unit *unit, uint64_t address)
{
    static const enum ip_form forms[] = {IP_16, IP_32, IP_SIGNED_48, IP_48, IP_64};
    uint64_t change = address ^ unit->last_ip;
    if (address >> 47 || unit->last_ip >> 47)
        return IP_64;
    if (!unit->has_last_ip || unit->variant.address_form == ADDRESS_FULL)
        return IP_SIGNED_48;
    size_t choice = change >> 32 ? 2 : change >> 16 ? 1 : 0;
    if (unit->variant.address_form == ADDRESS_RANDOM)
        choice += random_below(&unit->random, COUNT_OF(forms) - choice);
    return forms[choice];
}

static void put_ip(struct unit *unit, enum packet packet, uint64_t address)
{
    static const uint8_t sizes[] = {
        [IP_16] = 2, [IP_32] = 4, [IP_SIGNED_48] = 6, [IP_48] = 6, [IP_64] = 8};
    enum ip_form form = choose_ip_form(unit, address);
    put_packet(unit, packet | form << 5, 1);
    put(unit, address, sizes[form]);
    unit->last_ip = address;
    unit->has_last_ip = true;
}

static void flush_tnt(struct unit *unit)
{
    if (unit->tnt == 1)
        return;
    put_cyc(unit, unit->tnt_time);
    if (unit->tnt >> SHORT_TNT_BITS > 1)
        put_packet(unit, LONG_TNT | unit->tnt << 16, 8);
    else
        put_packet(unit, unit->tnt << 1, 1);
    unit->tnt = 1;
    for (unsigned i = 0; i < unit->deferred_count; i++)
        put_ip(unit, TIP, unit->deferred[i]);
    unit->deferred_count = 0;
}

static inline void add_tnt(struct unit *unit, uint64_t time, bool taken)
{
    if (unit->tnt == 1)
        unit->tnt_time = time;
    unit->tnt = unit->tnt << 1 | taken;
    if (unit->tnt >= unit->tnt_full)
        flush_tnt(unit);
}

static uint64_t mtc_interval(const struct unit *unit)
{
    return (uint64_t)(TSC_PER_CRYSTAL / COUNTER_PER_NANOSECOND) << unit->variant.mtc_period;
}

static void put_full_time(struct unit *unit, uint64_t time)
{
    uint64_t tsc = counter_from_time(time);
    if (unit->variant.timing < TIMING_TSC)
        return;
    put_cyc(unit, time);
    put_packet(unit, TSC | tsc << 8, 8);
    if (unit->variant.timing < TIMING_MTC)
        return;
    put_packet(unit, TMA | (tsc / TSC_PER_CRYSTAL & 0xffff) << 16 | tsc % TSC_PER_CRYSTAL << 40, 7);
    unit->mtc_time = time + mtc_interval(unit) - (time + COUNTER_LEAD) % mtc_interval(unit);
}

static void put_core_ratio(struct unit *unit)
{
    put_packet(unit, CBR | CORE_BUS_RATIO << 16, 4);
}

static void put_mtcs(struct unit *unit, uint64_t time)
{
    flush_tnt(unit);
    for (; unit->mtc_time <= time; unit->mtc_time += mtc_interval(unit)) {
        uint64_t crystal = counter_from_time(unit->mtc_time) / TSC_PER_CRYSTAL;
        put_cyc(unit, unit->mtc_time);
        put_packet(unit, MTC | (crystal >> unit->variant.mtc_period & 0xff) << 8, 2);
    }
}

/* Sends all that comes before a packet of this time. */
static inline void catch_up(struct unit *unit, uint64_t time)
{
    if (time >= unit->mtc_time)
        put_mtcs(unit, time);
    flush_tnt(unit);
    put_cyc(unit, time);
}

/* `address` is 0 in the kernel. */
static void put_psb(struct unit *unit, uint64_t time, uint64_t address)
{
    const uint64_t half = 0x8202820282028202;
    put_packet(unit, half, 8);
    put(unit, half, 8);
    unit->last_ip = 0;
    unit->has_last_ip = true;
    unit->return_count = 0;
    if (address) {
        put_packet(unit, MODE_NO_TSX, 2);
        put_packet(unit, MODE_64_BIT, 2);
        put_ip(unit, FUP, address);
    }
    put_full_time(unit, time);
    put_core_ratio(unit);
    put_packet(unit, PSBEND, 2);
    unit->until_psb = (int64_t)unit->variant.sync_period;
}

static void put_target(struct unit *unit, uint64_t time, uint64_t address, bool may_defer)
{
    if (may_defer && unit->variant.deferred_tips && unit->tnt != 1 &&
        unit->deferred_count < MOST_DEFERRED) {
        unit->deferred[unit->deferred_count++] = address;
        return;
    }
    catch_up(unit, time);
    put_ip(unit, TIP, address);
}

static void push_return(struct unit *unit, uint64_t address)
{
    unit->returns[++unit->return_top % RETURN_STACK_SIZE] = address;
    unit->return_count += unit->return_count < RETURN_STACK_SIZE;
}

/* Every return pops, as perf's decoder expects. */
static bool pop_return(struct unit *unit, uint64_t address)
{
    if (!unit->return_count)
        return false;
    unit->return_count--;
    return unit->returns[unit->return_top-- % RETURN_STACK_SIZE] == address;
}

static void branch(struct unit *unit, uint64_t time, const struct block *block, uint64_t next)
{
    if (time >= unit->mtc_time)
        put_mtcs(unit, time);
    if (block->kind == END_CONDITIONAL) {
        add_tnt(unit, time, next != block->end);
    } else if (block->kind == END_RETURN) {
        if (unit->variant.return_compression && pop_return(unit, next))
            add_tnt(unit, time, true);
        else
            put_target(unit, time, next, false);
    } else {
        if (block->kind == END_INDIRECT_CALL || (block->kind == END_CALL && next != block->end))
            push_return(unit, block->end);
        if (block->kind >= END_INDIRECT_JUMP)
            put_target(unit, time, next, true);
    }
    if (unit->until_psb <= 0) {
        catch_up(unit, time);
        put_psb(unit, time, next);
    }
}

static void enter(struct unit *unit, uint64_t time, uint64_t address)
{
    catch_up(unit, time);
    if (unit->until_psb <= 0)
        put_psb(unit, time, 0);
    put_packet(unit, MODE_64_BIT, 2);
    put_ip(unit, TIP_PGE, address);
}

static void system_call(struct unit *unit, uint64_t time, const struct block *block)
{
    (void)block;
    catch_up(unit, time);
    put_packet(unit, TIP_PGD, 1);
}

static void interrupt(struct unit *unit, uint64_t time, uint64_t address, bool is_fault)
{
    (void)is_fault;
    catch_up(unit, time);
    put_ip(unit, FUP, address);
    put_packet(unit, TIP_PGD, 1);
}

static void overflow(struct unit *unit, uint64_t time, uint64_t address)
{
    catch_up(unit, time);
    put_packet(unit, OVF, 2);
    unit->has_last_ip = false;
    unit->return_count = 0;
    if (address)
        put_ip(unit, FUP, address);
}

static void enable(struct unit *unit, uint64_t time, uint32_t cpu, bool must_sync)
{
    (void)cpu;
    /* Cycles are not counted while tracing is off. */
    unit->cycle_time = time - 1;
    unit->return_count = 0;
    if (must_sync || unit->until_psb <= 0) {
        put_psb(unit, time, 0);
    } else {
        put_full_time(unit, time);
        put_core_ratio(unit);
    }
}

/* The trace shows nothing of it. */
static void set_thread(struct unit *unit, int32_t tid)
{
    (void)unit, (void)tid;
}

static void disable(struct unit *unit)
{
    flush_tnt(unit);
}

static struct unit *create(const struct variant *variant, struct buffer *out, uint64_t seed)
{
    struct unit *unit = xcalloc(1, sizeof *unit);
    unit->variant = *variant;
    unit->out = out;
    unit->random = seed;
    unit->tnt = 1;
    unit->tnt_full = UINT64_C(1) << (variant->long_tnt ? LONG_TNT_BITS : SHORT_TNT_BITS);
    unit->mtc_time = UINT64_MAX;
    return unit;
}

static uint64_t config(const struct variant *variant)
{
    enum {
        SHORTEST_PSB_PERIOD = 2048
    };
    uint64_t psb_period = 0;
    while ((uint64_t)SHORTEST_PSB_PERIOD << psb_period < variant->sync_period)
        psb_period++;
    return CONFIG_PT | CONFIG_BRANCH | psb_period << CONFIG_PSB_SHIFT |
           (variant->return_compression ? 0 : CONFIG_NORETCOMP) |
           (variant->timing >= TIMING_TSC ? CONFIG_TSC : 0) |
           (variant->timing >= TIMING_MTC ? CONFIG_MTC | variant->mtc_period << CONFIG_MTC_SHIFT
                                          : 0) |
           (variant->timing >= TIMING_CYC ? CONFIG_CYC : 0);
}

static void describe(struct perf_writer *writer, const struct variant *variant, uint32_t cpus,
                     const struct time_conversion *conversion)
{
    enum {
        SWITCH_RECORDS_OF_TASKS = 2
    };
    (void)cpus;
    bool per_cpu = variant->layout == LAYOUT_CPU;
    uint64_t words[PERF_PT_INFO_WORDS] = {
        [PERF_PT_PMU_TYPE] = PMU_TYPE,
        [PERF_PT_TIME_SHIFT] = conversion->shift,
        [PERF_PT_TIME_MULT] = conversion->mult,
        [PERF_PT_TIME_ZERO] = conversion->zero,
        [PERF_PT_HAS_TIME_ZERO] = 1,
        [PERF_PT_TSC_BIT] = CONFIG_TSC,
        [PERF_PT_NORETCOMP_BIT] = CONFIG_NORETCOMP,
        [PERF_PT_SWITCH_SOURCE] = per_cpu ? SWITCH_RECORDS_OF_TASKS : 0,
        [PERF_PT_PER_CPU] = per_cpu,
        [PERF_PT_MTC_BIT] = CONFIG_MTC,
        [PERF_PT_MTC_PERIOD_BITS] = 0xf << CONFIG_MTC_SHIFT,
        [PERF_PT_TSC_CTC_NUMERATOR] = 2 * TSC_PER_CRYSTAL,
        [PERF_PT_TSC_CTC_DENOMINATOR] = 2,
        [PERF_PT_CYC_BIT] = CONFIG_CYC,
        [PERF_PT_NON_TURBO_RATIO] = NON_TURBO_RATIO,
    };
    perf_writer_auxtrace_info(writer, PERF_AUXTRACE_KIND_PT, words, COUNT_OF(words));
}

const struct unit_model pt_model = {
    .pmu_name = "intel_pt",
    .event_name = "intel_pt//u",
    .arch = "x86_64",
    .cpu_id = "GenuineIntel,6,85,7",
    .pmu_type = PMU_TYPE,
    .config = config,
    .describe = describe,
    .create = create,
    .enable = enable,
    .set_thread = set_thread,
    .disable = disable,
    .branch = branch,
    .enter = enter,
    .syscall = system_call,
    .interrupt = interrupt,
    .overflow = overflow,
};
