/* accuracy RECORDING TRUTH [-v]: judges the goroutine model by what the emulator saw, and prints
 * the counts as JSON. With -v it lists each miss on standard error. */
#include "base/json.h"
#include "base/memory.h"
#include "image/go/go_image.h"
#include "tests/support/stores.h"
#include "tests/support/truth.h"

#include <inttypes.h>
#include <stdio.h>

/* How much earlier than the truth a rebuilt time can be, in nanoseconds. */
enum {
    COARSEST_TIME = 1000000
};

/* How much later, with exact times. */
enum {
    LONGEST_LANDING = 5000
};

/* One gogo, as it happened and as it was rebuilt. */
struct resume {
    const struct truth_record *truth;
    const struct truth_record *wake; /* that led to it, or NULL */
    struct resume *true_previous;    /* of the same goroutine */
    struct timeline_event found;     /* its track is 0 if none was */
    struct timeline_event found_wake;
    bool is_switch;
    bool follows_a_call; /* on its thread */
};

struct thread {
    VECTOR(struct resume *) resumes;
    VECTOR(size_t) found;
    uint64_t first_call; /* not within a switch; its trace began just before. 0 if it has none */
};

struct judge {
    struct timeline_sink sink;
    struct timeline *timeline;
    bool is_verbose;
    VECTOR(struct resume) resumes;
    VECTOR(struct thread) threads;
    struct map thread_of_tid, last_wakes;
    VECTOR(struct resume) found;
};

struct score {
    uint64_t right, all;
};

static void count(struct score *score, bool is_right)
{
    score->right += is_right;
    score->all++;
}

static struct thread *thread_of(struct judge *judge, uint64_t tid)
{
    if (!map_get(&judge->thread_of_tid, tid, 0)) {
        vector_cover(&judge->threads, judge->threads.count);
        map_set(&judge->thread_of_tid, tid, 0, judge->threads.count);
    }
    return &judge->threads.items[map_get(&judge->thread_of_tid, tid, 0) - 1];
}

static void read_truth(struct judge *judge, struct truth *truth)
{
    struct map wakes = {0}, latest = {0};
    for (const struct truth_record *record; (record = truth_next(truth));) {
        if (record->kind == TRUTH_WAKE)
            map_set_pointer(&wakes, (uint32_t)record->pid, record->to, record);
        if (record->kind != TRUTH_RESUME || !record->to)
            continue;
        vector_push(
            &judge->resumes,
            (struct resume){.truth = record,
                            .wake = map_get_pointer(&wakes, (uint32_t)record->pid, record->to)});
        map_set(&wakes, (uint32_t)record->pid, record->to, 0);
    }
    VECTOR_EACH (resume, &judge->resumes) {
        resume->true_previous =
            map_get_pointer(&latest, (uint32_t)resume->truth->pid, resume->truth->to);
        map_set_pointer(&latest, (uint32_t)resume->truth->pid, resume->truth->to, resume);
        struct thread *thread = thread_of(judge, (uint32_t)resume->truth->tid);
        vector_push(&thread->resumes, resume);
    }
    map_free(&wakes);
    map_free(&latest);
}

/* Each gogo leaves either a start that has a stack, or one of these notes. */
static bool stands_for_gogo(const struct judge *judge, const struct timeline_event *event)
{
    if (event->kind != TIMELINE_NOTE)
        return event->kind == TIMELINE_GO_START && event->stack;
    const char *name = string_table_text(&judge->timeline->strings, event->name);
    return !strcmp(name, "stack growth") || !strcmp(name, "recover") ||
           !strcmp(name, "yield declined");
}

