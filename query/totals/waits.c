/* Waits are summed by their stacks, which are then merged by the line that people would look at.
 *
 * Most of a server's waiting is for work to arrive, and says nothing of why work was slow. Flow
 * cannot prove which waits those are, so this goes by a rule. A wait is idle if it is the
 * runtime's own, or listens for a connection or for the end of one. It is also idle if its
 * goroutine lives for a quarter of the window, the reason is one that waits for work, and none of
 * its other waits is further out on its stack. The main goroutine often does the work, so it must
 * also wait in main.main itself, or never be woken. A stack is idle if most of its time is. */
#include "query/totals/waits.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    MAX_PLACE_FRAMES = 16
};

struct waiting_track {
    struct wait open;
    bool is_labelled;
    uint64_t life;        /* in the window */
    uint32_t least_depth; /* of its waits, plus 1 */
};

struct stack_waits {
    uint32_t stack, reason;
    uint32_t depth;    /* in frames of the program's own */
    bool is_listening; /* idle, whoever waits there */
    uint64_t time, idle_time;
    struct histogram durations;
    VECTOR(struct wait) longest;
    uint64_t least; /* duration that can still be among those */
    size_t site;
};

/* The waits of one goroutine at one stack. */
struct visits {
    uint32_t track, place;
    uint64_t time;
    bool was_woken;
};

struct stack_ending {
    uint32_t place, start, stack;
    bool is_by_runtime;
    uint64_t count, time, guessed;
};

static bool is_plumbing(const char *function)
{
    static const char *const readers[] = {"net.", "bufio.", "io.", "crypto/tls.",
                                          "bytes.(*Buffer)."};
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        if (text_starts_with(function, readers[i]))
            return true;
    return function_is_mechanism(function) || text_ends_with(function, ").Read") ||
           text_ends_with(function, ").Accept");
}

static void read_stack(const struct timeline *timeline, struct stack_waits *sum)
{
    for (uint32_t stack = sum->stack; stack;
         stack = stack_table_node(&timeline->stacks, stack)->caller) {
        const struct function *function = functions_get(
            timeline->functions, stack_table_node(&timeline->stacks, stack)->function);
        sum->depth += !(function->flags & FUNCTION_WRAPPER) && !is_plumbing(function->name);
        sum->is_listening |= strcmp(function->name, "internal/poll.(*FD).Accept") == 0 ||
                             strcmp(function->name, "net/http.(*connReader).backgroundRead") == 0;
    }
    const char *reason = string_table_text(&timeline->strings, sum->reason);
    sum->is_listening |= strcmp(reason, "system goroutine wait") == 0;
}

/* If all its frames are plumbing, the outermost says the most. */
static struct source_frame place_of(const struct timeline *timeline, uint32_t stack)
{
    struct source_frame frames[MAX_PLACE_FRAMES];
    size_t count = stack_frames(timeline, stack, frames, COUNT_OF(frames)), own = 0;
    while (own + 1 < count && is_plumbing(frames[own].function))
        own++;
    return count ? frames[own] : (struct source_frame){"[unknown]", .file = ""};
}

static int compare_waits(const void *a, const void *b)
{
    const struct wait *left = a, *right = b;
    if (left->duration != right->duration)
        return COMPARE(right->duration, left->duration);
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->track, right->track);
}

static void keep_if_long(struct stack_waits *sum, const struct wait *wait, size_t limit)
{
    if (wait->duration >= sum->least)
        vector_push(&sum->longest, *wait);
    if (sum->longest.count / 2 <= limit)
        return;
    vector_sort(&sum->longest, compare_waits);
    sum->longest.count = limit;
    sum->least = vector_last(&sum->longest)->duration;
}

static void add_ending(struct waits *waits, uint32_t place, const struct wait *wait)
{
    struct stack_ending new = {place,
                               track_title(&waits->query->timeline->tracks.items[wait->waker]),
                               wait->waker ? wait->waker_stack : 0, .is_by_runtime = !wait->waker};
    uint64_t key = (uint64_t) new.start << 32 | new.stack,
             subkey = 2 * (uint64_t)place + new.is_by_runtime;
    size_t known = map_get(&waits->ending_places, key, subkey);
    if (!known) {
        vector_push(&waits->endings, new);
        map_set(&waits->ending_places, key, subkey, known = waits->endings.count);
    }
    struct stack_ending *ending = &waits->endings.items[known - 1];
    ending->count++;
    ending->time += wait->duration;
    ending->guessed += wait->certainty == CERTAINTY_GUESSED;
}

