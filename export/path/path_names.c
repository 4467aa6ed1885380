#include "export/path/path_names.h"

#include "base/memory.h"
#include "export/names.h"

enum {
    MAX_FRAMES = 32,
    MAX_NAME = 72,
};

const char *path_state_name(enum path_state state)
{
    static const char *const names[PATH_STATES] = {"running", "runnable", "syscall",     "gc",
                                                   "paused",  "waiting",  "interrupted", "unseen"};
    return names[state];
}

void path_append_place(struct buffer *out, const struct critical_path *path,
                       const struct path_segment *segment)
{
    buffer_text(out, path_state_name(segment->state));
    if (segment->reason) {
        buffer_text(out, ": ");
        name_append(out, segment->reason, MAX_NAME);
    }
    struct source_frame frames[MAX_FRAMES];
    size_t count = stack_frames(&path->timeline, segment->stack, frames, COUNT_OF(frames));
    size_t own = 0;
    while (own < count && function_is_mechanism(frames[own].function))
        own++;
    if (!count)
        return;
    buffer_text(out, segment->is_stack_later ? " up to " : " in ");
    name_append(out, name_without_import_path(frames[own < count ? own : 0].function), MAX_NAME);
}
