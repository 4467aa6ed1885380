#include "capture/emulate/encode.h"

#include "base/memory.h"
#include "capture/emulate/preamble.h"
#include "capture/emulate/random.h"
#include "capture/emulate/tasks.h"

enum outage {
    OUTAGE_NONE,
    OUTAGE_OVERFLOW,
    OUTAGE_LOSS,
};

/* The AUX ring of a CPU or of a thread, and the unit that fills it. */
struct ring {
    struct perf_event_id event;
    struct unit *unit;
    struct buffer bytes; /* not yet in the file */
    uint64_t offset;     /* of those */
    size_t announced;    /* how many of them AUX records have reported */
    bool is_waiting;     /* it is in `waiting` */
    bool has_started, is_traced, is_enabled, must_sync;
    uint64_t time;         /* as the unit last read it */
    uint64_t until_clock;  /* blocks */
    uint64_t until_change; /* blocks before an outage begins or ends */
    enum outage outage;
};

struct encoder {
    const struct journal *journal;
    const struct unit_model *model;
    struct variant variant;
    struct perf_writer *writer;
    struct tasks *tasks;
    VECTOR(struct ring) rings;
    VECTOR(struct ring *) waiting; /* those with announced bytes */
    uint32_t *thread_rings;        /* by the number of the log */
    uint64_t start_time, stop_time;
    bool has_begun;
    uint64_t random, round_time, trace_bytes;
};

static struct ring *ring_of(const struct encoder *encoder, const struct step *step)
{
    size_t index = step->cpu;
    if (encoder->variant.layout == LAYOUT_THREAD)
        index = encoder->thread_rings[step->thread - encoder->journal->threads.items];
    return &encoder->rings.items[index];
}

static struct perf_origin origin_of(const struct step *step, uint64_t id)
{
    const struct note_start *start = step->thread->start;
    return (struct perf_origin){start->pid, start->tid, (int32_t)step->cpu, step->time, id};
}

/* Copies a ring's announced bytes to the file. A piece that ends inside a packet cannot be padded,
 * so it is a multiple of 8 bytes. */
static void drain(struct encoder *encoder, struct ring *ring, uint64_t time)
{
    for (size_t done = 0, size; done < ring->announced; done += size) {
        size = ring->announced - done;
        if (encoder->variant.cut_packets && encoder->model == &pt_model) {
            size_t piece = 8 + 8 * random_below(&encoder->random, encoder->variant.chunk_size / 8);
            size = LESSER(size, piece);
        }
        struct perf_auxtrace trace = {
            .parts = {ring->bytes.bytes + done},
            .sizes = {size},
            .offset = ring->offset + done,
            .reference = counter_from_time(time + 2 * (uint64_t)REPLAY_SLACK),
            .index = ring->event.index,
            .cpu = ring->event.cpu,
            .tid = ring->event.tid,
        };
        perf_writer_auxtrace(encoder->writer, &trace);
    }
    ring->bytes.size -= ring->announced;
    if (ring->bytes.size)
        memmove(ring->bytes.bytes, ring->bytes.bytes + ring->announced, ring->bytes.size);
    else if (encoder->variant.layout == LAYOUT_THREAD && !ring->is_enabled)
        buffer_free(&ring->bytes);
    ring->offset += ring->announced;
    encoder->trace_bytes += ring->announced;
    ring->announced = 0;
    ring->is_waiting = false;
}

/* What perf does each time that it wakes. It sorts records within two rounds, so a round must be
 * longer than they can be out of order. */
static void finish_round(struct encoder *encoder, uint64_t time)
{
    VECTOR_EACH (ring, &encoder->waiting)
        drain(encoder, *ring, time);
    encoder->waiting.count = 0;
    if (time > encoder->round_time + 20 * (uint64_t)REPLAY_SLACK) {
        perf_writer_user_record(encoder->writer, PERF_USER_FINISHED_ROUND, NULL, 0);
        encoder->round_time = time;
    }
}

static void enable(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    ring->time = GREATER(ring->time, step->time);
    ring->is_enabled = true;
    encoder->model->enable(ring->unit, ring->time, step->cpu, step->thread->start->tid,
                           ring->must_sync);
    ring->must_sync = false;
}

static void disable(struct encoder *encoder, struct ring *ring, const struct step *step,
                    uint64_t flags)
{
    encoder->model->disable(ring->unit);
    ring->is_enabled = false;
    struct perf_origin origin = origin_of(step, ring->event.id);
    perf_writer_aux(encoder->writer, &origin, ring->offset + ring->announced,
                    ring->bytes.size - ring->announced, flags);
    ring->announced = ring->bytes.size;
    if (!ring->is_waiting)
        vector_push(&encoder->waiting, ring);
    ring->is_waiting = true;
    if (flags || ring->announced >= encoder->variant.chunk_size)
        finish_round(encoder, step->time);
}

