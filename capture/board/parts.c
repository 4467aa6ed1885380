#include "capture/board/parts.h"

#include "base/memory.h"

#define UNLOCK_KEY UINT32_C(0xc5acce55)
#define MTB_ENABLE (UINT32_C(1) << 31)

enum {
    LOCK_ACCESS = 0xfb0,
    FUNNEL_CONTROL = 0x000,

    MTB_POSITION = 0x000,
    MTB_MASTER = 0x004,
    MTB_FLOW = 0x008,
    MTB_BASE = 0x00c,
    MTB_WRAPPED = 4,

    SINK_SIZE = 0x004, /* in words */
    SINK_STATUS = 0x00c,
    SINK_READ_DATA = 0x010,
    SINK_READ_POINTER = 0x014,
    SINK_WRITE_POINTER = 0x018,
    SINK_CONTROL = 0x020,
    TMC_MODE = 0x028,
    ETR_READ_POINTER_HIGH = 0x038,
    ETR_WRITE_POINTER_HIGH = 0x03c,
    ETR_BUS_CONTROL = 0x110,
    ETR_ADDRESS = 0x118,
    ETR_ADDRESS_HIGH = 0x11c,
    FORMATTER_STATUS = 0x300,
    FORMATTER_CONTROL = 0x304,
    SINK_IS_FULL = 1,
    TMC_IS_READY = 4,
    FORMATTER_HAS_STOPPED = 2,
    FORMATTER_ON = 1,
    FORMATTER_FLUSH = 1 << 6,
    FORMATTER_STOP_ON_FLUSH = 1 << 12,
    MAX_SINK_WORDS = 1 << 20,

    ETM_ID = 0x1e4,
    ETM_OS_LOCK = 0x300,
    ETM3_CONTROL = 0x000,
    ETM3_STATUS = 0x010,
    ETM3_PROGRAMMING = 0x400,
    ETM4_PROGRAM = 0x004,
    ETM4_STATUS = 0x00c,
    TRACE_ID = 0x10,

    MAX_POLLS = 200,
};

struct setting {
    uint32_t offset, value;
};

struct named_register {
    const char *name;
    uint32_t offset;
};

static void put_all(struct remote *remote, uint32_t base, const struct setting *settings,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        remote_put(remote, base + settings[i].offset, settings[i].value);
}

static bool wait_for(struct remote *remote, uint32_t address, uint32_t bit)
{
    for (unsigned i = 0; i < MAX_POLLS && !remote->has_failed; i++)
        if (remote_get(remote, address) & bit)
            return true;
    return false;
}

static void insist_on(struct remote *remote, uint32_t base, uint32_t offset, uint32_t bit,
                      const char *part)
{
    if (wait_for(remote, base + offset, bit) || remote->has_failed)
        return;
    remote->has_failed = true;
    error_format(&remote->failure, "the %s at 0x%08x never becomes ready", part, base);
    error_add_hint(&remote->failure, "it may lack power or a clock: name the chip with --chip");
}

static bool is_etm4(const struct trace_parts *parts, struct remote *remote)
{
    return (remote_get(remote, parts->etm + ETM_ID) >> 8 & 15) >= 4;
}

static void start_etm4(struct remote *remote, uint32_t etm)
{
    static const struct setting settings[] = {
        {0x010, 1}, /* TRCCONFIGR: branches alone */
        {0x020, 0},        {0x024, 0},
        {0x02c, 0},        {0x030, 0}, /* no events, stalls or timestamps */
        {0x034, 8},                    /* a sync every 256 bytes, where the period is not fixed */
        {0x040, TRACE_ID}, {0x080, 0x201},
        {0x084, 0},        {0x088, 0}, /* ViewInst: everything */
        {ETM4_PROGRAM, 1},
    };
    remote_put(remote, etm + 0x310, 8); /* TRCPDCR: keep it powered */
    remote_put(remote, etm + ETM4_PROGRAM, 0);
    insist_on(remote, etm, ETM4_STATUS, 1, "ETM");
    put_all(remote, etm, settings, COUNT_OF(settings));
}

static void start_etm3(struct remote *remote, uint32_t etm)
{
    static const struct setting settings[] = {
        {0x008, 0x406f},                        /* no trigger */
        {0x020, 0x6f},     {0x024, 0x01000000}, /* TraceEnable: always, and exclude nothing */
        {0x200, TRACE_ID}, {ETM3_CONTROL, 0x800},
    };
    remote_put(remote, etm + ETM3_CONTROL, ETM3_PROGRAMMING);
    insist_on(remote, etm, ETM3_STATUS, 2, "ETM");
    put_all(remote, etm, settings, COUNT_OF(settings));
}

