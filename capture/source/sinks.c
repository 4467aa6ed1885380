#include "capture/source/sinks.h"

#include "base/memory.h"
#include "base/text.h"

#define MIN_INTERVAL UINT64_C(1000000)
#define MAX_INTERVAL (100 * MIN_INTERVAL)

enum {
    FIRST_BYTE_TIME = 8, /* nanoseconds for each byte of a CPU's trace, until it is measured */
    FILL_DIVISOR = 3,    /* the ring must hold one drain unread, and leave room for a larger one */
    SINK_GRAIN = 1024,   /* the size of any sink is a multiple of this */
};

/* One CPU's trace unit. Its trace waits in the sink if it started after the last drain. */
struct sink_user {
    bool is_shared;
    bool was_full; /* by its last AUX record that had trace */
    uint32_t sink; /* 0 until a HW_ID record says; older kernels never do */
    uint64_t first_start, last_start, drained_at;
};

static void set_interval(struct sinks *sinks, uint64_t wanted)
{
    /* The trace must run for at least as long as it pauses. */
    uint64_t least = GREATER(MIN_INTERVAL, sinks->pause_end - sinks->pause_start);
    sinks->interval = LESSER(GREATER(wanted, least), MAX_INTERVAL);
}

void sinks_watch(struct sinks *sinks, const struct source *source, const struct event_set *events,
                 bool drains)
{
    uint64_t shared = 0;
    VECTOR_EACH (ring, &events->rings) {
        if (source->kind != RECORD_CORESIGHT || !(*ring)->ring.aux)
            continue;
        vector_cover(&sinks->users, (*ring)->index);
        bool is_shared = source_shares_sink(source, (*ring)->cpu);
        sinks->users.items[(*ring)->index].is_shared = is_shared;
        shared += is_shared;
    }
    sinks->drains = drains && shared;
    sinks->capacity = events->settings.aux_size;
    set_interval(sinks, sinks->capacity / FILL_DIVISOR * FIRST_BYTE_TIME / GREATER(shared, 1));
}

void sinks_free(struct sinks *sinks)
{
    vector_free(&sinks->users);
}

static uint64_t waiting_since(const struct sink_user *user)
{
    return user->is_shared && user->last_start > user->drained_at
               ? GREATER(user->first_start, user->drained_at)
               : UINT64_MAX;
}

/* Returns how long the sink had been filling. */
static uint64_t note_drain(struct sinks *sinks, const struct sink_user *last, uint64_t time)
{
    uint64_t since = time;
    VECTOR_EACH (user, &sinks->users) {
        if (user != last && !(user->sink && user->sink == last->sink))
            continue;
        if (user->first_start < time)
            since = LESSER(since, waiting_since(user));
        user->drained_at = GREATER(user->drained_at, time);
    }
    return time - since;
}

/* The interval shrinks at once and grows slowly, since a wrap loses more than a pause. */
static void learn_rate(struct sinks *sinks, uint64_t size, uint64_t duration, bool has_wrapped)
{
    if (has_wrapped) {
        /* Any other size is what the ring had room for. */
        if (size % SINK_GRAIN == 0)
            sinks->capacity = size;
        set_interval(sinks, LESSER(sinks->interval, duration / (FILL_DIVISOR + 1)));
    } else if (duration && (size >= sinks->capacity / 16 || duration >= sinks->interval / 2)) {
        sinks->capacity = GREATER(sinks->capacity, size);
        double fitting = (double)duration * (double)sinks->capacity / FILL_DIVISOR / (double)size;
        set_interval(sinks, (uint64_t)LESSER(fitting, (double)sinks->interval * 1.25));
    }
}

static enum sink_news note_aux(struct sinks *sinks, struct sink_user *user,
                               const struct kernel_record *record)
{
    struct cursor body = record->body;
    uint64_t offset = cursor_u64(&body), size = cursor_u64(&body);
    bool is_truncated = cursor_u64(&body) & PERF_AUX_FLAG_TRUNCATED;
    if (!size) {
        /* The driver reports a failure to start just as it reports a ring with no room. */
        if (!is_truncated || (user->is_shared ? user->was_full : offset != 0))
            return SINK_NO_NEWS;
        user->drained_at = GREATER(user->drained_at, record->origin.time);
        sinks->refusals++;
        sinks->wants_retry = true;
        return SINK_REFUSED;
    }
    user->was_full = is_truncated;
    if (!user->is_shared)
        return SINK_NO_NEWS;
    uint64_t duration = note_drain(sinks, user, record->origin.time);
    learn_rate(sinks, size, duration, is_truncated);
    sinks->wraps += is_truncated;
    sinks->wrapped_time += is_truncated ? duration : 0;
    return is_truncated ? SINK_WRAPPED : SINK_NO_NEWS;
}

