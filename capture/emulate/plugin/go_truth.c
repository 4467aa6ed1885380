#include "capture/emulate/plugin/go_truth.h"

#include "capture/emulate/plugin/ask.h"
#include "capture/emulate/plugin/guest.h"
#include "capture/emulate/plugin/log.h"

enum {
    G_RUNNABLE = 1,
    G_WAITING = 4,
};

static struct go_probes probes;
static uint64_t program_start;
static _Atomic uint64_t curg_offset; /* in runtime.m; 0 until the first resume */

_Thread_local bool go_truth_is_waiting;
static _Thread_local bool is_landing;          /* gogo is jumping to a goroutine */
static _Thread_local uint64_t newproc1_return; /* 0 outside it */

void go_truth_prepare(uint64_t code_start, int program)
{
    program_start = code_start;
    if (journal->wants_go_truth)
        probes = ask_recorder(QUESTION_PROBES, program).probes;
}

static bool is_register_jump(uint64_t address)
{
    uint32_t bytes = (uint32_t)guest_word(address);
    return guest.is_arm64 ? (bytes & 0xfffffc1f) == 0xd61f0000 : (bytes & 0xf8ff) == 0xe0ff;
}

enum go_probe go_truth_probe(uint64_t address, uint64_t last)
{
    uint64_t offset = address - program_start;
    if (!probes.gogo_end)
        return PROBE_NONE;
    if (offset >= probes.gogo && offset < probes.gogo_end && is_register_jump(last))
        return PROBE_GOGO_JUMP;
    if (offset == probes.casgstatus)
        return PROBE_CASGSTATUS;
    return offset == probes.newproc1 ? PROBE_NEWPROC1 : PROBE_NONE;
}

static uint64_t goroutine_id(uint64_t g)
{
    return g ? guest_word(g + probes.goid_offset) : 0;
}

/* m.curg moves between releases. At the first resume it holds `g`, as does m.tls before it. */
static void find_curg(uint64_t g)
{
    enum {
        SEARCH_SIZE = 512
    };
    uint64_t m = guest_word(g + probes.m_offset);
    for (uint64_t offset = 8; offset < SEARCH_SIZE; offset += 8)
        if (guest_word(m + offset) == g)
            curg_offset = offset;
}

/* Follows frame pointers within the goroutine's stack. `resume` may be NULL, to count them. */
static uint32_t walk_frames(uint64_t g, uint64_t fp, struct note_resume *resume)
{
    uint64_t low = guest_word(g), high = guest_word(g + 8);
    uint32_t depth = 1;
    for (; fp >= low && fp <= high - 16 && depth < NOTE_FRAME_LIMIT; depth++) {
        if (resume)
            resume->stack[depth] = guest_word(fp + 8);
        low = fp + 8;
        fp = guest_word(fp);
    }
    return depth;
}

static void log_resume(uint64_t address, const uint64_t *registers,
                       const struct register_layout *layout)
{
    uint64_t g = registers[layout->g], fp = registers[layout->fp];
    if (!curg_offset)
        find_curg(g);
    uint32_t depth = walk_frames(g, fp, NULL);
    struct note_resume *resume = log_reserve(sizeof *resume + depth * sizeof(uint64_t));
    if (!resume)
        return;
    resume->goroutine = goroutine_id(g);
    resume->code_start = program_start;
    resume->depth = depth;
    resume->link = guest_link(registers, layout);
    resume->stack[0] = address;
    walk_frames(g, fp, resume);
    log_commit(&resume->note, NOTE_RESUME, thread_log.time);
}

static void log_goroutines(enum note_kind kind, const uint64_t *registers, uint64_t target)
{
    uint64_t m = guest_word(registers[guest.machine.running.g] + probes.m_offset);
    struct note_goroutines *note = log_reserve(sizeof *note);
    if (note) {
        note->actor = curg_offset ? goroutine_id(guest_word(m + curg_offset)) : 0;
        note->target = goroutine_id(target);
        log_commit(&note->note, kind, thread_log.time);
    }
}

void go_truth_at_block(uint64_t address, enum go_probe probe, const uint64_t *registers)
{
    const struct register_layout *layout = &guest.machine.running;
    const unsigned *arguments = layout->go_arguments;
    if (is_landing)
        log_resume(address, registers, layout);
    is_landing = probe == PROBE_GOGO_JUMP;
    if (address == newproc1_return) {
        log_goroutines(NOTE_CREATE, registers, registers[arguments[0]]);
        newproc1_return = 0;
    }
    if (probe == PROBE_NEWPROC1)
        newproc1_return = guest_link(registers, layout);
    if (probe == PROBE_CASGSTATUS && (uint32_t)registers[arguments[1]] == G_WAITING &&
        (uint32_t)registers[arguments[2]] == G_RUNNABLE)
        log_goroutines(NOTE_WAKE, registers, registers[arguments[0]]);
    go_truth_is_waiting = is_landing || newproc1_return;
}

void go_truth_at_signal(const uint64_t *frame)
{
    const struct register_layout *saved = &guest.machine.interrupted;
    if (is_landing)
        log_resume(frame[saved->pc], frame, saved);
    is_landing = false;
    /* In C code the g register holds anything. */
    uint64_t goroutine;
    if (!probes.gogo_end ||
        !guest_read(&goroutine, frame[saved->g] + probes.goid_offset, sizeof goroutine))
        return;
    struct note_interrupted *note = log_reserve(sizeof *note);
    if (note) {
        note->goroutine = goroutine;
        note->address = frame[saved->pc];
        note->link = guest_link(frame, saved);
        log_commit(&note->note, NOTE_INTERRUPTED, thread_log.time);
    }
}
