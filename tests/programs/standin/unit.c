#include "unit.h"

#include <fcntl.h>
#include <intel-pt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum {
    FRAME_SIZE = 16,
    MAX_FRAGMENT = 3000,
};

struct trace {
    uint8_t *bytes;
    size_t size, done;
    FILE *produced;
};

static void put(uint8_t *ring, uint64_t ring_size, uint64_t position, const void *bytes,
                size_t size)
{
    for (size_t i = 0; i < size; i++)
        ring[(position + i) % ring_size] = ((const uint8_t *)bytes)[i];
}

static void add_words(struct unit *unit, const uint64_t *words, size_t size)
{
    struct perf_event_mmap_page *control = unit->control;
    if (control->data_head + size - __atomic_load_n(&control->data_tail, __ATOMIC_ACQUIRE) >=
        control->data_size)
        abort();
    put((uint8_t *)control + PAGE, control->data_size, control->data_head, words, size);
    __atomic_store_n(&control->data_head, control->data_head + size, __ATOMIC_RELEASE);
}

static uint64_t thread_word(const struct unit *unit)
{
    return (uint64_t)unit->thread_id << 32 | (uint32_t)unit->tid;
}

void unit_add_record(struct unit *unit, uint32_t type, const uint64_t *body, size_t count)
{
    uint64_t words[8] = {type | (count + 5) * 8 << 48};
    uint64_t trailer[] = {thread_word(unit), ++unit->time, (uint64_t)unit->cpu, unit->id};
    memcpy(words + 1, body, count * 8);
    memcpy(words + 1 + count, trailer, sizeof trailer);
    add_words(unit, words, (count + 5) * 8);
}

void unit_add_start(struct unit *unit)
{
    unit_add_record(unit, PERF_RECORD_ITRACE_START, (uint64_t[]){thread_word(unit)}, 1);
}

void unit_add_lbr_sample(struct unit *unit, const char *addresses)
{
    enum {
        BRANCH_COUNT = 10,
        FIRST_BRANCH = 12 /* after the hardware's index */
    };
    struct timespec now;
    clock_gettime(unit->attr.clockid, &now);
    char *rest;
    uint64_t ip = strtoull(addresses, &rest, 16);
    uint64_t time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    /* The header, the fields up to the period, and a call chain with the address alone. */
    uint64_t words[64] = {
        0, unit->id,          ip, thread_word(unit), time, (uint64_t)unit->cpu, 1000,
        2, PERF_CONTEXT_USER, ip};
    size_t count = FIRST_BRANCH;
    for (; *rest && count + 3 <= 64; count += 3, words[BRANCH_COUNT]++) {
        words[count] = strtoull(rest, &rest, 16);
        words[count + 1] = strtoull(rest, &rest, 16);
    }
    words[0] = PERF_RECORD_SAMPLE | (uint64_t)PERF_RECORD_MISC_USER << 32 | count * 8 << 48;
    add_words(unit, words, count * 8);
}

/* As the kernel ends a stretch of output: the record first, then the head, then any wake-up. */
static void publish(struct unit *unit, uint64_t offset, uint64_t size, uint64_t flags,
                    uint64_t head)
{
    unit_add_record(unit, PERF_RECORD_AUX, (uint64_t[]){offset, size, flags}, 3);
    __atomic_store_n(&unit->control->aux_head, head, __ATOMIC_RELEASE);
    uint64_t watermark =
        unit->attr.aux_watermark ? unit->attr.aux_watermark : unit->control->aux_size / 2;
    if (!unit->overwrites && (flags || head - unit->woken_at >= watermark)) {
        unit->woken_at = head / watermark * watermark;
        eventfd_write(unit->descriptor, 1);
    }
}

void unit_enable(struct unit *unit, bool enabled)
{
    pthread_mutex_lock(&unit->lock);
    /* When it overwrites, PT tells only its place in the ring, and only when it stops. */
    if (unit->is_enabled && !enabled && unit->kind == UNIT_PT && unit->overwrites && unit->head) {
        uint64_t size = unit->control->aux_size, place = unit->head % size;
        publish(unit, place, size, PERF_AUX_FLAG_OVERWRITE, place);
    }
    unit->restarts += enabled && !unit->is_enabled;
    unit->is_enabled = enabled;
    pthread_mutex_unlock(&unit->lock);
}

uint64_t unit_room(const struct unit *unit)
{
    uint64_t tail = __atomic_load_n(&unit->control->aux_tail, __ATOMIC_ACQUIRE);
    return unit->overwrites ? UINT64_MAX : unit->control->aux_size - 1 - (unit->head - tail);
}

