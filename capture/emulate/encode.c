#include "capture/emulate/encode.h"

#include "base/memory.h"
#include "capture/emulate/interrupts.h"
#include "capture/emulate/preamble.h"
#include "capture/emulate/random.h"
#include "capture/emulate/rings.h"
#include "capture/emulate/tasks.h"

enum {
    TRACE_LEAD = 200 /* nanoseconds from the start of a slice's trace to its switch record */
};

enum outage {
    OUTAGE_NONE,
    OUTAGE_OVERFLOW,
    OUTAGE_LOSS,
    OUTAGE_COLLISION,
    OUTAGE_KINDS,
};

/* What goes into a ring. */
struct feed {
    struct ring *ring;
    bool is_traced;
    uint64_t until_clock;  /* blocks */
    uint64_t until_change; /* blocks before an outage begins or ends */
    enum outage outage, next_outage;
};

struct thread_state {
    uint32_t ring; /* with LAYOUT_THREAD */
    struct interrupts interrupts;
};

struct encoder {
    const struct journal *journal;
    const struct unit_model *model;
    struct variant variant;
    struct perf_writer *writer;
    struct tasks *tasks;
    struct rings rings;
    struct feed *feeds;           /* by ring */
    struct thread_state *threads; /* by the number of the log */
    uint64_t start_time, stop_time;
    bool has_begun;
    uint64_t random;
};

static struct perf_origin origin_of(const struct step *step, uint64_t id)
{
    const struct note_start *start = step->thread->start;
    return (struct perf_origin){start->pid, start->tid, (int32_t)step->cpu, step->time, id};
}

/* Mean blocks between two outages of a kind, or 0. */
static uint64_t mean_of(const struct encoder *encoder, enum outage outage)
{
    const struct variant *variant = &encoder->variant;
    if (outage == OUTAGE_COLLISION)
        return encoder->model == &etm_model ? variant->collide : 0;
    return outage == OUTAGE_LOSS ? variant->lose : variant->overflow;
}

/* Draws a distance for each kind, and the nearest comes next. */
static void plan_outage(struct encoder *encoder, struct feed *feed)
{
    feed->outage = OUTAGE_NONE;
    feed->until_change = UINT64_MAX;
    for (enum outage outage = OUTAGE_OVERFLOW; outage < OUTAGE_KINDS; outage++) {
        uint64_t mean = mean_of(encoder, outage);
        uint64_t distance = mean ? 1 + random_below(&encoder->random, 2 * mean) : UINT64_MAX;
        if (distance < feed->until_change) {
            feed->until_change = distance;
            feed->next_outage = outage;
        }
    }
}

static void begin_outage(struct encoder *encoder, struct feed *feed, const struct step *step)
{
    static const uint64_t longest[] = {
        [OUTAGE_OVERFLOW] = 500, [OUTAGE_LOSS] = 10000, [OUTAGE_COLLISION] = 200}; /* blocks */
    feed->outage = feed->next_outage;
    feed->until_change = 1 + random_below(&encoder->random, longest[feed->outage]);
    if (feed->outage != OUTAGE_OVERFLOW)
        rings_stop(&encoder->rings, feed->ring, origin_of(step, 0),
                   feed->outage == OUTAGE_LOSS ? PERF_AUX_FLAG_TRUNCATED : PERF_AUX_FLAG_COLLISION);
}

/* Flow is at `step->address`. A ring that stopped is turned back on from an interrupt. */
static void end_outage(struct encoder *encoder, struct feed *feed, const struct step *step)
{
    struct ring *ring = feed->ring;
    ring->time = GREATER(ring->time, step->time);
    if (feed->outage == OUTAGE_OVERFLOW) {
        encoder->model->overflow(ring->unit, ring->time, step->address);
    } else {
        rings_start(&encoder->rings, ring, origin_of(step, 0));
        encoder->model->enter(ring->unit, ring->time, step->address);
    }
    plan_outage(encoder, feed);
}

/* It stands for the interrupt of a ring at its watermark too, which restarts the trace. */
static void trace_interrupt(struct encoder *encoder, struct ring *ring, struct interrupt interrupt,
                            const struct step *step)
{
    encoder->model->interrupt(ring->unit, ring->time, interrupt.address, interrupt.is_fault);
    if (rings_is_at_watermark(&encoder->rings, ring)) {
        rings_stop(&encoder->rings, ring, origin_of(step, 0), 0);
        rings_start(&encoder->rings, ring, origin_of(step, 0));
    }
    encoder->model->enter(ring->unit, ring->time, interrupt.address);
}

static inline void trace_branch(struct encoder *encoder, struct feed *feed,
                                struct interrupt interrupt, const struct step *step)
{
    struct ring *ring = feed->ring;
    if (--feed->until_clock == 0) {
        feed->until_clock = encoder->variant.coarse;
        ring->time = GREATER(ring->time, step->time);
    }
    if (interrupt.address && !feed->outage)
        trace_interrupt(encoder, ring, interrupt, step);
    if (!feed->outage)
        encoder->model->branch(ring->unit, ring->time, step->block, step->address);
    if (--feed->until_change)
        return;
    if (feed->outage)
        end_outage(encoder, feed, step);
    else
        begin_outage(encoder, feed, step);
}