static void plan_outage(struct encoder *encoder, struct ring *ring)
{
    const struct variant *variant = &encoder->variant;
    uint64_t mean = variant->overflow | variant->lose;
    if (variant->overflow && variant->lose)
        mean = variant->overflow * variant->lose / (variant->overflow + variant->lose) + 1;
    ring->outage = OUTAGE_NONE;
    ring->until_change = mean ? 1 + random_below(&encoder->random, 2 * mean) : UINT64_MAX;
}

static void begin_outage(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    enum {
        LONGEST_OVERFLOW = 500,
        LONGEST_LOSS = 10000
    }; /* blocks */
    const struct variant *variant = &encoder->variant;
    bool is_loss =
        !variant->overflow ||
        (variant->lose &&
         random_below(&encoder->random, variant->overflow + variant->lose) < variant->overflow);
    ring->outage = is_loss ? OUTAGE_LOSS : OUTAGE_OVERFLOW;
    ring->until_change =
        1 + random_below(&encoder->random, is_loss ? LONGEST_LOSS : LONGEST_OVERFLOW);
    if (is_loss) {
        disable(encoder, ring, step, PERF_AUX_FLAG_TRUNCATED);
        ring->must_sync = true;
    }
}

/* Flow is at `step->address`. perf turns a full ring back on from an interrupt. */
static void end_outage(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    ring->time = GREATER(ring->time, step->time);
    if (ring->outage == OUTAGE_OVERFLOW) {
        encoder->model->overflow(ring->unit, ring->time, step->address);
    } else {
        enable(encoder, ring, step);
        encoder->model->enter(ring->unit, ring->time, step->address);
    }
    plan_outage(encoder, ring);
}

static inline void trace_branch(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    if (--ring->until_clock == 0) {
        ring->until_clock = encoder->variant.coarse;
        ring->time = GREATER(ring->time, step->time);
    }
    if (!ring->outage)
        encoder->model->branch(ring->unit, ring->time, step->block, step->address);
    if (--ring->until_change)
        return;
    if (ring->outage)
        end_outage(encoder, ring, step);
    else
        begin_outage(encoder, ring, step);
}

static void trace_kernel_edge(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    if (step->kind == STEP_ENTER || encoder->variant.coarse == 1)
        ring->time = GREATER(ring->time, step->time);
    if (ring->outage)
        return;
    if (step->kind == STEP_SYSCALL) {
        encoder->model->syscall(ring->unit, ring->time, step->block);
    } else if (step->kind != STEP_ENTER) {
        encoder->model->interrupt(ring->unit, ring->time, step->address, step->kind == STEP_FAULT);
    } else {
        if (!ring->is_enabled)
            enable(encoder, ring, step);
        encoder->model->enter(ring->unit, ring->time, step->address);
    }
}

/* Whether the step falls in the recording. The first that does finds the tasks described. */
static bool is_recorded(struct encoder *encoder, const struct step *step)
{
    if (step->time < encoder->start_time || step->time >= encoder->stop_time)
        return false;
    if (!encoder->has_begun)
        tasks_describe(encoder->tasks);
    encoder->has_begun = true;
    return true;
}

static void write_switch(struct encoder *encoder, const struct ring *ring, const struct step *step,
                         uint16_t misc)
{
    struct perf_origin origin = origin_of(step, sideband_id(&ring->event));
    if (encoder->variant.layout == LAYOUT_CPU)
        perf_writer_switch(encoder->writer, &origin, misc);
}

static void switch_in(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    ring->is_traced = is_recorded(encoder, step);
    if (!ring->is_traced)
        return;
    struct perf_origin origin = origin_of(step, ring->event.id);
    if (!ring->has_started)
        perf_writer_itrace_start(encoder->writer, &origin);
    ring->has_started = true;
    write_switch(encoder, ring, step, 0);
}

static void switch_out(struct encoder *encoder, struct ring *ring, const struct step *step)
{
    if (ring->outage == OUTAGE_OVERFLOW) {
        encoder->model->overflow(ring->unit, ring->time, 0);
        plan_outage(encoder, ring);
    }
    write_switch(encoder, ring, step,
                 PERF_RECORD_MISC_SWITCH_OUT |
                     (step->kind == STEP_PREEMPT ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0));
    if (ring->is_enabled)
        disable(encoder, ring, step, 0);
    ring->is_traced = false;
}

static void visit(void *context, const struct step *step)
{
    struct encoder *encoder = context;
    struct ring *ring = ring_of(encoder, step);
    if (step->kind == STEP_BRANCH) {
        if (ring->is_traced)
            trace_branch(encoder, ring, step);
    } else if (step->kind == STEP_NOTE || step->kind == STEP_EXIT) {
        struct perf_origin origin = origin_of(step, sideband_id(&ring->event));
        tasks_follow(encoder->tasks, step, is_recorded(encoder, step) ? &origin : NULL);
    } else if (step->kind == STEP_SWITCH_IN) {
        switch_in(encoder, ring, step);
    } else if (!ring->is_traced) {
        return;
    } else if (step->kind == STEP_SLEEP || step->kind == STEP_PREEMPT) {
        switch_out(encoder, ring, step);
    } else {
        trace_kernel_edge(encoder, ring, step);
    }
}