void unit_end_output(struct unit *unit, uint64_t size, uint64_t flags)
{
    unit->head += size;
    if (flags & PERF_AUX_FLAG_TRUNCATED)
        unit->is_enabled = false;
    if (!unit->overwrites)
        publish(unit, unit->head - size, size, flags, unit->head);
    else if (unit->kind != UNIT_PT)
        publish(unit, unit->head, size, flags | PERF_AUX_FLAG_OVERWRITE, unit->head);
}

static void produce(struct unit *unit, struct trace *trace, size_t size, uint64_t flags)
{
    pthread_mutex_lock(&unit->lock);
    /* CoreSight's driver, unlike PT's, never tells the core that it has started once. */
    if (unit->kind != UNIT_PT || !trace->done)
        unit_add_start(unit);
    put(unit->aux, unit->control->aux_size, unit->head, trace->bytes + trace->done, size);
    fwrite(trace->bytes + trace->done, 1, size, trace->produced);
    trace->done += size;
    unit_end_output(unit, size, flags);
    pthread_mutex_unlock(&unit->lock);
}

/* Hardware stops only between packets, or frames. With `at_psb`, this goes on to a PSB. */
static size_t boundary_after(const struct unit *unit, const struct trace *trace, size_t wanted,
                             bool at_psb)
{
    if (unit->kind != UNIT_PT)
        return wanted < trace->size ? (wanted + FRAME_SIZE - 1) / FRAME_SIZE * FRAME_SIZE
                                    : trace->size;
    struct pt_config config = {
        .size = sizeof config, .begin = trace->bytes, .end = trace->bytes + trace->size};
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    struct pt_packet packet;
    uint64_t offset = trace->done;
    int status = pt_pkt_sync_set(decoder, at_psb && wanted < trace->size ? wanted : offset);
    if (at_psb)
        status = wanted < trace->size ? pt_pkt_sync_forward(decoder) : -1;
    while (status >= 0 && pt_pkt_get_offset(decoder, &offset) == 0 && !at_psb && offset < wanted)
        status = pt_pkt_next(decoder, &packet, sizeof packet);
    pt_pkt_free_decoder(decoder);
    return status < 0 ? trace->size : offset;
}

static void await_restart(struct unit *unit, unsigned restarts)
{
    for (int i = 0; __atomic_load_n(&unit->restarts, __ATOMIC_ACQUIRE) < restarts; i++)
        if (usleep(1000) != 0 || i == 30000)
            abort();
}

/* Never faster than the reader, so that nothing is lost. */
static void trickle(struct unit *unit, struct trace *trace, size_t end)
{
    for (unsigned random = 1; trace->done < end; random = random * 69069 + 1) {
        size_t next =
            boundary_after(unit, trace, trace->done + 1 + (random >> 8) % MAX_FRAGMENT, false);
        size_t size = (next < end ? next : end) - trace->done;
        while (unit_room(unit) < size)
            usleep(100);
        produce(unit, trace, size, 0);
    }
}

/* Fills the ring, again and again. What the program does until the trace is restarted is lost. */
static void flood(struct unit *unit, struct trace *trace)
{
    for (unsigned restarts = 1; trace->size - trace->done > unit_room(unit); restarts++) {
        produce(unit, trace, unit_room(unit), PERF_AUX_FLAG_TRUNCATED);
        await_restart(unit, restarts);
        trace->done = boundary_after(unit, trace, trace->done + 100, true);
    }
    trickle(unit, trace, trace->size);
}

static void *run(void *context)
{
    struct unit *unit = context;
    int running = open("running", O_WRONLY | O_CLOEXEC), file = open(unit->trace_path, O_RDONLY);
    struct stat status;
    if (running < 0 || file < 0 || fstat(file, &status) != 0)
        abort();
    struct trace trace = {mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0),
                          (size_t)status.st_size, 0, fopen("produced", "w")};
    unit->time = clock_now();
    if (setting_is("STAND_IN_PACE", "halves")) {
        trickle(unit, &trace, boundary_after(unit, &trace, trace.size / 2, true));
        kill(getpid(), SIGUSR2);
        await_restart(unit, 1);
        unit->time = clock_now();
    }
    if (setting_is("STAND_IN_PACE", "flood"))
        flood(unit, &trace);
    else
        trickle(unit, &trace, trace.size);
    fclose(trace.produced);
    close(running);
    return NULL;
}

void unit_start(struct unit *unit, const char *trace_path)
{
    unit->trace_path = trace_path;
    unit->is_started = pthread_create(&unit->thread, NULL, run, unit) == 0;
}
