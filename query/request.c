#include "query/request.h"

#include "base/memory.h"
#include "base/text.h"
#include "decode/gotrace/reader.h"

#include <inttypes.h>

struct candidate {
    uint64_t id; /* of the task, or of the region's goroutine */
    uint64_t from, until;
};

struct search {
    const struct recording *go_trace;
    const struct clock_fit *clock;
    const struct gotrace_generation *generation;
    const char *name;
    uint64_t from, until; /* a candidate must overlap this */
    uint64_t start;       /* of the trace */
    struct map open;      /* candidates' starts plus one, by task or by goroutine and depth */
    struct map depths;    /* of regions, by goroutine */
    struct candidate slowest;
    uint64_t count;
    struct map family, workers; /* sets of tasks, and of goroutines */
};

static bool is_named(const struct search *search, uint64_t string)
{
    struct cursor text = gotrace_string(search->generation, string);
    return text.left == strlen(search->name) &&
           (!text.left || memcmp(text.at, search->name, text.left) == 0);
}

static void consider(struct search *search, struct candidate candidate)
{
    candidate.from = clock_fit_apply(search->clock, candidate.from);
    candidate.until = GREATER(candidate.from, clock_fit_apply(search->clock, candidate.until));
    if (candidate.from > search->until || candidate.until < search->from)
        return;
    const struct candidate *slowest = &search->slowest;
    if (!search->count++ || candidate.until - candidate.from > slowest->until - slowest->from)
        search->slowest = candidate;
}

static void look_for_task(struct search *search, const struct gotrace_event *event)
{
    if (event->kind != GO_EVENT_TASK_BEGIN && event->kind != GO_EVENT_TASK_END)
        return;
    uint64_t id = event->args[0], wanted, start = map_get(&search->open, id, 0);
    bool has_id = text_parse_number(search->name, &wanted) && wanted == id;
    if (event->kind == GO_EVENT_TASK_BEGIN) {
        if (has_id || is_named(search, event->args[2]))
            map_set(&search->open, id, 0, event->time + 1);
    } else if (start || has_id) {
        consider(search, (struct candidate){id, start ? start - 1 : search->start, event->time});
        map_set(&search->open, id, 0, 0);
    }
}

static void gather_family(struct search *search, const struct gotrace_event *event)
{
    if (event->kind < GO_EVENT_TASK_BEGIN || event->kind > GO_EVENT_LOG)
        return;
    if (event->kind == GO_EVENT_TASK_BEGIN && map_get(&search->family, event->args[1], 0))
        map_set(&search->family, event->args[0], 0, 1);
    if (map_get(&search->family, event->args[0], 0))
        map_set(&search->workers, event->goroutine, 0, 1);
}

static void look_for_region(struct search *search, const struct gotrace_event *event)
{
    bool is_end = event->kind == GO_EVENT_REGION_END;
    if ((!is_end && event->kind != GO_EVENT_REGION_BEGIN) || !is_named(search, event->args[1]) ||
        (search->family.count && !map_get(&search->family, event->args[0], 0)))
        return;
    uint64_t id = event->goroutine, depth = map_get(&search->depths, id, 0);
    if (!is_end) {
        map_set(&search->depths, id, 0, depth + 1);
        map_set(&search->open, id, depth + 1, event->time + 1);
        return;
    }
    uint64_t start = depth ? map_get(&search->open, id, depth) - 1 : search->start;
    consider(search, (struct candidate){id, start, event->time});
    map_set(&search->open, id, depth, 0);
    map_set(&search->depths, id, 0, depth ? depth - 1 : 0);
}

static bool scan(struct search *search,
                 void (*visit)(struct search *search, const struct gotrace_event *event),
                 struct error *error)
{
    struct gotrace_reader *reader = gotrace_open(search->go_trace, error);
    if (!reader)
        return false;
    search->generation = gotrace_generation(reader);
    uint64_t now = 0;
    for (struct gotrace_event event; gotrace_next(reader, &event);) {
        if (!now)
            search->start = event.time;
        now = GREATER(now, event.time);
        visit(search, &event);
    }
    for (size_t i = 0; i < search->open.capacity; i++) {
        const struct map_entry *entry = &search->open.entries[i];
        if (entry->value)
            consider(search, (struct candidate){entry->key, entry->value - 1, now});
    }
    map_free(&search->open);
    struct warnings repeated = {0};
    bool succeeded = gotrace_close(reader, &repeated, error);
    warnings_free(&repeated);
    return succeeded;
}

static bool choose(struct search *search, bool is_task, const char *name, struct warnings *warnings,
                   struct error *error)
{
    const char *what = is_task ? "task" : "region";
    search->name = name;
    search->count = 0;
    if (!scan(search, is_task ? look_for_task : look_for_region, error))
        return false;
    if (!search->count) {
        error_format(error, "%s has no %s '%s'%s", search->go_trace->name, what, name,
                     search->family.count ? " in that task" : " in the time that is shown");
        return error_hint(error, "'go tool trace' lists its tasks and regions");
    }
    const struct candidate *slowest = &search->slowest;
    if (search->count > 1)
        warnings_add(warnings, "choose another with --task ID, or with --time",
                     "%s %ss are named '%s'; showing the slowest: %s %" PRIu64 ", %s",
                     text_count(search->count).text, what, name, is_task ? "task" : "on goroutine",
                     slowest->id, text_duration(slowest->until - slowest->from).text);
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void narrow(struct view *view, const struct search *search)
{
    view->from = GREATER(search->slowest.from, search->from);
    view->until = LESSER(search->slowest.until, search->until);
    if (view->goroutines.ids.count)
        return;
    for (size_t i = 0; i < search->workers.capacity; i++)
        if (search->workers.entries[i].value)
            vector_push(&view->goroutines.ids, search->workers.entries[i].key);
    vector_sort(&view->goroutines.ids, compare_ids);
}

bool request_select(const struct recording *go_trace, const struct go_overlap *overlap,
                    const char *task, const char *region, struct view *view,
                    struct warnings *warnings, struct error *error)
{
    struct search search = {.go_trace = go_trace,
                            .clock = &overlap->clock,
                            .from = GREATER(view->from, overlap->from),
                            .until =
                                view->until ? LESSER(view->until, overlap->until) : overlap->until};
    bool succeeded = !task || choose(&search, true, task, warnings, error);
    if (succeeded && task) {
        map_set(&search.family, search.slowest.id, 0, 1);
        succeeded = scan(&search, gather_family, error);
    }
    if (succeeded && region) {
        succeeded = choose(&search, false, region, warnings, error);
        map_free(&search.workers);
        map_set(&search.workers, search.slowest.id, 0, 1);
    }
    if (succeeded && (task || region))
        narrow(view, &search);
    map_free(&search.depths);
    map_free(&search.family);
    map_free(&search.workers);
    return succeeded;
}