static void start_sink(const struct trace_parts *parts, struct remote *remote)
{
    const struct setting etr[] = {
        {SINK_SIZE, parts->buffer_size / 4},
        {ETR_BUS_CONTROL, 0x302}, /* bursts of four, which are not secure */
        {ETR_ADDRESS, parts->buffer},
        {ETR_ADDRESS_HIGH, 0},
        {SINK_READ_POINTER, parts->buffer},
        {ETR_READ_POINTER_HIGH, 0},
        {SINK_WRITE_POINTER, parts->buffer},
        {ETR_WRITE_POINTER_HIGH, 0},
        {SINK_STATUS, 0},
    };
    remote_put(remote, parts->sink + LOCK_ACCESS, UNLOCK_KEY);
    remote_put(remote, parts->sink + SINK_CONTROL, 0);
    if (parts->sink_kind == SINK_ETB) {
        remote_put(remote, parts->sink + SINK_WRITE_POINTER, 0);
    } else {
        insist_on(remote, parts->sink, SINK_STATUS, TMC_IS_READY, "trace buffer");
        remote_put(remote, parts->sink + TMC_MODE, 0); /* a ring */
    }
    if (parts->sink_kind == SINK_ETR)
        put_all(remote, parts->sink, etr, COUNT_OF(etr));
    remote_put(remote, parts->sink + FORMATTER_CONTROL, FORMATTER_ON);
    remote_put(remote, parts->sink + SINK_CONTROL, 1);
}

void parts_adopt_buffer(struct trace_parts *parts, struct remote *remote)
{
    uint32_t master =
        parts->sink_kind == SINK_MTB ? remote_get(remote, parts->sink + MTB_MASTER) : 0;
    if (!(master & MTB_ENABLE) || (master & 31) > 16)
        return;
    parts->buffer_size = 16U << (master & 31);
    parts->buffer = remote_get(remote, parts->sink + MTB_BASE) +
                    (remote_get(remote, parts->sink + MTB_POSITION) & -parts->buffer_size);
}

static void start_mtb(const struct trace_parts *parts, struct remote *remote)
{
    uint32_t offset = parts->buffer - remote_get(remote, parts->sink + MTB_BASE);
    remote_put(remote, parts->sink + MTB_MASTER, 0);
    remote_put(remote, parts->sink + MTB_POSITION, offset);
    remote_put(remote, parts->sink + MTB_FLOW, 0);
    /* An MTB reaches one block of RAM, and would write to another place in that. */
    if (remote_get(remote, parts->sink + MTB_POSITION) != offset && !remote->has_failed) {
        remote->has_failed = true;
        error_format(&remote->failure, "the MTB cannot reach a buffer at 0x%08x", parts->buffer);
        error_add_hint(&remote->failure, "put it in the RAM that begins at 0x%08x",
                       parts->buffer - offset);
    }
    remote_put(remote, parts->sink + MTB_MASTER,
               MTB_ENABLE | (uint32_t)(__builtin_ctz(parts->buffer_size) - 4));
}

void parts_start(const struct trace_parts *parts, struct remote *remote)
{
    if (parts->sink_kind == SINK_MTB) {
        start_mtb(parts, remote);
        return;
    }
    start_sink(parts, remote);
    VECTOR_EACH (funnel, &parts->funnels) {
        remote_put(remote, *funnel + LOCK_ACCESS, UNLOCK_KEY);
        remote_put(remote, *funnel + FUNNEL_CONTROL, 0x3ff); /* every port */
    }
    remote_put(remote, parts->etm + LOCK_ACCESS, UNLOCK_KEY);
    remote_put(remote, parts->etm + ETM_OS_LOCK, 0);
    (is_etm4(parts, remote) ? start_etm4 : start_etm3)(remote, parts->etm);
}

