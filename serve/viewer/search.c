/* From a function's name to its durations, and to a call that took one of them. */
#include "base/memory.h"
#include "export/durations.h"
#include "query/totals/view_totals.h"
#include "serve/viewer/answers.h"

enum {
    MAX_MATCHES = 50,
    MAX_BARS = 40,
};

struct match {
    const char *name;
    uint64_t calls, total;
    bool is_exact;
};

static int compare_matches(const void *a, const void *b)
{
    const struct match *left = a, *right = b;
    if (left->is_exact != right->is_exact)
        return COMPARE(right->is_exact, left->is_exact);
    return left->total != right->total ? COMPARE(right->total, left->total)
                                       : strcmp(left->name, right->name);
}

bool answer_functions(struct question *question)
{
    const char *text = question->argument(question, "text");
    struct query whole = question->subject->whole;
    whole.store = question->store;
    struct totals scratch = {0};
    const struct totals *totals = view_totals(&whole, &scratch);
    VECTOR(struct match) matches = {0};
    for (uint32_t id = 0; text && id < totals->functions.count; id++) {
        const struct function_totals *function = &totals->functions.items[id];
        const char *name = functions_get(whole.timeline->functions, id)->name;
        if ((function->calls || function->total) && !(whole.traits[id] & TRAIT_UNWANTED) &&
            strcasestr(name, text))
            vector_push(&matches, (struct match){name, function->calls, function->total,
                                                 strcmp(name, text) == 0});
    }
    vector_sort(&matches, compare_matches);
    json_number(&question->json, "count", matches.count);
    json_begin_array(&question->json, "functions");
    for (size_t i = 0; i < LESSER(matches.count, MAX_MATCHES); i++) {
        json_begin_object(&question->json, NULL);
        json_string(&question->json, "name", matches.items[i].name);
        json_number(&question->json, "calls", matches.items[i].calls);
        json_number(&question->json, "total", matches.items[i].total);
        json_end_object(&question->json);
    }
    json_end_array(&question->json);
    vector_free(&matches);
    totals_free(&scratch);
    return true;
}

static bool find_calls(struct question *question, struct call_finder *finder)
{
    const char *name = question->argument(question, "name");
    struct view view = question_view(question);
    return call_finder_run(finder, question->store, &view, name ? name : "", 0, &question->error) &&
           (finder->spread.count ||
            error_set(&question->error, "the recording has no call of %s", name ? name : "that"));
}

/* Bars are whole buckets, so they are about equally wide on a logarithmic scale. */
static void put_bars(struct json *json, const struct histogram *durations)
{
    uint32_t first = 0, end = durations->length;
    while (first < end && !durations->counts[first])
        first++;
    while (first < end && !durations->counts[end - 1])
        end--;
    uint32_t step = (end - first + MAX_BARS - 1) / MAX_BARS;
    json_begin_array(json, "bars");
    for (; first < end; first += step) {
        uint64_t count = 0;
        for (uint32_t i = first; i < LESSER(first + step, end); i++)
            count += durations->counts[i];
        json_begin_object(json, NULL);
        json_number(json, "least", histogram_bucket_start(durations->first + first));
        json_number(
            json, "most",
            LESSER(histogram_bucket_start(durations->first + first + step) - 1, durations->max));
        json_number(json, "count", count);
        json_end_object(json);
    }
    json_end_array(json);
}

bool answer_spread(struct question *question)
{
    struct call_finder finder;
    struct json *json = &question->json;
    bool is_found = find_calls(question, &finder);
    struct durations durations = {question->subject->timeline, &finder.spread.durations,
                                  finder.spread.guessed};
    json_number(json, "count", finder.spread.count);
    json_number(json, "guessed", finder.spread.guessed);
    duration_json(json, "p50", durations_percentile(durations, 50));
    duration_json(json, "p99", durations_percentile(durations, 99));
    duration_json(json, "max", durations_percentile(durations, 100));
    put_bars(json, &finder.spread.durations);
    call_finder_free(&finder);
    return is_found;
}

bool answer_example(struct question *question)
{
    uint64_t least, most;
    if (!question_number(question, "least", UINT64_MAX, &least) ||
        !question_number(question, "most", UINT64_MAX, &most))
        return false;
    struct call_finder finder;
    struct call call;
    bool is_found = find_calls(question, &finder) &&
                    call_finder_between(&finder, least, most, &call, &question->error);
    if (is_found)
        answer_with_call(question, "call", &call);
    call_finder_free(&finder);
    return is_found;
}
