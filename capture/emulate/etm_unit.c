/* An ETMv4 that traces EL0 into a sink. Packets are as in Arm IHI 0064,
 * and frames as in IHI 0029. */
#include "capture/emulate/unit.h"

#include "base/memory.h"
#include "capture/emulate/formatter.h"
#include "capture/emulate/random.h"

enum {
    PMU_TYPE = 9,
    TRACE_IDS = 0x6f,
    ATOMS_PER_PACKET = 24,
    ATOMS_PER_TIMESTAMP = 8,
    ADDRESS_HISTORY = 3,
    FUNNEL_TURN = 100, /* bytes that a unit sends to a shared sink at a time */
};

enum packet {
    TRACE_INFO = 0x01,
    TIMESTAMP = 0x02,
    TRACE_ON = 0x04,
    EXCEPTION = 0x06,
    ADDRESS_WITH_CONTEXT = 0x85,
    ADDRESS_MATCH = 0x90,
    ADDRESS_SHORT = 0x95,
    ADDRESS_32 = 0x9a,
    ADDRESS_64 = 0x9d,
    ATOM_RUN = 0xc0,
    OVERFLOW = 0x0500,
};

enum exception {
    EXCEPTION_CALL = 0x2,
    EXCEPTION_DATA_FAULT = 0xc,
    EXCEPTION_IRQ = 0xe,
};

struct unit {
    struct variant variant;
    struct buffer *out;
    struct buffer packets; /* not yet in frames */
    uint64_t random;
    uint8_t trace_id;
    int32_t tid;
    uint32_t atoms; /* the oldest is bit 0; a set bit is a taken branch */
    unsigned atom_count;
    uint64_t history[ADDRESS_HISTORY];
    uint64_t timestamp;  /* the last one sent; 0 after a sync */
    uint64_t stamp_time; /* when the next is due */
    size_t sync_at;      /* the size of `packets` at which a sync is due */
};

static uint8_t trace_id_of(uint32_t cpu)
{
    enum {
        FIRST_ID = 0x10
    };
    return (uint8_t)((FIRST_ID - 1 + cpu) % TRACE_IDS + 1);
}

/* Appends the low `size` bytes of `bytes`. */
static inline void put(struct unit *unit, uint64_t bytes, unsigned size)
{
    memcpy(buffer_room(&unit->packets, sizeof bytes), &bytes, sizeof bytes);
    unit->packets.size += size;
}

/* Sends one packet's worth of the oldest atoms, and returns how many that was. */
static unsigned put_atom_packet(struct unit *unit)
{
    enum {
        SHORTEST_RUN = 3,
        RUN_ENDS_NOT_TAKEN = 0x20
    };
    static const struct {
        uint8_t count, atoms, packet;
    } patterns[] = {{5, 0x1e, 0xf5}, {5, 0x00, 0xd5}, {5, 0x0a, 0xd6}, {5, 0x15, 0xd7},
                    {4, 0x0e, 0xdc}, {4, 0x00, 0xdd}, {4, 0x0a, 0xde}, {4, 0x05, 0xdf}};
    static const uint8_t any_pattern[] = {[1] = 0xf6, [2] = 0xd8, [3] = 0xf8};
    unsigned run = LESSER((unsigned)__builtin_ctz(~unit->atoms), unit->atom_count - 1);
    if (run >= SHORTEST_RUN) {
        put(unit,
            ATOM_RUN | (unit->atoms >> run & 1 ? 0 : RUN_ENDS_NOT_TAKEN) | (run - SHORTEST_RUN), 1);
        return run + 1;
    }
    for (size_t i = 0; i < COUNT_OF(patterns) && unit->atom_count >= 4; i++) {
        if (patterns[i].count <= unit->atom_count &&
            unit->atoms % (1u << patterns[i].count) == patterns[i].atoms) {
            put(unit, patterns[i].packet, 1);
            return patterns[i].count;
        }
    }
    unsigned count = LESSER(unit->atom_count, 3u);
    put(unit, any_pattern[count] | unit->atoms % (1u << count), 1);
    return count;
}

static void flush_atoms(struct unit *unit)
{
    while (unit->atom_count) {
        unsigned sent = put_atom_packet(unit);
        unit->atoms >>= sent;
        unit->atom_count -= sent;
    }
}

static void remember_address(struct unit *unit, uint64_t address)
{
    unit->history[2] = unit->history[1];
    unit->history[1] = unit->history[0];
    unit->history[0] = address;
}

static void put_long_address(struct unit *unit, enum packet packet, uint64_t address, unsigned size)
{
    put(unit, packet, 1);
    put(unit, (address >> 2 & 0x7f) | (address >> 9 & 0x7f) << 8 | address >> 16 << 16, size);
}

