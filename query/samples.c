/* A sample lasts until its thread's next one, if that comes on time, and otherwise for one
 * interval. Frames that neighbouring samples share are joined. Totals do not follow those times,
 * but each sample's weight. */
#include "query/samples.h"

#include "base/memory.h"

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
    struct timeline_sink sink;
    const struct timeline *timeline;
    const struct view *view;
    struct totals *totals;
    struct timeline_log *log; /* NULL if the view has no calls */
    uint64_t interval;
    uint64_t from, until;
    bool has_positions;

    VECTOR(struct sample) queue;
    uint64_t queue_start; /* the number of the first sample in it */
    size_t opened, closed;
    VECTOR(struct thread) threads; /* by track */
    VECTOR(uint32_t) path;
    VECTOR(uint64_t) last_counted; /* by function: the sample that last added to its total */
    VECTOR(struct sample) sums;    /* with `sums_samples`, in order of first appearance */
    uint32_t *alike;               /* by stack: the first that has the same functions */
    struct map sum_places;         /* by track and stack: a place in those, plus 1 */
};

static const struct stack_node *node_of(const struct sampler *sampler, uint32_t stack)
{
    return stack_table_node(&sampler->timeline->stacks, stack);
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

static uint64_t weight_of_share(const struct sample *sample, double share)
{
    return (uint64_t)((double)sample->weight * share + 0.5);
}

static void leave_frames(struct sampler *sampler, uint32_t track, size_t kept, uint64_t time)
{
    struct thread *thread = &sampler->threads.items[track];
    while (thread->frames.count > kept) {
        const struct frame *frame = &thread->frames.items[--thread->frames.count];
        uint32_t function = node_of(sampler, frame->stack)->function;
        if (thread->samples > frame->samples_before)
            totals_of_function(sampler->totals, function)->calls++;
        if (!frame->position)
            continue;
        timeline_log_set_duration(sampler->log, frame->position, time - frame->start);
        timeline_log_append(sampler->log, &(struct timeline_event){.time = time,
                                                                   .duration = time - frame->start,
                                                                   .instructions = thread->weight,
                                                                   .cpu = -1,
                                                                   .kind = TIMELINE_LEAVE,
                                                                   .track = track,
                                                                   .thread = track,
                                                                   .function = function});
    }
}

static void enter_frame(struct sampler *sampler, const struct sample *sample, uint32_t stack,
                        bool goes_on)
{
    uint32_t function = node_of(sampler, stack)->function;
    struct thread *thread = &sampler->threads.items[sample->track];
    struct frame frame = {
        .start = sample->start, .samples_before = thread->samples, .stack = stack};
    if (sampler->log)
        frame.position = timeline_log_append(
            sampler->log,
            &(struct timeline_event){.time = sample->start,
                                     .instructions = thread->weight,
                                     .cpu = -1,
                                     .flags = TIMELINE_OPEN | (goes_on ? TIMELINE_UNSEEN_ENTRY : 0),
                                     .stack = sampler->has_positions ? stack : 0,
                                     .kind = TIMELINE_ENTER,
                                     .track = sample->track,
                                     .thread = sample->track,
                                     .function = function});
    vector_push(&thread->frames, frame);
}

static void add_to_totals(struct sampler *sampler, const struct sample *sample, uint64_t number)
{
    double share = share_in_window(sampler, sample);
    if (!share)
        return;
    uint64_t weight = weight_of_share(sample, share);
    struct thread *thread = &sampler->threads.items[sample->track];
    thread->samples++;
    thread->weight += weight;
    totals_of_function(sampler->totals, node_of(sampler, sample->stack)->function)->self += weight;
    VECTOR_EACH (stack, &sampler->path) {
        uint32_t function = node_of(sampler, *stack)->function;
        vector_cover(&sampler->last_counted, function);
        if (sampler->last_counted.items[function] != number + 1)
            totals_of_function(sampler->totals, function)->total += weight;
        sampler->last_counted.items[function] = number + 1;
    }
}

static void open_sample(struct sampler *sampler, const struct sample *sample, uint64_t number)
{
    sampler->path.count = 0;
    for (uint32_t stack = sample->stack; stack; stack = node_of(sampler, stack)->caller)
        vector_push(&sampler->path, stack);
    const struct thread *thread = &sampler->threads.items[sample->track];
    const uint32_t *path = sampler->path.items;
    const struct frame *frames = thread->frames.items;
    size_t depth = sampler->path.count, shared = 0, kept = 0;
    for (; shared < LESSER(depth, thread->frames.count); shared++) {
        uint32_t stack = path[depth - 1 - shared];
        if (node_of(sampler, frames[shared].stack)->function != node_of(sampler, stack)->function)
            break;
        kept += frames[shared].stack == stack || !sampler->has_positions;
    }
    leave_frames(sampler, sample->track, kept, sample->start);
    for (; kept < depth; kept++)
        enter_frame(sampler, sample, path[depth - 1 - kept], kept < shared);
    add_to_totals(sampler, sample, number);
}

/* A stack's number is higher than its caller's. */
static uint32_t *find_alike(const struct stack_table *stacks)
{
    uint32_t *alike = xcalloc(stacks->nodes.count + 1, sizeof *alike);
    struct map firsts = {0};
    for (uint32_t stack = 1; stack <= stacks->nodes.count; stack++) {
        const struct stack_node *node = stack_table_node(stacks, stack);
        alike[stack] = (uint32_t)map_get(&firsts, alike[node->caller], node->function);
        if (!alike[stack])
            map_set(&firsts, alike[node->caller], node->function, alike[stack] = stack);
    }
    map_free(&firsts);
    return alike;
}

static void add_to_sum(struct sampler *sampler, const struct sample *sample)
{
    double share = share_in_window(sampler, sample);
    if (!share)
        return;
    uint32_t stack = sampler->alike[sample->stack];
    uint64_t place = map_get(&sampler->sum_places, sample->track, stack);
    if (!place) {
        uint64_t time = GREATER(sampler->from, sampler->timeline->start);
        vector_push(&sampler->sums,
                    (struct sample){time, time, .track = sample->track, .stack = stack});
        map_set(&sampler->sum_places, sample->track, stack, place = sampler->sums.count);
    }
    sampler->sums.items[place - 1].weight += weight_of_share(sample, share);
}

static void draw_sums(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->sums.count; i++) {
        const struct sample *sum = &sampler->sums.items[i];
        open_sample(sampler, sum, i);
        leave_frames(sampler, sum->track, 0, sum->end);
    }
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
    }
}