static void add_ring(struct encoder *encoder, int32_t cpu, int32_t tid)
{
    enum {
        FIRST_ID = 100
    };
    size_t index = encoder->rings.count;
    struct ring ring = {.event = {FIRST_ID + 2 * index, (int32_t)index, cpu, tid},
                        .must_sync = true,
                        .until_clock = 1};
    plan_outage(encoder, &ring);
    vector_push(&encoder->rings, ring);
}

/* A thread keeps its ring through an exec. */
static void add_thread_rings(struct encoder *encoder)
{
    const struct journal *journal = encoder->journal;
    struct map by_tid = {0};
    encoder->thread_rings = xcalloc(journal->threads.count, sizeof *encoder->thread_rings);
    for (size_t i = 0; i < journal->threads.count; i++) {
        const struct note_start *start = journal->threads.items[i].start;
        if (!start)
            continue;
        if (!map_get(&by_tid, (uint32_t)start->tid, 0)) {
            add_ring(encoder, -1, start->tid);
            map_set(&by_tid, (uint32_t)start->tid, 0, encoder->rings.count);
        }
        encoder->thread_rings[i] = (uint32_t)map_get(&by_tid, (uint32_t)start->tid, 0) - 1;
    }
    map_free(&by_tid);
}

static void open_rings(struct encoder *encoder, uint32_t cpus)
{
    if (encoder->variant.layout == LAYOUT_THREAD)
        add_thread_rings(encoder);
    else
        for (uint32_t cpu = 0; cpu < cpus; cpu++)
            add_ring(encoder, (int32_t)cpu, encoder->journal->threads.items[1].start->pid);
    struct perf_event_id *ids = xcalloc(encoder->rings.count, sizeof *ids);
    VECTOR_EACH (ring, &encoder->rings) {
        ids[ring->event.index] = ring->event;
        ring->unit = encoder->model->create(&encoder->variant, &ring->bytes,
                                            random_below(&encoder->random, UINT64_MAX));
    }
    struct preamble preamble = {encoder->model, &encoder->variant, cpus, ids, encoder->rings.count};
    preamble_write(&preamble, encoder->writer);
    free(ids);
}

struct milestone {
    uint64_t blocks_left, time;
};

static void count_to_milestone(void *context, const struct step *step)
{
    struct milestone *milestone = context;
    if (step->kind == STEP_BRANCH && milestone->blocks_left) {
        milestone->blocks_left--;
        milestone->time = step->time;
    }
}

/* When the run had taken `percent` of its branches. */
static uint64_t time_of_percent(const struct journal *journal, uint64_t percent)
{
    if (percent == 0 || percent == 100)
        return percent ? UINT64_MAX : 0;
    struct milestone milestone = {.blocks_left = UINT64_MAX};
    struct replay_options options = {.cpus = 1, .visit = count_to_milestone, .context = &milestone};
    replay(journal, &options);
    milestone.blocks_left = (UINT64_MAX - milestone.blocks_left) * percent / 100 + 1;
    replay(journal, &options);
    return milestone.time;
}

struct encode_result encode_run(const struct journal *journal, const struct variant *variant,
                                struct run_files *files, struct perf_writer *writer)
{
    uint64_t stop_time = time_of_percent(journal, variant->stop);
    struct encoder encoder = {
        .journal = journal,
        .model = journal->machine == MACHINE_ARM64 ? &etm_model : &pt_model,
        .variant = *variant,
        .writer = writer,
        .tasks = tasks_new(journal, files, writer),
        .start_time = time_of_percent(journal, variant->start),
        .stop_time = LESSER(stop_time, journal->end_time),
        .random = variant->seed,
    };
    if (variant->return_compression == COMPRESSION_UNLESS_GO)
        encoder.variant.return_compression = !run_files_have_go(files);

    /* The file must list its CPUs first, so a dry run counts them. */
    struct replay_options options = {.cpus = (uint32_t)variant->cpus,
                                     .seed = variant->seed,
                                     .pauses = {encoder.start_time, encoder.stop_time}};
    open_rings(&encoder, replay(journal, &options).cpus);
    options.visit = visit;
    options.context = &encoder;
    uint64_t unexplained = replay(journal, &options).unexplained;

    uint64_t last_time = 0;
    VECTOR_EACH (thread, &journal->threads)
        last_time = GREATER(last_time, thread->end_time);
    finish_round(&encoder, last_time);
    VECTOR_EACH (ring, &encoder.rings) {
        free(ring->unit);
        buffer_free(&ring->bytes);
    }
    vector_free(&encoder.rings);
    vector_free(&encoder.waiting);
    free(encoder.thread_rings);
    tasks_free(encoder.tasks);
    return (struct encode_result){encoder.trace_bytes, unexplained};
}
