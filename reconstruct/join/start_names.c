#include "reconstruct/join/start_names.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    MAIN_GOROUTINE = 1
};

char *start_name_of(const struct join *join, const struct steps *side, uint32_t track)
{
    const struct track *goroutine = steps_track(side, track);
    const char *name = string_table_text(&side->timeline->strings, goroutine->name);
    /* The tracer leaves that frame out. */
    if (side == &join->software && goroutine->id == MAIN_GOROUTINE)
        return xstrdup("runtime.main");
    /* These wrappers call a function that is data. */
    if (strstr(name, ".gowrap") || text_ends_with(name, "-fm"))
        return xstrdup("");
    /* The runtime prints the arguments of a generic function as [...]. */
    const char *open = strchr(name, '['), *close = strrchr(name, ']');
    return open && close > open ? xasprintf("%.*s[...%s", (int)(open - name), name, close)
                                : xstrdup(name);
}
