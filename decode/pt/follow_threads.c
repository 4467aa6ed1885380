/* Decides whose flow a CPU's trace is, since Intel PT does not name threads.
 *
 * 1. A thread changes only in the kernel, so the question comes up where flow arrives.
 * 2. Flow that arrives between two slices is the later one's: its trace starts before its record.
 * 3. Where the kernel swaps two threads and leaves the trace on, nothing marks the place. An entry
 *    to user space then lies in one of the slices between the time packets around it, unless CYC
 *    packets give its very time.
 * 4. If flow goes on from there to the later packet, it is the last of those slices'.
 * 5. Otherwise, if they are of several threads, it is dropped, and each of them gets a gap. */
#include "decode/pt/follow.h"

#include "base/memory.h"
#include "decode/pt/stream.h"

static bool is_kernel(uint64_t address)
{
    return address >> 63;
}

static bool counts_bytes(const struct follower *follower)
{
    return follower->slice && !follower->attribution.is_dated;
}

/* The present slice, and those after it. */
static struct time_slices coming_slices(const struct follower *follower)
{
    return (struct time_slices){follower->slice, follower->slices.end};
}

/* Whether another thread can follow within this span, with no TSC packet between. */
static bool may_swap(const struct follower *follower, const struct time_slice *slice)
{
    return !slice->stops_trace && slice + 1 != follower->slices.end &&
           slice[1].start <= follower->time_limit;
}

static void choose_code(struct follower *follower)
{
    const struct time_slice *slice = follower->slice;
    uint64_t time = recording_code_time(follower->recording, 0, follower->walker.time);
    follower->next_look = blocks_use_process(follower->walker.blocks, follower->thread.pid, time);
    follower->next_change = follower->next_look;
    if (!slice)
        return;
    if (counts_bytes(follower) || follower->is_in_doubt || may_swap(follower, slice))
        follower->next_change = 0;
    follower->next_change = LESSER(follower->next_change, slice->end);
    if (!counts_bytes(follower) && slice + 1 != follower->slices.end)
        follower->next_look = LESSER(follower->next_look, slice[1].start);
}

static void announce(struct follower *follower, const struct time_slice *slice)
{
    follower->is_in_doubt = false;
    follower->slice = slice;
    if (slice) {
        follower->thread.pid = slice->pid;
        follower->thread.tid = slice->tid;
    }
    walker_switch(&follower->walker, follower->thread.pid, (uint32_t)follower->thread.tid,
                  follower->stream->cpu);
}

/* A gap that lasts from the present slice into a later one is in all of them. */
static void carry_gap(struct follower *follower, const struct time_slice *last)
{
    const struct walker *walker = &follower->walker;
    struct time_slices passed = {follower->slice + 1, last + 1};
    if (walker->gap == walker->lost_gap)
        attribution_report(&follower->attribution, passed, GAP_LOST, walker->gap);
    else if (walker->gap == walker->overflow_gap && !follower->slice->stops_trace)
        attribution_report(&follower->attribution, passed, GAP_OVERFLOW, walker->gap);
}

/* A thread that comes back gets a new run too, since it may have run elsewhere meanwhile. */
static void enter_slice(struct follower *follower, const struct time_slice *slice)
{
    struct attribution *attribution = &follower->attribution;
    bool is_new = slice != follower->slice;
    if (!is_new && !follower->is_in_doubt)
        return;
    if (slice > follower->slice)
        carry_gap(follower, slice);
    if (attribution->is_dated)
        follower->walker.time = GREATER(follower->walker.time, slice->start);
    announce(follower, slice);
    if (is_new && slice != follower->slices.first && slice[-1].tid == TID_UNKNOWN)
        attribution_gap(attribution, GAP_LOST, attribution->doubt_gap);
}

/* With nothing to order a thread's runs on several CPUs, none can be joined to the one before. */
static void note_disorder(struct follower *follower)
{
    if (follower->recording->clock == TRACE_CLOCK_INSTRUCTIONS && follower->slice->migrates)
        attribution_gap(&follower->attribution, GAP_LOST, follower->attribution.disorder_gap);
}

static void begin_doubt(struct follower *follower, struct time_slices slices)
{
    struct attribution *attribution = &follower->attribution;
    /* Where the records name nobody, it can be the last thread that they did name. */
    if (slices.first == slices.end || slices.first->tid == TID_UNKNOWN)
        attribution_gap(attribution, GAP_LOST, attribution->doubt_gap);
    else if (slices.first > follower->slice)
        carry_gap(follower, slices.first);
    attribution_report(attribution, slices, GAP_LOST, attribution->doubt_gap);
    if (slices.first != slices.end)
        follower->slice = counts_bytes(follower) ? slices.first : slices.end - 1;
    follower->is_in_doubt = true;
    follower->walker.block = NULL;
    follow_forget_calls(follower);
    follower->calls_lost_to = attribution->doubt_gap;
    follower->calls_lost_cause = GAP_LOST;
}

static void choose_among(struct follower *follower, struct time_slices slices)
{
    const struct time_slice *sole = attribution_choose(&follower->attribution, slices);
    if (sole)
        enter_slice(follower, sole);
    else
        begin_doubt(follower, slices);
}

static uint64_t offset_now(const struct follower *follower)
{
    return follower->end_offset - follower->reader.bytes.left;
}

