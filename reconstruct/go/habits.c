#include "reconstruct/go/habits.h"

enum {
    RAREST_USUAL = 8, /* one wake in so many, so that a wrong guess makes no habit */
    ANY_PLACE = 0,
};

static void count(struct map *counts, uint32_t origin, uint64_t place)
{
    map_set(counts, origin, place, map_get(counts, origin, place) + 1);
}

void habits_learn(struct go_process *process, const struct token *wake, const struct group *group)
{
    count(&process->woken_places, wake->origin, group->place);
    count(&process->woken_places, wake->origin, ANY_PLACE);
}

bool habits_is_usual(const struct go_process *process, const struct token *wake,
                     const struct group *group)
{
    return map_get(&process->woken_places, wake->origin, group->place) * RAREST_USUAL >
           map_get(&process->woken_places, wake->origin, ANY_PLACE);
}

bool habits_is_unusual(const struct go_process *process, const struct token *wake,
                       const struct group *group)
{
    return !habits_is_usual(process, wake, group) &&
           map_get(&process->woken_places, wake->origin, ANY_PLACE) >= RAREST_USUAL;
}
