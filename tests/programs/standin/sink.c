/* A CoreSight sink that all CPUs share, under a program whose threads never leave their CPUs. As in
 * tmc_update_etr_buffer, it reaches a ring only when its last trace unit stops.
 *
 * Time passes only while the recorder waits or starts and stops events, so that a loaded machine
 * gives the same result. The file "generated" gets the bytes that a perfect recorder would keep. */
#include "unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_UNITS = 2, /* CPUs that the program runs on */
    FRAME = 16,
    FRAME_DATA = 14,
    BLOCK_FRAMES = 4,
    STEP = 8000, /* nanoseconds in which a CPU makes one block, or later two */
    LIFETIME = 200 * 1000000,
    ETF_SIZE = 32 * 1024,
    SINK_ID = 0x1234,
};

static struct {
    struct unit *units[MAX_UNITS];
    uint8_t *bytes;
    uint64_t size, written; /* since it was last drained */
    unsigned users;
    uint64_t age, owed, generated;
    int running; /* the FIFO that keeps the command alive; 0 before, and -1 after */
} sink;

static void start_unit(struct unit *unit)
{
    unit->time = clock_now();
    unit_add_start(unit);
    unit->room_at_start = unit_room(unit);
    if (!unit->room_at_start) {
        unit->is_enabled = false;
        return;
    }
    if (!unit->has_announced_id)
        unit_add_record(unit, PERF_RECORD_AUX_OUTPUT_HW_ID,
                        (uint64_t[]){UINT64_C(1) << 56 | SINK_ID << 8 | (2 + (unsigned)unit->cpu)},
                        1);
    unit->has_announced_id = unit->is_tracing = true;
    sink.users++;
}

static void stop_unit(struct unit *unit)
{
    unit->is_tracing = false;
    if (--sink.users || !sink.written)
        return;
    uint64_t size = sink.written < sink.size ? sink.written : sink.size;
    if (size > unit->room_at_start)
        size = unit->room_at_start / FRAME * FRAME;
    bool is_lost = size < sink.written;
    for (uint64_t i = 0; i < size; i++) {
        uint8_t barrier = i % 4 == 3 ? 0x7f : 0xff;
        unit->aux[(unit->head + i) % unit->control->aux_size] =
            is_lost && i < FRAME ? barrier : sink.bytes[(sink.written - size + i) % sink.size];
    }
    sink.written = 0;
    unit->time = clock_now();
    unit_end_output(unit, size, is_lost && !unit->overwrites ? PERF_AUX_FLAG_TRUNCATED : 0);
}

/* ETMv4 in frames: a synchronisation, the trace's settings, a timestamp, and taken branches. */
static void make_block(const struct unit *unit)
{
    uint8_t data[BLOCK_FRAMES * FRAME_DATA];
    memset(data, 0xf7, sizeof data);
    static const uint8_t front[15] = {[11] = 0x80, 0x01, 0x00, 0x02};
    memcpy(data, front, sizeof front);
    uint64_t now = clock_now();
    for (unsigned i = 0; i < 9; i++)
        data[15 + i] = (uint8_t)(i < 8 ? now >> 7 * i | 0x80 : now >> 56);
    for (size_t number = 0; number < BLOCK_FRAMES; number++, sink.written += FRAME) {
        uint8_t *frame = sink.bytes + sink.written % sink.size;
        frame[0] = (uint8_t)((2 + unit->cpu) << 1 | 1);
        memcpy(frame + 1, data + number * FRAME_DATA, FRAME_DATA);
        frame[FRAME - 1] = 0;
        for (unsigned i = 2; i < FRAME - 1; i += 2) {
            frame[FRAME - 1] |= (uint8_t)((frame[i] & 1) << i / 2);
            frame[i] &= 0xfe;
        }
    }
}

static void end_program(void)
{
    for (size_t i = 0; i < MAX_UNITS; i++)
        if (sink.units[i] && sink.units[i]->is_tracing)
            stop_unit(sink.units[i]);
    write_note("generated", "%llu\n", (unsigned long long)sink.generated);
    close(sink.running);
    sink.running = -1;
}

static void run_program(uint64_t nanoseconds)
{
    for (sink.owed += nanoseconds; sink.owed >= STEP && sink.running > 0; sink.owed -= STEP) {
        clock_advance(STEP);
        sink.age += STEP;
        for (size_t i = 0; i < (sink.age > LIFETIME / 2 ? 2u : 1u) * (size_t)MAX_UNITS; i++) {
            const struct unit *unit = sink.units[i % MAX_UNITS];
            sink.generated += unit ? BLOCK_FRAMES * FRAME : 0;
            if (unit && unit->is_tracing)
                make_block(unit);
        }
        if (sink.age >= LIFETIME)
            end_program();
    }
}

void sink_connect(struct unit *unit)
{
    if (unit->cpu >= MAX_UNITS)
        return;
    unit->has_sink = true;
    unit->thread_id = unit->tid + unit->cpu;
    sink.units[unit->cpu] = unit;
    sink.size = setting_is("STAND_IN_SINK", "etf") ? ETF_SIZE : unit->control->aux_size;
    free(sink.bytes);
    sink.bytes = malloc(sink.size);
}

void sink_disconnect(const struct unit *unit)
{
    sink.units[unit->cpu] = NULL;
}

void sink_enable(struct unit *unit, bool enabled)
{
    if (enabled == unit->is_enabled)
        return;
    run_program(STEP);
    unit->is_enabled = enabled;
    if (enabled && sink.running > 0)
        start_unit(unit);
    else if (unit->is_tracing)
        stop_unit(unit);
    run_program(STEP);
}

bool sink_wait(int milliseconds)
{
    if (!sink.bytes || sink.running < 0)
        return false;
    if (!sink.running) {
        sink.running = open("running", O_WRONLY | O_CLOEXEC);
        for (size_t i = 0; i < MAX_UNITS; i++)
            if (sink.units[i])
                start_unit(sink.units[i]);
    }
    run_program((uint64_t)milliseconds * 1000000 + STEP);
    return true;
}