static void choose_by_offset(struct follower *follower)
{
    uint64_t offset = offset_now(follower) - 1;
    struct time_slices slices = slices_between(follower->slices, offset, offset);
    const struct time_slices *last = &follower->attribution.last_asked;
    if (follower->is_in_doubt && slices.first == last->first && slices.end == last->end)
        return;
    const struct time_slice *before = follower->is_in_doubt ? NULL : follower->slice;
    choose_among(follower, slices);
    if (!follower->is_in_doubt && follower->slice != before)
        note_disorder(follower);
}

/* The last slice that has started, or else the present one. */
static const struct time_slice *started_slice(const struct follower *follower)
{
    struct time_slices started = slices_between(coming_slices(follower), 0, follower->walker.time);
    return started.end > follower->slice ? started.end - 1 : follower->slice;
}

static void choose_in_kernel(struct follower *follower, enum arrival arrival)
{
    struct time_slices rest =
        slices_between(coming_slices(follower), follower->walker.time, UINT64_MAX);
    bool starts_trace = arrival == ARRIVAL_ENABLE && rest.first != rest.end;
    enter_slice(follower, starts_trace ? rest.first : started_slice(follower));
}

static void choose_in_user_space(struct follower *follower, enum arrival arrival)
{
    struct time_bound *bound = &follower->bound;
    struct time_slices slices =
        slices_between(coming_slices(follower), follower->walker.time, UINT64_MAX);
    if (arrival == ARRIVAL_BRANCH)
        slices.first = started_slice(follower);
    while (slices.first != slices.end && slices.first->tid == TID_IDLE)
        slices.first++;
    bool is_dated = follower->recording->pt.dates_each_packet && follower->clock.cycle_length;
    bool is_unsure = arrival == ARRIVAL_ENABLE && !is_dated && slices.first != slices.end &&
                     (follower->is_in_doubt || may_swap(follower, slices.first));
    if (!is_unsure) {
        if (slices.first != slices.end || !follower->is_in_doubt)
            choose_among(follower, (struct time_slices){
                                       slices.first, slices.first + (slices.first != slices.end)});
        return;
    }
    bool has_moved =
        time_bound_update(bound, &follower->reader, &follower->clock, follower->end_time);
    bool is_reached = time_bound_is_reached(bound, &follower->reader);
    if (follower->is_in_doubt && !has_moved && !is_reached)
        return;
    const struct time_slice *end = slices.first + 1;
    for (; end != slices.end && !end[-1].stops_trace && end->start <= bound->time; end++)
        if (is_reached && end->tid != TID_IDLE)
            slices.first = end;
    choose_among(follower, (struct time_slices){slices.first, end});
}

bool follow_choose_thread(struct follower *follower, uint64_t address, enum arrival arrival)
{
    if (counts_bytes(follower))
        choose_by_offset(follower);
    else if (follower->slice && is_kernel(address))
        choose_in_kernel(follower, arrival);
    else if (follower->slice && (arrival != ARRIVAL_BRANCH || !follower->is_in_doubt))
        choose_in_user_space(follower, arrival);
    choose_code(follower);
    return !follower->is_in_doubt;
}

void follow_changes(struct follower *follower)
{
    struct walker *walker = &follower->walker;
    if (!walker->block)
        return;
    uint64_t address = walker->block->address;
    if (follower->slice && !counts_bytes(follower) && is_kernel(address) &&
        started_slice(follower) != follower->slice) {
        announce(follower, started_slice(follower));
        walker_arrive(walker, address, follower->isa);
    }
    choose_code(follower);
}

void follow_begin_threads(struct follower *follower, const struct span *span)
{
    const struct schedule *schedule = follower->recording->schedule;
    const struct trace_stream *stream = follower->stream;
    follower->slices = schedule_of_cpu(schedule, stream->cpu);
    follower->slice = follower->slices.first;
    follower->attribution.cpu = stream->cpu;
    follower->attribution.is_dated = schedule && !schedule->counts_bytes;
    follower->bound = (struct time_bound){0};
    follower->end_time = span->before_hole ? UINT64_MAX : follower->time_limit;
    follower->end_offset = pt_stream_offset(stream, span->end);
    follower->thread.pid = stream->pid;
    follower->thread.tid = stream->tid;
    if (counts_bytes(follower)) {
        /* The first arrival then begins a run, whichever slice it is in. */
        announce(follower, follower->slice);
        follower->is_in_doubt = true;
    } else {
        announce(follower, follower->slice ? started_slice(follower) : NULL);
    }
    choose_code(follower);
}

void follow_report_hole(struct follower *follower, const struct span *span)
{
    struct walker *walker = &follower->walker;
    struct time_slices lost = coming_slices(follower);
    if (!follower->slice || walker->block) {
        follow_lose(follower, GAP_LOST);
        if (follower->slice)
            lost.first++;
    }
    if (counts_bytes(follower))
        lost = slices_between(lost, follower->end_offset - (follower->end_offset != 0),
                              pt_stream_next_sync(follower->stream, span->end));
    else
        lost = slices_between(lost, walker->time,
                              span->next_start_time ? span->next_start_time : UINT64_MAX);
    attribution_report(&follower->attribution, lost, GAP_LOST, walker->lost_gap);
}