static void trace_kernel_edge(struct encoder *encoder, struct feed *feed, const struct step *step)
{
    struct ring *ring = feed->ring;
    if (step->kind == STEP_ENTER || encoder->variant.coarse == 1)
        ring->time = GREATER(ring->time, step->time);
    if (feed->outage)
        return;
    if (step->kind == STEP_SYSCALL)
        encoder->model->syscall(ring->unit, ring->time, step->block);
    else if (step->kind == STEP_ENTER)
        encoder->model->enter(ring->unit, ring->time, step->address);
    else
        encoder->model->interrupt(ring->unit, ring->time, step->address, step->kind == STEP_FAULT);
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

/* Linux starts the trace, and only then records the switch. */
static void switch_in(struct encoder *encoder, struct feed *feed, const struct step *step)
{
    feed->is_traced = is_recorded(encoder, step);
    if (!feed->is_traced)
        return;
    struct ring *ring = feed->ring;
    struct perf_origin origin = origin_of(step, 0);
    origin.time = GREATER(step->time - TRACE_LEAD, LESSER(ring->left.time + 1, step->time));
    rings_arrive(&encoder->rings, ring, origin);
    if (!ring->is_enabled && !feed->outage)
        rings_start(&encoder->rings, ring, origin);
    write_switch(encoder, ring, step, 0);
}

/* A thread that exits has lost its events before its last switch. */
static void switch_out(struct encoder *encoder, struct feed *feed, const struct step *step)
{
    struct ring *ring = feed->ring;
    if (feed->outage == OUTAGE_OVERFLOW)
        encoder->model->overflow(ring->unit, ring->time, 0);
    if (feed->outage == OUTAGE_OVERFLOW || feed->outage == OUTAGE_COLLISION)
        plan_outage(encoder, feed);
    if (step->kind != STEP_LEAVE_TO_EXIT)
        write_switch(encoder, ring, step,
                     PERF_RECORD_MISC_SWITCH_OUT |
                         (step->kind == STEP_PREEMPT ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0));
    rings_leave(&encoder->rings, ring, origin_of(step, 0), step->kind != STEP_LEAVE_TO_EXIT);
    feed->is_traced = false;
}

static void visit(void *context, const struct step *step)
{
    struct encoder *encoder = context;
    struct thread_state *thread = &encoder->threads[step->thread - encoder->journal->threads.items];
    struct feed *feed =
        &encoder->feeds[encoder->variant.layout == LAYOUT_THREAD ? thread->ring : step->cpu];
    if (step->kind == STEP_BRANCH) {
        struct interrupt interrupt = interrupts_in_block(&thread->interrupts, step->block);
        if (feed->is_traced)
            trace_branch(encoder, feed, interrupt, step);
    } else if (step->kind == STEP_NOTE || step->kind == STEP_EXIT) {
        struct perf_origin origin = origin_of(step, sideband_id(&feed->ring->event));
        /* A parent records a fork before its child has any trace. */
        if (step->kind == STEP_NOTE && step->note->kind == NOTE_START)
            origin.time -= 2 * (uint64_t)TRACE_LEAD;
        tasks_follow(encoder->tasks, step, is_recorded(encoder, step) ? &origin : NULL);
    } else if (step->kind == STEP_SWITCH_IN) {
        switch_in(encoder, feed, step);
    } else if (!feed->is_traced) {
        return;
    } else if (step->kind >= STEP_SLEEP && step->kind <= STEP_LEAVE_TO_EXIT) {
        switch_out(encoder, feed, step);
    } else {
        trace_kernel_edge(encoder, feed, step);
    }
}

/* With LAYOUT_THREAD, a thread keeps its ring through an exec. */
static void add_threads(struct encoder *encoder)
{
    const struct journal *journal = encoder->journal;
    struct map by_tid = {0};
    encoder->threads = xcalloc(journal->threads.count, sizeof *encoder->threads);
    for (size_t i = 0; i < journal->threads.count; i++) {
        const struct note_start *start = journal->threads.items[i].start;
        encoder->threads[i].interrupts = interrupts_of_thread(i, encoder->variant.interrupts);
        if (!start || encoder->variant.layout != LAYOUT_THREAD)
            continue;
        if (!map_get(&by_tid, (uint32_t)start->tid, 0)) {
            rings_add(&encoder->rings, -1, start->tid);
            map_set(&by_tid, (uint32_t)start->tid, 0, encoder->rings.all.count);
        }
        encoder->threads[i].ring = (uint32_t)map_get(&by_tid, (uint32_t)start->tid, 0) - 1;
    }
    map_free(&by_tid);
}

static void open_rings(struct encoder *encoder, uint32_t cpus)
{
    struct rings *rings = &encoder->rings;
    *rings = (struct rings){
        .model = encoder->model, .variant = &encoder->variant, .writer = encoder->writer};
    add_threads(encoder);
    for (uint32_t cpu = 0; encoder->variant.layout == LAYOUT_CPU && cpu < cpus; cpu++)
        rings_add(rings, (int32_t)cpu, encoder->journal->threads.items[1].start->pid);
    rings_open(rings);
    struct perf_event_id *ids = xcalloc(rings->all.count, sizeof *ids);
    encoder->feeds = xcalloc(rings->all.count, sizeof *encoder->feeds);
    for (size_t i = 0; i < rings->all.count; i++) {
        ids[i] = rings->all.items[i].event;
        encoder->feeds[i] = (struct feed){.ring = &rings->all.items[i], .until_clock = 1};
        plan_outage(encoder, &encoder->feeds[i]);
    }
    struct preamble preamble = {encoder->model, &encoder->variant, cpus, ids, rings->all.count};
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
        .random = ~variant->seed,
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
    rings_close(&encoder.rings, last_time);
    free(encoder.feeds);
    free(encoder.threads);
    tasks_free(encoder.tasks);
    return (struct encode_result){encoder.rings.trace_bytes, unexplained};
}
