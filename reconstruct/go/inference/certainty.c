#include "reconstruct/go/inference/certainty.h"

#include "base/memory.h"
#include "reconstruct/go/inference/groups.h"

/* With rough time, one that started in the same function may have stopped in the same place too,
 * wherever it seems to be. */
static bool has_twin(const struct goroutine *goroutine)
{
    if (map_get(&goroutine->process->living, goroutine->entry, 0) > 1)
        return true;
    uint32_t name = scheduler_track(goroutine->process->scheduler, goroutine->stack.track)->name;
    VECTOR_EACH (thread, &goroutine->process->threads) {
        const struct goroutine *other = (*thread)->goroutine;
        if (other && other->state == GOROUTINE_RUNNING &&
            scheduler_track(goroutine->process->scheduler, other->stack.track)->name == name)
            return true;
    }
    return false;
}

bool certainty_is_only_fit(const struct goroutine *goroutine)
{
    const struct scheduler *scheduler = goroutine->process->scheduler;
    const struct group *group = goroutine->group;
    return scheduler->fits.count == 1 && group->waiting.count + group->claimed.count == 1 &&
           goroutine->guesses_before == group->guesses && !goroutine->doubt &&
           !(goroutine->process->has_rough_time && has_twin(goroutine));
}

bool certainty_starts_alone(struct go_process *process, uint64_t entry)
{
    uint64_t waiting = map_get(&process->unstarted, entry, 0),
             before = map_get(&process->started, entry, 0);
    map_set(&process->unstarted, entry, 0, waiting - (waiting > 0));
    map_set(&process->started, entry, 0, waiting > 1 ? before + 1 : 0);
    return waiting == 1 && !before;
}

void certainty_update_doubt(struct goroutine *goroutine, const struct evidence *evidence)
{
    const struct group *group = goroutine->group;
    if (group && goroutine->guesses_before != group->guesses)
        goroutine->doubt = GREATER(goroutine->doubt, group->doubt);
    if (goroutine->doubt && goroutine->stack.frames.count < goroutine->doubt + evidence->count)
        goroutine->doubt = 0;
}
