#include "reconstruct/go/code/launchers.h"

#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/go/code/anchors.h"
#include "reconstruct/go/code/listing.h"
#include "reconstruct/store/log_reader.h"

#include <ctype.h>

/* By convention, it is a closure in a method named Go, TryGo or such as GoAttach. */
static bool is_launcher(const char *name)
{
    static const char *const others[] = {").TryGo.func", "(*Group).add.func",
                                         "(*Group).Start.func"};
    const char *method = strstr(name, ").");
    if (!method || !strstr(method, ".func"))
        return false;
    for (; method; method = strstr(method + 1, ")."))
        if (text_starts_with(method, ").Go") && !islower((unsigned char)method[4]) &&
            strstr(method, ".func"))
            return true;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strstr(name, others[i]))
            return true;
    return false;
}

void launchers_declare(const struct image *image, struct watch_list *list)
{
    size_t count;
    const struct go_function *functions = go_image_functions(image_go(image), &count);
    for (const struct go_function *function = functions; function < functions + count; function++) {
        if (!is_launcher(function->name))
            continue;
        struct go_listing listing = listing_of(image, function);
        VECTOR_EACH (listed, &listing.code)
            if (listed->instruction.branch == BRANCH_CALL && listed->instruction.indirect)
                watch_list_add(list, WATCH_BRANCHES, listed->address,
                               listed->address + listed->instruction.size, SITE_LAUNCH);
        listing_free(&listing);
    }
}

void launchers_note_call(struct timeline *timeline, uint32_t track, uint32_t caller,
                         uint32_t callee)
{
    struct track *goroutine = &timeline->tracks.items[track];
    const char *start = string_table_text(&timeline->strings, goroutine->name);
    if (goroutine->work || !callee ||
        strcmp(start, functions_get(timeline->functions, caller)->name) != 0)
        return;
    /* A method value is called through a wrapper. */
    char *name = xstrdup(functions_get(timeline->functions, callee)->name);
    if (text_ends_with(name, "-fm"))
        name[strlen(name) - strlen("-fm")] = 0;
    goroutine->work = string_table_intern(&timeline->strings, name);
    free(name);
}

struct stack_reader {
    struct timeline_sink sink;
    struct timeline *timeline;
    bool *is_launched; /* by track */
};

static void read_stacks(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct stack_reader *reader = (struct stack_reader *)sink;
    struct timeline *timeline = reader->timeline;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        /* The stack of these two is another goroutine's. */
        bool is_cause = event->kind == TIMELINE_GO_CREATE || event->kind == TIMELINE_GO_WAKE;
        uint32_t track = is_cause ? event->other : event->track, callee = 0;
        if (!is_goroutine_state(event) || !reader->is_launched[track])
            continue;
        for (uint32_t stack = event->stack; stack && !timeline->tracks.items[track].work;) {
            const struct stack_node *node = stack_table_node(&timeline->stacks, stack);
            /* The launcher's own deferred closure comes after the work. */
            if (!is_launcher(functions_get(timeline->functions, callee)->name))
                launchers_note_call(timeline, track, node->function, callee);
            callee = node->function;
            stack = node->caller;
        }
    }
}

void launchers_read_stacks(struct timeline *timeline)
{
    struct stack_reader reader = {
        {read_stacks}, timeline, xcalloc(timeline->tracks.count, sizeof *reader.is_launched)};
    bool has_any = false;
    for (size_t i = 1; i < timeline->tracks.count; i++)
        has_any |= reader.is_launched[i] =
            is_launcher(string_table_text(&timeline->strings, timeline->tracks.items[i].name));
    if (has_any)
        log_play(timeline->logs.items[0], log_all(LOG_STATES), &reader.sink);
    free(reader.is_launched);
}