enum sink_news sinks_note(struct sinks *sinks, const struct cpu_ring *ring,
                          const struct kernel_record *record)
{
    if ((size_t)ring->index >= sinks->users.count)
        return SINK_NO_NEWS;
    struct sink_user *user = &sinks->users.items[ring->index];
    uint64_t time = record->origin.time;
    if (record->type == PERF_RECORD_AUX)
        return note_aux(sinks, user, record);
    if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID) {
        struct cursor body = record->body;
        uint64_t word = cursor_u64(&body);
        user->sink = word >> 56 ? (uint32_t)(word >> 8) : 0;
    }
    /* With CoreSight, the kernel writes this record at every start. */
    bool starts = record->type == PERF_RECORD_ITRACE_START;
    if (starts || record->type == PERF_RECORD_LOST) {
        if (user->last_start <= user->drained_at)
            user->first_start = time;
        user->last_start = time;
    }
    bool leaves =
        (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
        record->misc & PERF_RECORD_MISC_SWITCH_OUT;
    /* A thread that ran in the pause has either left its CPU, or has had its trace started. */
    return (starts || leaves) && time > sinks->pause_start && time <= sinks->pause_end
               ? SINK_MISSED_THREAD
               : SINK_NO_NEWS;
}

uint64_t sinks_time_left(const struct sinks *sinks, uint64_t now)
{
    if (!sinks->drains)
        return UINT64_MAX;
    uint64_t since = now;
    VECTOR_EACH (user, &sinks->users)
        since = LESSER(since, GREATER(waiting_since(user), sinks->pause_end));
    return sinks->interval - LESSER(now - since, sinks->interval);
}

void sinks_note_pause(struct sinks *sinks, uint64_t start, uint64_t end)
{
    sinks->pause_start = start;
    sinks->pause_end = end;
    sinks->pauses++;
    sinks->paused_time += end - start;
}

void sinks_end_pause(struct sinks *sinks)
{
    VECTOR_EACH (user, &sinks->users)
        user->drained_at = GREATER(user->drained_at, sinks->pause_start);
}

bool sinks_are_one(const struct sinks *sinks)
{
    const struct sink_user *first = NULL;
    VECTOR_EACH (user, &sinks->users) {
        if (!user->last_start)
            continue;
        if (first && (!user->sink || user->sink != first->sink))
            return false;
        first = user;
    }
    return true;
}

void sinks_report(struct sinks *sinks, uint64_t length, struct warnings *warnings)
{
    if (sinks->refusals)
        warnings_add(warnings,
                     "end any other session that holds the sink, in perf or in sysfs; or leave out "
                     "what the unit may lack: --filter, --terms, or timestamps (--timing none)",
                     "CoreSight could not start tracing, so trace is missing (attempts: %s)",
                     text_count(sinks->refusals).text);
    if (sinks->wraps)
        warnings_add(warnings,
                     "raise --buffer-size, choose an ETR with --sink, or trace less with --filter",
                     "the CoreSight sink wrapped: of stretches that lasted %s of %s, only the ends "
                     "are kept (gaps: %s)",
                     text_duration(sinks->wrapped_time).text, text_duration(length).text,
                     text_count(sinks->wraps).text);
    if (sinks->pauses)
        warnings_add(warnings, "raise --buffer-size for fewer gaps, or use --snapshot for none",
                     "the trace paused for %s of %s, to drain a shared CoreSight sink (gaps: %s)",
                     text_duration(sinks->paused_time).text, text_duration(length).text,
                     text_count(sinks->pauses).text);
    sinks->pauses = sinks->paused_time = sinks->wraps = sinks->wrapped_time = sinks->refusals = 0;
}