static void close_wait(struct waits *waits, struct wait *wait)
{
    if (!wait->track)
        return;
    uint32_t place = (uint32_t)map_get(&waits->stack_places, wait->stack, wait->reason);
    if (!place) {
        vector_push(&waits->stacks, (struct stack_waits){wait->stack, .reason = wait->reason});
        read_stack(waits->query->timeline, vector_last(&waits->stacks));
        map_set(&waits->stack_places, wait->stack, wait->reason,
                place = (uint32_t)waits->stacks.count);
    }
    struct stack_waits *sum = &waits->stacks.items[--place];
    sum->time += wait->duration;
    histogram_add(&sum->durations, wait->duration);
    keep_if_long(sum, wait, waits->limit);
    size_t known = map_get(&waits->visit_places, wait->track, place);
    if (!known) {
        vector_push(&waits->visits, (struct visits){wait->track, .place = place});
        map_set(&waits->visit_places, wait->track, place, known = waits->visits.count);
    }
    waits->visits.items[known - 1].time += wait->duration;
    waits->visits.items[known - 1].was_woken |= wait->was_woken;
    if (wait->was_woken)
        add_ending(waits, place, wait);
    wait->track = 0;
}

static void add_state(struct waits *waits, const struct timeline_event *event)
{
    struct waiting_track *track = &waits->tracks[event->track];
    if (event->kind == TIMELINE_GO_WAKE) {
        track->open.was_woken = true;
        track->open.waker = event->other;
        track->open.waker_stack = event->stack;
        track->open.certainty = event->certainty;
    }
    close_wait(waits, &track->open);
    track->life += event->duration;
    if (event->kind == TIMELINE_GO_BLOCK &&
        (track->is_labelled || !waits->query->plan.wanted_labels))
        track->open = (struct wait){event->track, event->name, event->stack, event->time,
                                    .duration = event->duration};
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct waits *waits = (struct waits *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (is_goroutine_state(event) && waits->query->plan.selected[event->track])
            add_state(waits, event);
        else if (is_label_change(event))
            waits->tracks[event->track].is_labelled = labels_after(event);
    }
}

void waits_begin(struct waits *waits, const struct query *query, size_t limit)
{
    *waits =
        (struct waits){.sink = {take_events},
                       .query = query,
                       .limit = limit,
                       .tracks = xcalloc(query->timeline->tracks.count, sizeof *waits->tracks)};
}

static bool is_for_work(const char *reason)
{
    static const char *const reasons[] = {"chan receive", "select",  "network",
                                          "sleep",        "forever", "sync.(*Cond).Wait"};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(reason, reasons[i]) == 0)
            return true;
    return !*reason; /* it has waited since before the trace */
}

static bool is_idle(const struct waits *waits, const struct visits *visits)
{
    const struct query *query = waits->query;
    const struct string_table *strings = &query->timeline->strings;
    const struct track *track = &query->timeline->tracks.items[visits->track];
    const struct waiting_track *waiter = &waits->tracks[visits->track];
    const struct stack_waits *sum = &waits->stacks.items[visits->place];
    const char *start = string_table_text(strings, track->name);
    bool is_main = strcmp(start, "runtime.main") == 0 || strcmp(start, "main.main") == 0;
    return sum->is_listening || track_belongs_to_runtime(query->timeline, track) ||
           (track->kind == TRACK_GOROUTINE &&
            waiter->life >= (query->plan.until - query->plan.from) / 4 &&
            is_for_work(string_table_text(strings, sum->reason)) &&
            sum->depth < waiter->least_depth &&
            (!is_main || sum->depth <= 1 || !visits->was_woken));
}

static void find_idle_time(struct waits *waits)
{
    VECTOR_EACH (visits, &waits->visits) {
        uint32_t *least = &waits->tracks[visits->track].least_depth;
        uint32_t depth = waits->stacks.items[visits->place].depth + 1;
        if (is_for_work(string_table_text(&waits->query->timeline->strings,
                                          waits->stacks.items[visits->place].reason)))
            *least = *least ? LESSER(*least, depth) : depth;
    }
    VECTOR_EACH (visits, &waits->visits)
        waits->stacks.items[visits->place].idle_time += is_idle(waits, visits) ? visits->time : 0;
}