/* What a thread can enter between spelling an id and landing: arm64's gogo calls save_g. */
static bool is_within_switch(const char *function)
{
    return !strcmp(function, "gogo") || !strcmp(function, "runtime.save_g") ||
           !strcmp(function, "[interrupt]");
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct judge *judge = (struct judge *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind == TIMELINE_ENTER && !(event->flags & TIMELINE_UNSEEN_ENTRY) &&
            !is_within_switch(functions_get(judge->timeline->functions, event->name)->name)) {
            struct thread *thread =
                thread_of(judge, judge->timeline->tracks.items[event->thread].id);
            thread->first_call = thread->first_call ? thread->first_call : event->time;
        }
        if (event->kind == TIMELINE_GO_WAKE) {
            vector_push(&judge->found, (struct resume){.found_wake = *event});
            map_set(&judge->last_wakes, event->track, 0, judge->found.count);
        }
        if (!stands_for_gogo(judge, event))
            continue;
        struct resume found = {.found = *event, .is_switch = event->kind == TIMELINE_GO_START};
        uint64_t wake = map_get(&judge->last_wakes, event->track, 0);
        if (wake)
            found.found_wake = judge->found.items[wake - 1].found_wake;
        map_set(&judge->last_wakes, event->track, 0, 0);
        struct thread *thread = thread_of(judge, judge->timeline->tracks.items[event->thread].id);
        found.follows_a_call = thread->first_call != 0;
        vector_push(&thread->found, judge->found.count);
        vector_push(&judge->found, found);
    }
}

/* Whether a true time is well after one of the recording's. If their clocks differ, the recording
 * must have begun with the run. */
static bool is_after(const struct judge *judge, uint64_t true_time, uint64_t time)
{
    return !judge->timeline->recording->shares_kernel_clock || true_time > time + COARSEST_TIME;
}

static void pair(struct resume *found, const struct resume *resume)
{
    found->truth = resume->truth;
    found->wake = resume->wake;
    found->true_previous = resume->true_previous;
}

static uint64_t distance(const struct resume *resume, const struct resume *found)
{
    return GREATER(resume->truth->time, found->found.time) -
           LESSER(resume->truth->time, found->found.time);
}

/* Where trace is lost, a resume is paired with its thread's nearest in time, which must be exact.
 * The truth dates a resume by the first block that runs, so an interrupt as it lands makes that
 * late. */
static void pair_by_time(struct judge *judge, struct score *paired)
{
    VECTOR_EACH (thread, &judge->threads) {
        struct resume **resumes = thread->resumes.items;
        size_t next = 0;
        VECTOR_EACH (index, &thread->found) {
            struct resume *found = &judge->found.items[*index];
            while (next < thread->resumes.count &&
                   resumes[next]->truth->time + LONGEST_LANDING < found->found.time)
                next++;
            while (next + 1 < thread->resumes.count &&
                   distance(resumes[next + 1], found) < distance(resumes[next], found))
                next++;
            /* The model can hold a thread back, so that its resume is later than the truth's. It
             * must not then take the one that belongs to its successor. */
            bool is_late = next && next < thread->resumes.count &&
                           index != vector_last(&thread->found) &&
                           judge->found.items[index[1]].found.time <= resumes[next]->truth->time;
            if (is_late)
                pair(found, resumes[next - 1]);
            else if (next < thread->resumes.count)
                pair(found, resumes[next++]);
        }
        paired->right += LESSER(thread->found.count, thread->resumes.count);
        paired->all += GREATER(thread->found.count, thread->resumes.count);
    }
}

/* A recording may start late, so each thread's two lists are paired from their ends. What the truth
 * has after the thread's trace began and we lack counts as wrong. */
static void pair_up(struct judge *judge, struct score *paired)
{
    VECTOR_EACH (thread, &judge->threads) {
        size_t ours = thread->found.count;
        for (size_t i = thread->resumes.count; i-- > 0;) {
            struct resume *resume = thread->resumes.items[i];
            if (ours) {
                pair(&judge->found.items[thread->found.items[--ours]], resume);
                count(paired, true);
            } else if (is_after(judge, resume->truth->time,
                                thread->first_call ? thread->first_call : judge->timeline->start)) {
                count(paired, false);
            }
        }
        paired->all += ours;
    }
}

/* A frame-pointer walk skips the caller of a function that has not made its frame, which is the
 * innermost one in a prologue, and the one that a signal interrupted. */
