#include "reconstruct/join/pairing.h"

#include "base/memory.h"

enum {
    NEIGHBOURS = 16, /* on each side of a moment */
    FULL_VOTE = 1000,
};

static uint32_t first_step_after(const struct join *join, uint64_t time)
{
    uint32_t low = 1, high = join->software.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (join_time(join, join->software.items[middle].time) < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A step votes for the thread with the nearest one like it. */
static void vote(const struct join *join, const struct step *step, uint64_t slack,
                 struct map *votes)
{
    const struct steps *software = &join->software;
    uint32_t middle = first_step_after(join, step->time), thread = 0;
    uint64_t nearest = UINT64_MAX;
    for (uint32_t i = middle > NEIGHBOURS ? middle - NEIGHBOURS : 1;
         i < software->count && i < (uint64_t)middle + NEIGHBOURS; i++) {
        const struct step *other = &software->items[i];
        uint64_t time = join_time(join, other->time);
        uint64_t distance = time > step->time ? time - step->time : step->time - time;
        if (other->kind == step->kind && distance < nearest && time + slack >= step->earliest &&
            time <= step->latest + slack) {
            nearest = distance;
            thread = other->thread;
        }
    }
    if (thread)
        map_set(votes, step->thread, thread,
                map_get(votes, step->thread, thread) + 1 + FULL_VOTE * slack / (slack + nearest));
}

static int compare_votes(const void *left, const void *right)
{
    const struct map_entry *a = left, *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value)
           : a->key != b->key   ? COMPARE(a->key, b->key)
                                : COMPARE(a->subkey, b->subkey);
}

static void pair(struct join *join, uint32_t hardware, uint32_t software)
{
    uint32_t *ours = &join->hardware.threads[hardware].partner;
    uint32_t *theirs = &join->software.threads[software].partner;
    if (hardware && !*ours && !*theirs &&
        steps_track(&join->hardware, hardware)->pid == join->pid) {
        *ours = software;
        *theirs = hardware;
    }
}

static void pair_by_id(struct join *join)
{
    for (uint32_t track = 1; track < join->software.track_count; track++) {
        const struct track *thread = steps_track(&join->software, track);
        if (thread->kind == TRACK_THREAD)
            pair(join, (uint32_t)map_get(&join->hardware.timeline->thread_tracks, thread->id, 0),
                 track);
    }
}

static void unpair(struct steps *steps)
{
    for (size_t i = 0; i < steps->track_count; i++)
        steps->threads[i].partner = 0;
}

void pair_threads(struct join *join, uint64_t slack)
{
    unpair(&join->hardware);
    unpair(&join->software);
    struct map votes = {0};
    for (struct step *step = join->hardware.items + 1; step < steps_end(&join->hardware); step++)
        if (step->time >= join->from && step->time <= join->until)
            vote(join, step, slack, &votes);
    VECTOR(struct map_entry) ranking = {0};
    for (size_t i = 0; i < votes.capacity; i++)
        if (votes.entries[i].value)
            vector_push(&ranking, votes.entries[i]);
    map_free(&votes);
    vector_sort(&ranking, compare_votes);
    if (ranking.count) {
        const struct track *busiest = steps_track(&join->hardware, (uint32_t)ranking.items->key);
        join->pid = busiest->pid;
        join->has_same_tids =
            busiest->id == steps_track(&join->software, (uint32_t)ranking.items->subkey)->id;
    }
    if (join->has_same_tids)
        pair_by_id(join);
    else
        VECTOR_EACH (entry, &ranking)
            pair(join, (uint32_t)entry->key, (uint32_t)entry->subkey);
    vector_free(&ranking);
}