static int compare_places(const struct source_frame *left, const struct source_frame *right)
{
    int order = strcmp(left->function, right->function);
    order = order ? order : strcmp(left->file, right->file);
    return order ? order : COMPARE(left->line, right->line);
}

static void merge_stacks(struct waits *waits)
{
    const struct timeline *timeline = waits->query->timeline;
    struct string_table keys = {0};
    VECTOR_EACH (sum, &waits->stacks) {
        struct wait_site new = {
            sum->reason ? string_table_text(&timeline->strings, sum->reason) : "unknown",
            place_of(timeline, sum->stack), .is_idle = sum->idle_time > sum->time / 2};
        char *key = xasprintf("%d %u %u %s %s", new.is_idle, sum->reason, new.place.line,
                              new.place.function, new.place.file);
        sum->site = string_table_intern(&keys, key) - 1;
        free(key);
        if (sum->site == waits->sites.count)
            vector_push(&waits->sites, new);
        waits->sites.items[sum->site].time += sum->time;
        histogram_merge(&waits->sites.items[sum->site].durations, &sum->durations);
        VECTOR_EACH (wait, &sum->longest)
            if (!new.is_idle || waits->query->view.shows_runtime)
                vector_push(&waits->longest, *wait);
    }
    string_table_free(&keys);
}

static int compare_enders(const struct wait_ending *left, const struct wait_ending *right)
{
    int order = !left->start || !right->start ? COMPARE(!left->start, !right->start)
                                              : strcmp(left->start, right->start);
    return order ? order : compare_places(&left->place, &right->place);
}

static void merge_ending(struct waits *waits, const struct stack_ending *more)
{
    const struct timeline *timeline = waits->query->timeline;
    struct wait_site *site = &waits->sites.items[waits->stacks.items[more->place].site];
    struct wait_ending new = {
        more->is_by_runtime ? NULL : string_table_text(&timeline->strings, more->start),
        place_of(timeline, more->stack), more->count, more->time, more->guessed};
    VECTOR_EACH (known, &site->endings) {
        if (compare_enders(known, &new) != 0)
            continue;
        known->count += new.count;
        known->time += new.time;
        known->guessed += new.guessed;
        return;
    }
    vector_push(&site->endings, new);
}

static int compare_endings(const void *a, const void *b)
{
    const struct wait_ending *left = a, *right = b;
    return left->time != right->time ? COMPARE(right->time, left->time)
                                     : compare_enders(left, right);
}

static int compare_sites(const void *a, const void *b)
{
    const struct wait_site *left = a, *right = b;
    int order = COMPARE(left->is_idle, right->is_idle);
    order = order ? order : COMPARE(right->time, left->time);
    order = order ? order : compare_places(&left->place, &right->place);
    return order ? order : strcmp(left->reason, right->reason);
}

void waits_finish(struct waits *waits)
{
    for (size_t i = 0; i < waits->query->timeline->tracks.count; i++)
        close_wait(waits, &waits->tracks[i].open);
    find_idle_time(waits);
    merge_stacks(waits);
    VECTOR_EACH (ending, &waits->endings)
        merge_ending(waits, ending);
    VECTOR_EACH (site, &waits->sites)
        vector_sort(&site->endings, compare_endings);
    vector_sort(&waits->sites, compare_sites);
    vector_sort(&waits->longest, compare_waits);
    waits->longest.count = LESSER(waits->longest.count, waits->limit);
}

void waits_free(struct waits *waits)
{
    VECTOR_EACH (site, &waits->sites) {
        histogram_free(&site->durations);
        vector_free(&site->endings);
    }
    VECTOR_EACH (sum, &waits->stacks) {
        histogram_free(&sum->durations);
        vector_free(&sum->longest);
    }
    vector_free(&waits->sites);
    vector_free(&waits->longest);
    vector_free(&waits->stacks);
    vector_free(&waits->visits);
    vector_free(&waits->endings);
    map_free(&waits->stack_places);
    map_free(&waits->visit_places);
    map_free(&waits->ending_places);
    free(waits->tracks);
}