/* Only the bits that differ from the last address need be sent. */
static void put_address(struct unit *unit, uint64_t address)
{
    uint64_t change = address ^ unit->history[0];
    if (unit->variant.address_form != ADDRESS_SHORTEST)
        change |= UINT64_C(1) << (unit->variant.address_form == ADDRESS_FULL
                                      ? 63
                                      : random_below(&unit->random, 40));
    unsigned match = unit->variant.address_form == ADDRESS_SHORTEST ? 0 : ADDRESS_HISTORY;
    while (match < ADDRESS_HISTORY && unit->history[match] != address)
        match++;
    if (match < ADDRESS_HISTORY)
        put(unit, ADDRESS_MATCH | match, 1);
    else if (change >> 9 == 0)
        put(unit, ADDRESS_SHORT | (address >> 2 & 0x7f) << 8, 2);
    else if (change >> 17 == 0)
        put(unit, ADDRESS_SHORT | (address >> 2 | 0x80) % 0x100 << 8 | (address >> 9) << 16, 3);
    else if (change >> 32 == 0)
        put_long_address(unit, ADDRESS_32, address, 4);
    else
        put_long_address(unit, ADDRESS_64, address, 8);
    remember_address(unit, address);
}

static void put_address_with_context(struct unit *unit, uint64_t address)
{
    enum {
        AARCH64 = 0x10,
        NON_SECURE = 0x20,
        HAS_CONTEXT_ID = 0x80
    };
    put_long_address(unit, ADDRESS_WITH_CONTEXT, address, 8);
    uint32_t id = unit->variant.context_ids == IDS_KEPT ? (uint32_t)unit->tid : 0;
    if (unit->variant.context_ids == IDS_WITHHELD)
        put(unit, AARCH64 | NON_SECURE, 1);
    else
        put(unit, AARCH64 | NON_SECURE | HAS_CONTEXT_ID | (uint64_t)id << 8, 5);
    remember_address(unit, address);
}

/* Dates what was sent last. Only the bits that changed are sent. */
static void put_timestamp(struct unit *unit, uint64_t time)
{
    enum {
        SEVEN_BIT_BYTES = 8,
        MTC_NANOSECONDS = 40
    };
    if (unit->variant.timing == TIMING_NONE)
        return;
    uint64_t counter = counter_from_time(time);
    uint64_t change = unit->timestamp ? counter ^ unit->timestamp : UINT64_MAX;
    unit->timestamp = counter;
    put(unit, TIMESTAMP, 1);
    for (unsigned i = 0; i < SEVEN_BIT_BYTES && (i == 0 || change); i++, counter >>= 7) {
        change >>= 7;
        put(unit, (counter & 0x7f) | (change ? 0x80 : 0), 1);
    }
    if (change)
        put(unit, counter, 1);
    if (unit->variant.timing == TIMING_CYC)
        unit->stamp_time = time + 1;
    else if (unit->variant.timing == TIMING_MTC)
        unit->stamp_time = time + ((uint64_t)MTC_NANOSECONDS << unit->variant.mtc_period);
}

static void put_sync(struct unit *unit)
{
    enum {
        HAS_INFO_SECTION = 0x01
    };
    put(unit, 0, 8);
    put(unit, 0x80000000, 4);
    put(unit, TRACE_INFO | HAS_INFO_SECTION << 8, 3);
    memset(unit->history, 0, sizeof unit->history);
    unit->timestamp = 0;
    unit->sync_at = unit->packets.size + unit->variant.sync_period;
}

static void send_packets(struct unit *unit)
{
    unit->sync_at -= LESSER(unit->sync_at, unit->packets.size);
    if (unit->variant.sink == SINK_TRBE)
        buffer_append(unit->out, unit->packets.bytes, unit->packets.size);
    else
        formatter_put_all(unit->out, unit->trace_id, &unit->packets);
    unit->packets.size = 0;
}

static void branch(struct unit *unit, uint64_t time, const struct block *block, uint64_t next)
{
    bool is_indirect = block->kind >= END_INDIRECT_JUMP, is_due = time >= unit->stamp_time;
    unit->atoms |= (uint32_t)(block->kind != END_CONDITIONAL || next != block->end)
                   << unit->atom_count++;
    if (!is_indirect && unit->atom_count < (is_due ? ATOMS_PER_TIMESTAMP : ATOMS_PER_PACKET))
        return;
    flush_atoms(unit);
    if (is_indirect)
        put_address(unit, next);
    if (unit->packets.size >= unit->sync_at) {
        put_sync(unit);
        put_address_with_context(unit, next);
        is_due = true;
    }
    if (is_due)
        put_timestamp(unit, time);
    if (unit->variant.sink == SINK_SHARED && unit->packets.size >= FUNNEL_TURN)
        send_packets(unit);
}