static bool is_on_time(const struct sampler *sampler, const struct sample *last, uint64_t time)
{
    return sampler->view->joins_samples ||
           time - last->start <= sampler->interval + sampler->interval / 2;
}

static void drain_queue(struct sampler *sampler, uint64_t now)
{
    for (; sampler->opened < sampler->queue.count; sampler->opened++) {
        const struct sample *sample = &sampler->queue.items[sampler->opened];
        if (now != UINT64_MAX && is_on_time(sampler, sample, now))
            break;
        close_samples(sampler, sample->start);
        if (sampler->view->sums_samples)
            add_to_sum(sampler, sample);
        else
            open_sample(sampler, sample, sampler->queue_start + sampler->opened);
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

static void add_sample(struct sampler *sampler, const struct timeline_event *event)
{
    uint32_t track = event->track;
    const struct track *sampled = &sampler->timeline->tracks.items[track];
    if (!view_selects_thread(sampler->view, sampled->pid, sampled->id, event->cpu))
        return;
    drain_queue(sampler, event->time);
    vector_cover(&sampler->threads, track);
    struct thread *thread = &sampler->threads.items[track];
    if (thread->last_sample > sampler->queue_start + sampler->opened) {
        struct sample *last = &sampler->queue.items[thread->last_sample - 1 - sampler->queue_start];
        last->end = event->time;
        last->is_followed = true;
    }
    vector_push(&sampler->queue,
                (struct sample){.start = event->time,
                                .end = event->time + LESSER(sampler->interval, ~event->time),
                                .weight = event->value,
                                .track = track,
                                .stack = event->stack});
    thread->last_sample = sampler->queue_start + sampler->queue.count;
}

static void add_samples(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_sample((struct sampler *)sink, &events[i]);
}

static void free_sampler(struct sampler *sampler)
{
    VECTOR_EACH (thread, &sampler->threads)
        vector_free(&thread->frames);
    vector_free(&sampler->threads);
    vector_free(&sampler->queue);
    vector_free(&sampler->path);
    vector_free(&sampler->last_counted);
    vector_free(&sampler->sums);
    map_free(&sampler->sum_places);
    free(sampler->alike);
}

bool samples_draw(const struct store *store, const struct view *view, struct timeline_log *log,
                  struct totals *totals, struct error *error)
{
    struct sampler sampler = {
        .sink = {add_samples},
        .timeline = store->timeline,
        .view = view,
        .totals = totals,
        .log = view->calls == VIEW_ALL_CALLS ? log : NULL,
        .interval = store->sample_interval,
        /* A frame that is parted by line is no longer as long as its call. */
        .has_positions = view->has_positions && !view->min_duration,
        .alike = view->sums_samples ? find_alike(&store->timeline->stacks) : NULL,
        .from = view->from,
        .until = view->until ? view->until : UINT64_MAX,
    };
    log_play(store->timeline->logs.items[0], log_all(LOG_FLOW), &sampler.sink);
    drain_queue(&sampler, UINT64_MAX);
    close_samples(&sampler, UINT64_MAX);
    draw_sums(&sampler);
    free_sampler(&sampler);
    return timeline_log_seal(log, error);
}