static void stop_etm(const struct trace_parts *parts, struct remote *remote, struct buffer *unit)
{
    static const struct named_register v4[] = {{"TRCCONFIGR", 0x010},
                                               {"TRCTRACEIDR", 0x040},
                                               {"TRCIDR8", 0x180},
                                               {"TRCIDR0", 0x1e0},
                                               {"TRCIDR1", ETM_ID},
                                               {"TRCIDR2", 0x1e8},
                                               {0}},
                                       v3[] = {{"ETMCR", ETM3_CONTROL},
                                               {"ETMIDR", ETM_ID},
                                               {"ETMCCER", 0x1e8},
                                               {"ETMTRACEIDR", 0x200},
                                               {0}};
    bool is_v4 = is_etm4(parts, remote);
    for (const struct named_register *each = is_v4 ? v4 : v3; each->name; each++)
        buffer_printf(unit, "%s%s=0x%x", unit->size ? "," : "", each->name,
                      remote_get(remote, parts->etm + each->offset));
    if (is_v4)
        remote_put(remote, parts->etm + ETM4_PROGRAM, 0);
    else
        remote_put(remote, parts->etm + ETM3_CONTROL,
                   remote_get(remote, parts->etm + ETM3_CONTROL) | ETM3_PROGRAMMING);
    wait_for(remote, parts->etm + (is_v4 ? ETM4_STATUS : ETM3_STATUS), is_v4 ? 1 : 2);
}

static void read_ring(const struct trace_parts *parts, struct remote *remote, uint32_t offset,
                      bool has_wrapped, struct buffer *out)
{
    offset = LESSER(offset, parts->buffer_size);
    if (((has_wrapped &&
          !remote_try_read(remote, parts->buffer + offset, parts->buffer_size - offset, out)) ||
         !remote_try_read(remote, parts->buffer, offset, out)) &&
        !remote->has_failed) {
        remote->has_failed = true;
        error_format(&remote->failure, "%s cannot read the trace buffer at 0x%08x", remote->name,
                     parts->buffer);
        error_add_hint(&remote->failure, "check that --trace-buffer lies in RAM");
    }
}

/* An ETB is read from its write pointer. A TMC begins with its oldest word by itself, and marks the
 * end with all ones, which no frame holds. */
static void read_words(const struct trace_parts *parts, struct remote *remote, uint32_t written,
                       bool has_wrapped, struct buffer *out)
{
    uint32_t words = LESSER(remote_get(remote, parts->sink + SINK_SIZE), MAX_SINK_WORDS);
    if (parts->sink_kind == SINK_ETB) {
        words = has_wrapped ? words : LESSER(written, words);
        remote_put(remote, parts->sink + SINK_CONTROL, 0);
        remote_put(remote, parts->sink + SINK_READ_POINTER, has_wrapped ? written : 0);
    }
    for (; words && !remote->has_failed; words--) {
        uint32_t word = remote_get(remote, parts->sink + SINK_READ_DATA);
        if (remote->has_failed)
            break;
        if (word == UINT32_MAX && parts->sink_kind == SINK_TMC)
            break;
        buffer_u32(out, word);
    }
}

void parts_save(const struct trace_parts *parts, struct remote *remote,
                struct board_capture *capture, struct buffer *out)
{
    if (parts->sink_kind == SINK_MTB) {
        uint32_t position = remote_get(remote, parts->sink + MTB_POSITION);
        remote_put(remote, parts->sink + MTB_MASTER,
                   remote_get(remote, parts->sink + MTB_MASTER) & ~MTB_ENABLE);
        read_ring(parts, remote, position & (parts->buffer_size - 8), position & MTB_WRAPPED, out);
        capture->protocol = "mtb";
        return;
    }
    stop_etm(parts, remote, &capture->unit);
    uint32_t control = FORMATTER_ON | FORMATTER_STOP_ON_FLUSH;
    remote_put(remote, parts->sink + FORMATTER_CONTROL, control);
    remote_put(remote, parts->sink + FORMATTER_CONTROL, control | FORMATTER_FLUSH);
    /* What a sink that never stops does hold is still worth having. */
    if (parts->sink_kind == SINK_ETB)
        wait_for(remote, parts->sink + FORMATTER_STATUS, FORMATTER_HAS_STOPPED);
    else
        wait_for(remote, parts->sink + SINK_STATUS, TMC_IS_READY);
    bool has_wrapped = remote_get(remote, parts->sink + SINK_STATUS) & SINK_IS_FULL;
    uint32_t written = remote_get(remote, parts->sink + SINK_WRITE_POINTER);
    if (parts->sink_kind == SINK_ETR)
        read_ring(parts, remote, written - parts->buffer, has_wrapped, out);
    else
        read_words(parts, remote, written, has_wrapped, out);
    remote_put(remote, parts->sink + SINK_CONTROL, 0);
}
