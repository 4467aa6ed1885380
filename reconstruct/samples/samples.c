/* Draws samples as frames. A sample lasts until its thread's next one, if that comes on time, and
 * otherwise for one interval. Frames that neighbouring samples share are joined. Totals do not
 * follow those times, but each sample's weight, which comes from its period. */
#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "reconstruct/id_list.h"
#include "reconstruct/samples/caveats.h"
#include "reconstruct/samples/chains.h"
#include "reconstruct/samples/pace.h"
#include "reconstruct/store/timeline_log.h"

struct sample {
    uint64_t start, end, weight;
    uint32_t track, stack;
    bool is_followed; /* its thread's next sample starts at `end` */
};

struct frame {
    uint64_t start;
    uint64_t samples_before; /* its thread's `samples` at its start */
    uint64_t position;       /* in the log; 0 if it is left out */
    uint32_t stack;
};

struct thread {
    VECTOR(struct frame) frames;
    uint64_t last_sample;     /* its number, plus 1 */
    uint64_t samples, weight; /* so far, within the window */
};

/* Samples wait in a queue until their ends are known, so that the log is in time order. */
struct sampler {
    struct timeline *timeline;
    const struct reconstruct_options *options;
    struct totals *totals;
    struct timeline_log *log;
    struct chains chains;
    struct pace pace;
    uint64_t from, until;

    VECTOR(struct sample) queue;
    uint64_t queue_start; /* the number of the first sample in it */
    size_t opened, closed;
    VECTOR(struct thread) threads; /* by track */
    VECTOR(uint32_t) path;
    VECTOR(uint64_t) last_counted; /* by function: the sample that last added to its total */
};

static const struct stack_node *node_of(const struct sampler *sampler, uint32_t stack)
{
    return stack_table_node(&sampler->chains.stacks, stack);
}

/* A count belongs to the sample's instant. Time is spread over its length. */
static double share_in_window(const struct sampler *sampler, const struct sample *sample)
{
    if (sampler->timeline->counted_event || sample->end == sample->start)
        return sample->start >= sampler->from && sample->start < sampler->until;
    uint64_t start = GREATER(sample->start, sampler->from);
    uint64_t end = LESSER(sample->end, sampler->until);
    return end > start ? (double)(end - start) / (double)(sample->end - sample->start) : 0;
}

static void leave_frames(struct sampler *sampler, uint32_t track, size_t kept, uint64_t time)
{
    struct thread *thread = &sampler->threads.items[track];
    while (thread->frames.count > kept) {
        const struct frame *frame = &thread->frames.items[--thread->frames.count];
        uint32_t function = node_of(sampler, frame->stack)->function;
        if (thread->samples > frame->samples_before && sampler->options->want_totals)
            totals_of_function(sampler->totals, function)->calls++;
        if (!frame->position)
            continue;
        timeline_log_set_duration(sampler->log, frame->position, time - frame->start);
        timeline_log_append(sampler->log, &(struct timeline_event){.time = time,
                                                                   .value = thread->weight,
                                                                   .kind = TIMELINE_LEAVE,
                                                                   .track = track,
                                                                   .thread = track,
                                                                   .name = function});
    }
}

static void enter_frame(struct sampler *sampler, const struct sample *sample, uint32_t stack)
{
    const struct reconstruct_options *options = sampler->options;
    uint32_t function = node_of(sampler, stack)->function;
    const char *name = functions_get(sampler->timeline->functions, function)->name;
    struct thread *thread = &sampler->threads.items[sample->track];
    struct frame frame = {
        .start = sample->start, .samples_before = thread->samples, .stack = stack};
    if (options->want_frames &&
        (!options->only_function || reconstruct_wants_function(options, name)))
        frame.position =
            timeline_log_append(sampler->log, &(struct timeline_event){.time = sample->start,
                                                                       .value = thread->weight,
                                                                       .kind = TIMELINE_ENTER,
                                                                       .track = sample->track,
                                                                       .thread = sample->track,
                                                                       .name = function});
    vector_push(&thread->frames, frame);
}

static void add_to_totals(struct sampler *sampler, const struct sample *sample, uint64_t number)
{
    double share = share_in_window(sampler, sample);
    if (!share)
        return;
    uint64_t weight = (uint64_t)((double)sample->weight * share + 0.5);
    struct thread *thread = &sampler->threads.items[sample->track];
    thread->samples++;
    thread->weight += weight;
    if (!sampler->options->want_totals)
        return;
    totals_of_function(sampler->totals, node_of(sampler, sample->stack)->function)->self += weight;
    VECTOR_EACH (stack, &sampler->path) {
        uint32_t function = node_of(sampler, *stack)->function;
        vector_cover(&sampler->last_counted, function);
        if (sampler->last_counted.items[function] != number + 1)
            totals_of_function(sampler->totals, function)->total += weight;
        sampler->last_counted.items[function] = number + 1;
    }
}