static void enter(struct unit *unit, uint64_t time, uint64_t address)
{
    put(unit, TRACE_ON, 1);
    put_address_with_context(unit, address);
    put_timestamp(unit, time);
}

static void put_exception(struct unit *unit, uint64_t time, enum exception type, uint64_t address)
{
    enum {
        ADDRESS_FOLLOWS = 1
    };
    flush_atoms(unit);
    put(unit, EXCEPTION | (type << 1 | ADDRESS_FOLLOWS) << 8, 2);
    put_address(unit, address);
    put_timestamp(unit, time);
}

static void system_call(struct unit *unit, uint64_t time, const struct block *block)
{
    put_exception(unit, time, EXCEPTION_CALL, block->end);
}

static void interrupt(struct unit *unit, uint64_t time, uint64_t address, bool is_fault)
{
    put_exception(unit, time, is_fault ? EXCEPTION_DATA_FAULT : EXCEPTION_IRQ, address);
}

static void overflow(struct unit *unit, uint64_t time, uint64_t address)
{
    flush_atoms(unit);
    put(unit, OVERFLOW, 2);
    put_sync(unit);
    if (address)
        enter(unit, time, address);
}

/* An ETM always syncs when it is enabled. */
static void enable(struct unit *unit, uint64_t time, uint32_t cpu, bool must_sync)
{
    (void)time, (void)must_sync;
    unit->trace_id = trace_id_of(cpu);
    put_sync(unit);
}

static void set_thread(struct unit *unit, int32_t tid)
{
    unit->tid = tid;
}

static void disable(struct unit *unit)
{
    flush_atoms(unit);
    send_packets(unit);
    /* perf drops what its decoder still holds when a fragment's last frame is consumed. */
    if (unit->variant.sink != SINK_TRBE)
        formatter_put_frame(unit->out, 0, &(struct cursor){0});
    buffer_free(&unit->packets);
}

static struct unit *create(const struct variant *variant, struct buffer *out, uint64_t seed)
{
    struct unit *unit = xmalloc(sizeof *unit);
    *unit =
        (struct unit){.variant = *variant, .out = out, .random = seed, .stamp_time = UINT64_MAX};
    return unit;
}

static uint64_t config(const struct variant *variant)
{
    enum {
        CONTEXT_ID = 1 << 14,
        TIMESTAMPS = 1 << 28
    };
    return CONTEXT_ID | (variant->timing == TIMING_NONE ? 0 : TIMESTAMPS);
}

static void describe(struct perf_writer *writer, const struct variant *variant, uint32_t cpus,
                     const struct time_conversion *conversion)
{
    enum {
        HEADER_VERSION = 1,
        CONTEXT_ID = 1 << 6,
        TIMESTAMPS = 1 << 11,
        VIRTUAL_COUNTER = 1
    };
    (void)conversion;
    VECTOR(uint64_t) words = {0};
    vector_push(&words, HEADER_VERSION);
    vector_push(&words, (uint64_t)PMU_TYPE << 32 | cpus);
    vector_push(&words, false); /* snapshot mode */
    for (uint32_t cpu = 0; cpu < cpus; cpu++) {
        uint64_t parameters[] = {
            CONTEXT_ID | (variant->timing == TIMING_NONE ? 0 : TIMESTAMPS), /* TRCCONFIGR */
            trace_id_of(cpu),
            0x28000ea1, /* TRCIDR0: 64-bit timestamps */
            0x4100f420, /* TRCIDR1: ETMv4.2 */
            0x20001088, /* TRCIDR2: 64-bit addresses, 32-bit context IDs */
            0,          /* TRCIDR8: no speculation */
            0xcc,       /* TRCAUTHSTATUS */
            variant->has_virtual_counter ? VIRTUAL_COUNTER : UINT64_MAX,
        };
        vector_push(&words, 0x4040404040404040); /* ETMv4 */
        vector_push(&words, cpu);
        vector_push(&words, COUNT_OF(parameters));
        for (size_t i = 0; i < COUNT_OF(parameters); i++)
            vector_push(&words, parameters[i]);
    }
    perf_writer_auxtrace_info(writer, PERF_AUXTRACE_KIND_CORESIGHT, words.items, words.count);
    vector_free(&words);
}

const struct unit_model etm_model = {
    .pmu_name = "cs_etm",
    .event_name = "cs_etm//u",
    .arch = "aarch64",
    .cpu_id = "0x00000000410fd0c0",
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
