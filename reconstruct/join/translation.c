#include "reconstruct/join/translation.h"

#include "base/memory.h"

uint32_t translation_string(struct translation *translation, uint64_t id)
{
    uint32_t string = (uint32_t)map_get(&translation->strings, id, 0);
    if (string || !id)
        return string;
    struct cursor bytes = gotrace_string(translation->generation, id);
    char *text = xstrndup(bytes.at ? (const char *)bytes.at : "", bytes.left);
    string = string_table_intern(&translation->timeline->strings, text);
    free(text);
    map_set(&translation->strings, id, 0, string);
    return string;
}

uint32_t translation_stack(struct translation *translation, uint64_t id)
{
    struct timeline *timeline = translation->timeline;
    uint32_t stack = (uint32_t)map_get(&translation->stacks, id, 0);
    if (stack || !id)
        return stack;
    struct gotrace_frame frames[GO_TRACE_MAX_FRAMES];
    for (size_t i = gotrace_stack(translation->generation, id, frames); i-- > 0;) {
        uint32_t name = translation_string(translation, frames[i].function);
        struct stack_node node = {
            .caller = stack,
            .function =
                functions_of_name(timeline->functions, string_table_text(&timeline->strings, name)),
            .file = translation_string(translation, frames[i].file),
            .line = (uint32_t)frames[i].line};
        stack = stack_table_intern(&timeline->stacks, node);
    }
    map_set(&translation->stacks, id, 0, stack);
    return stack;
}

static uint64_t now_on(struct translation *translation, uint32_t track)
{
    vector_cover(&translation->track_times, track);
    uint64_t *time = &translation->track_times.items[track];
    *time = translation->now = GREATER(translation->now, *time);
    return *time;
}

struct unfinished translation_log(struct translation *translation, struct timeline_event event)
{
    event.time = now_on(translation, event.track);
    event.thread = translation->thread;
    return (struct unfinished){timeline_log_append(translation->log, &event), event.time,
                               event.value, event.name, event.track};
}

bool translation_finish(struct translation *translation, struct unfinished *unfinished)
{
    if (!unfinished->position)
        return false;
    timeline_log_set_duration(translation->log, unfinished->position,
                              now_on(translation, unfinished->track) - unfinished->time);
    unfinished->position = 0;
    return true;
}