static void open_sample(struct sampler *sampler, size_t index)
{
    const struct sample *sample = &sampler->queue.items[index];
    sampler->path.count = 0;
    for (uint32_t stack = sample->stack; stack; stack = node_of(sampler, stack)->caller)
        vector_push(&sampler->path, stack);
    const struct thread *thread = &sampler->threads.items[sample->track];
    const uint32_t *path = sampler->path.items;
    size_t depth = sampler->path.count, shared = 0;
    while (shared < LESSER(depth, thread->frames.count) &&
           thread->frames.items[shared].stack == path[depth - 1 - shared])
        shared++;
    leave_frames(sampler, sample->track, shared, sample->start);
    for (; shared < depth; shared++)
        enter_frame(sampler, sample, path[depth - 1 - shared]);
    add_to_totals(sampler, sample, sampler->queue_start + index);
}

/* Samples that nothing follows all last one interval, so they end in the order they began. */
static void close_samples(struct sampler *sampler, uint64_t time)
{
    for (; sampler->closed < sampler->opened; sampler->closed++) {
        const struct sample *sample = &sampler->queue.items[sampler->closed];
        if (sample->is_followed)
            continue;
        if (sample->end > time)
            return;
        leave_frames(sampler, sample->track, 0, sample->end);
        sampler->timeline->end = GREATER(sampler->timeline->end, sample->end);
    }
}

static bool is_on_time(const struct sampler *sampler, const struct sample *last, uint64_t time)
{
    return time - last->start <= sampler->pace.interval + sampler->pace.interval / 2;
}

static void drain_queue(struct sampler *sampler, uint64_t now)
{
    for (; sampler->opened < sampler->queue.count; sampler->opened++) {
        const struct sample *sample = &sampler->queue.items[sampler->opened];
        if (now != UINT64_MAX && is_on_time(sampler, sample, now))
            break;
        close_samples(sampler, sample->start);
        open_sample(sampler, sampler->opened);
    }
    size_t done = sampler->closed;
    if (done > sampler->queue.count / 2) {
        sampler->queue.count -= done;
        memmove(sampler->queue.items, sampler->queue.items + done,
                sampler->queue.count * sizeof *sampler->queue.items);
        sampler->queue_start += done;
        sampler->opened -= done;
        sampler->closed = 0;
    }
}

static bool is_wanted(const struct view *view, const struct sideband_event *event)
{
    return event->kind == SIDEBAND_SAMPLE && event->tid && !view->goroutines.ids.count &&
           id_list_selects(&view->pids, (uint32_t)event->pid) &&
           id_list_selects(&view->tids, (uint32_t)event->tid) &&
           id_list_selects(&view->cpus, (uint32_t)event->cpu);
}

static void add_sample(void *context, const struct sideband_event *event)
{
    struct sampler *sampler = context;
    if (!is_wanted(sampler->options->view, event))
        return;
    drain_queue(sampler, event->time);
    uint32_t track = timeline_thread_track(sampler->timeline, event->pid, event->tid);
    vector_cover(&sampler->threads, track);
    struct thread *thread = &sampler->threads.items[track];
    if (thread->last_sample > sampler->queue_start + sampler->opened) {
        struct sample *last = &sampler->queue.items[thread->last_sample - 1 - sampler->queue_start];
        last->end = event->time;
        last->is_followed = true;
    }
    vector_push(&sampler->queue,
                (struct sample){.start = event->time,
                                .end = event->time + LESSER(sampler->pace.interval, ~event->time),
                                .weight = pace_weight(&sampler->pace, event->period),
                                .track = track,
                                .stack = chains_resolve(&sampler->chains, event)});
    thread->last_sample = sampler->queue_start + sampler->queue.count;
}

static void free_sampler(struct sampler *sampler)
{
    VECTOR_EACH (thread, &sampler->threads)
        vector_free(&thread->frames);
    vector_free(&sampler->threads);
    vector_free(&sampler->queue);
    vector_free(&sampler->path);
    vector_free(&sampler->last_counted);
    chains_free(&sampler->chains);
}

bool reconstruct_samples(struct timeline *timeline, const struct reconstruct_options *options,
                         struct totals *totals, struct warnings *warnings, struct error *error)
{
    const struct recording *recording = timeline->recording;
    timeline->start = recording->perfdata->first_time;
    timeline->end = recording->perfdata->last_time;
    if (!timeline->start) {
        error_format(error, "%s has no times in its samples", recording->name);
        return error_hint(error, "record it again with 'perf record -T'");
    }
    const struct view *view = options->view;
    struct sampler sampler = {
        .timeline = timeline,
        .options = options,
        .totals = totals,
        .chains = {.timeline = timeline, .options = options},
        .from = view->from,
        .until = view->until ? view->until : UINT64_MAX,
    };
    struct sampling sampling = sideband_sampling(recording);
    if (!sampling.event) {
        timeline_add_caveat(timeline, "no branch trace and no samples: it shows no calls");
        return true;
    }
    sampler.pace = pace_of(recording, &sampling);
    if (sampling.unit == PERIOD_EVENTS)
        timeline->counted_event = string_table_intern(&timeline->strings, sampling.event);
    caveats_of_sampling(timeline, &sampling, sampler.pace.interval);

    sampler.log = timeline_log_new(timeline);
    sideband_each(recording, add_sample, &sampler);
    drain_queue(&sampler, UINT64_MAX);
    close_samples(&sampler, UINT64_MAX);
    caveats_of_unwinding(timeline, &sampling, &sampler.chains.unwinder);
    sampling_free(&sampling);
    chains_warn(&sampler.chains, warnings);
    free_sampler(&sampler);
    return timeline_log_check(sampler.log, error);
}