static bool may_be_skipped(const struct judge *judge, const struct stack_node *callee,
                           const struct stack_node *above)
{
    const char *name =
        above ? functions_get(judge->timeline->functions, above->function)->name : "";
    return callee &&
           (!above || !strcmp(name, "runtime.asyncPreempt") || !strcmp(name, "runtime.sigpanic"));
}

/* The truth is a walk of frame pointers. It stops short of goexit below a fault on arm64, and
 * before Go 1.21 a recovery leaves the pointer in the frames that it has thrown away. */
static bool has_true_stack(const struct judge *judge, const struct resume *resume)
{
    const struct truth_record *truth = resume->truth;
    const struct timeline *timeline = judge->timeline;
    if (!resume->found.stack)
        return true;
    const struct image *image =
        functions_get(timeline->functions,
                      stack_table_node(&timeline->stacks, resume->found.stack)->function)
            ->image;
    if (!image || !image_go(image) || !truth->depth)
        return true;
    const struct go_function *root =
        go_image_function_at(image_go(image), truth_stack(truth)[truth->depth - 1] - truth->from);
    bool is_recovery =
        strcmp(string_table_text(&timeline->strings, resume->found.name), "recover") == 0;
    return root && strcmp(root->name, "runtime.goexit") == 0 &&
           !(is_recovery && go_image_version(image_go(image)) < 21);
}

/* Whether every frame shown is right; `is_whole` gets whether none is missing either. */
static bool check_stack(const struct judge *judge, const struct resume *resume, bool *is_whole)
{
    const uint64_t *addresses = truth_stack(resume->truth);
    const struct stack_node *callee = NULL, *above = NULL;
    size_t matched = 0;
    for (uint32_t stack = resume->found.stack; stack;) {
        const struct stack_node *node = stack_table_node(&judge->timeline->stacks, stack);
        if (matched < resume->truth->depth &&
            node->address == addresses[matched] - resume->truth->from)
            matched++;
        else if (!may_be_skipped(judge, callee, above))
            return *is_whole = false;
        above = callee;
        callee = node;
        stack = node->caller;
    }
    *is_whole = matched == resume->truth->depth;
    return true;
}

static void explain(const struct judge *judge, const struct resume *resume, const char *what)
{
    if (!judge->is_verbose)
        return;
    const struct truth_record *truth = resume->truth;
    fprintf(stderr,
            "%s at %" PRIu64 " (true %" PRIu64 ") tid %d goroutine %" PRIu64 " as G%" PRIu64
            "\n  true:",
            what, resume->found.time - judge->timeline->start, truth->time - judge->timeline->start,
            truth->tid, truth->to, judge->timeline->tracks.items[resume->found.track].id);
    for (uint32_t i = 0; i < truth->depth; i++)
        fprintf(stderr, " %" PRIx64, truth_stack(truth)[i] - truth->from);
    fputs("\n  ours:", stderr);
    for (uint32_t stack = resume->found.stack; stack;) {
        const struct stack_node *node = stack_table_node(&judge->timeline->stacks, stack);
        fprintf(stderr, " %" PRIx64 ":%s", node->address,
                functions_get(judge->timeline->functions, node->function)->name);
        stack = node->caller;
    }
    fputc('\n', stderr);
}

struct scores {
    struct score paired, stacks, frames, ids, wakers, links, certain_links, labelled_certain;
    struct score exact_ids; /* those that are labelled exact */
};

static void judge_waker(struct judge *judge, const struct resume *resume, struct scores *scores)
{
    if (!resume->wake || !is_after(judge, resume->wake->time, judge->timeline->start))
        return;
    const struct track *waker = &judge->timeline->tracks.items[resume->found_wake.other];
    bool is_right = resume->found_wake.track && waker->id == resume->wake->from;
    count(&scores->wakers, is_right);
    if (!is_right && resume->found.certainty == CERTAINTY_EXACT)
        explain(judge, resume, "waker");
}

static void judge_all(struct judge *judge, struct scores *scores)
{
    struct map previous = {0};
    VECTOR_EACH (resume, &judge->found) {
        if (!resume->truth)
            continue;
        if (has_true_stack(judge, resume)) {
            bool is_whole, is_right = check_stack(judge, resume, &is_whole);
            count(&scores->stacks, is_whole);
            count(&scores->frames, is_right);
            if (!is_whole)
                explain(judge, resume, is_right ? "short stack" : "stack");
        }
        /* If the thread's trace begins inside this switch, the id was spelled before it. */
        if (resume->found.certainty != CERTAINTY_GUESSED || resume->follows_a_call) {
            bool is_right =
                judge->timeline->tracks.items[resume->found.track].id == resume->truth->to;
            count(&scores->ids, is_right);
            if (resume->found.certainty == CERTAINTY_EXACT)
                count(&scores->exact_ids, is_right);
            if (!is_right && scores->ids.right * 2 > scores->ids.all) /* unmarked, most are wrong */
                explain(judge, resume, "id");
        }
        const void *before = map_get_pointer(&previous, resume->found.track, 0);
        map_set_pointer(&previous, resume->found.track, 0, resume->truth);
        if (!resume->is_switch || !resume->true_previous)
            continue;
        judge_waker(judge, resume, scores);
        bool is_linked = before == resume->true_previous->truth;
        bool is_certain = resume->found.certainty != CERTAINTY_GUESSED;
        count(&scores->links, is_linked);
        count(&scores->labelled_certain, is_certain);
        if (is_certain && before)
            count(&scores->certain_links, is_linked);
        if (!is_linked && before)
            explain(judge, resume, is_certain ? "certain link" : "link");
    }
    map_free(&previous);
}

static void print_scores(const struct scores *scores, const struct totals *totals)
{
    static const char *const names[] = {"paired",        "stacks",           "frames",
                                        "ids",           "wakers",           "links",
                                        "certain_links", "labelled_certain", "exact_ids"};
    struct score list[COUNT_OF(names)];
    memcpy(list, scores, sizeof list);
    struct buffer out = {0};
    struct json json = {.out = &out};
    json_begin_object(&json, NULL);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_begin_array(&json, names[i]);
        json_number(&json, NULL, list[i].right);
        json_number(&json, NULL, list[i].all);
        json_end_array(&json);
    }
    json_number(&json, "repairs", totals->repairs);
    json_number(&json, "lost", totals->gaps[GAP_LOST]);
    json_end_object(&json);
    fputs(buffer_string(&out), stdout);
    buffer_free(&out);
}

static void judge_free(struct judge *judge)
{
    VECTOR_EACH (thread, &judge->threads) {
        vector_free(&thread->resumes);
        vector_free(&thread->found);
    }
    vector_free(&judge->threads);
    vector_free(&judge->resumes);
    vector_free(&judge->found);
    map_free(&judge->thread_of_tid);
    map_free(&judge->last_wakes);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct error error;
    struct warnings warnings = {0};
    struct truth truth = {0};
    struct recording *recording =
        recording_open(&(struct input_options){.path = argv[1]}, &warnings, &error);
    struct judge judge = {{take_events}, .is_verbose = argc > 3};
    struct store *store = recording ? store_of(recording, (struct store_options){0}, NULL) : NULL;
    bool succeeded = store && truth_open(&truth, argv[2], &error);
    if (succeeded) {
        judge.timeline = store->timeline;
        play_view(store, &(struct view){.shows_runtime = true}, &judge.sink);
        struct scores scores = {0};
        read_truth(&judge, &truth);
        if (store->totals.gaps[GAP_LOST])
            pair_by_time(&judge, &scores.paired);
        else
            pair_up(&judge, &scores.paired);
        judge_all(&judge, &scores);
        print_scores(&scores, &store->totals);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    judge_free(&judge);
    store_free(store);
    truth_close(&truth);
    warnings_free(&warnings);
    recording_close(recording);
    return !succeeded;
}
