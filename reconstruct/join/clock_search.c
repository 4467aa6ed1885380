#include "reconstruct/join/clock_search.h"

#include "base/memory.h"

enum {
    SHORTEST_SILENCE = 5000, /* nanoseconds */
    CLUSTER_WIDTH = 100000,
    PROBES = 256,
    RIVALS = 32, /* for each probe, both shorter and longer */
    FEWEST_LANDMARKS = 8,
    MOST_LANDMARKS = 1 << 16,
};

#define MAX_DRIFT 0.001

/* A silence is a length and its end; a landmark, an offset and its time; a vote, an offset and its
 * weight. */
struct point {
    int64_t key;
    uint64_t value;
};

struct points {
    VECTOR(struct point) list;
};

static int compare_keys(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->value, b->value);
}

static struct points silences_of(const struct steps *side)
{
    struct points silences = {0};
    for (size_t track = 1; track < side->track_count; track++) {
        const struct step *step = &side->items[side->threads[track].strands[STRAND_RUNNING].first];
        for (; step->next; step = &side->items[step->next])
            if (side->items[step->next].time - step->time >= SHORTEST_SILENCE)
                vector_push(&silences.list,
                            (struct point){(int64_t)(side->items[step->next].time - step->time),
                                           side->items[step->next].time});
    }
    vector_sort(&silences.list, compare_keys);
    return silences;
}

/* Each long silence of the shorter trace votes for the offsets that would align it with a silence
 * of about its length in the other. */
static struct points gather_votes(const struct join *join)
{
    const struct steps *hardware = &join->hardware, *software = &join->software;
    bool ours_probe =
        hardware->last_time - hardware->first_time < software->last_time - software->first_time;
    struct points probes = silences_of(ours_probe ? hardware : software);
    struct points rivals = silences_of(ours_probe ? software : hardware), votes = {0};
    size_t middle = rivals.list.count;
    for (size_t i = probes.list.count; i-- > 0 && probes.list.count - i <= PROBES;) {
        const struct point *probe = &probes.list.items[i];
        while (middle && rivals.list.items[middle - 1].key > probe->key)
            middle--;
        for (size_t j = middle - LESSER(middle, RIVALS);
             j < rivals.list.count && j < middle + RIVALS; j++) {
            const struct point *rival = &rivals.list.items[j];
            int64_t offset = (int64_t)probe->value - (int64_t)rival->value;
            uint64_t rank = j < middle ? middle - 1 - j : j - middle;
            vector_push(&votes.list,
                        (struct point){ours_probe ? offset : -offset, RIVALS / (rank + 1)});
        }
    }
    vector_free(&probes.list);
    vector_free(&rivals.list);
    vector_sort(&votes.list, compare_keys);
    return votes;
}

/* Finds the heaviest cluster, and takes away its votes. */
static bool take_cluster(struct point *votes, size_t count, int64_t *offset)
{
    uint64_t weight = 0, heaviest = 0;
    size_t first = 0, last = 0;
    for (size_t from = 0, to = 0; to < count; to++) {
        weight += votes[to].value;
        while ((uint64_t)votes[to].key - (uint64_t)votes[from].key > CLUSTER_WIDTH)
            weight -= votes[from++].value;
        if (weight > heaviest) {
            heaviest = weight;
            first = from;
            last = to;
        }
    }
    weight = 0;
    for (size_t i = first; heaviest && i <= last; i++) {
        if (weight <= heaviest / 2)
            *offset = votes[i].key;
        weight += votes[i].value;
        votes[i].value = 0;
    }
    return heaviest > 0;
}

size_t clock_search_candidates(const struct join *join, int64_t offsets[CLOCK_CANDIDATES])
{
    struct points votes = gather_votes(join);
    size_t count = 0;
    while (count < CLOCK_CANDIDATES &&
           take_cluster(votes.list.items, votes.list.count, &offsets[count]))
        count++;
    vector_free(&votes.list);
    return count;
}

/* A start after a silence longer than the slack cannot have been matched with its neighbour. */
static struct points landmarks_of(const struct join *join, uint64_t silence)
{
    struct points landmarks = {0};
    uint64_t last = 0, spacing = (join->until - join->from) / MOST_LANDMARKS;
    for (struct step *step = join->software.items + 1; step < steps_end(&join->software); step++) {
        const struct step *ours = &join->hardware.items[step->partner];
        if (!step->partner || step->kind < STEP_START || step->kind > STEP_EXIT ||
            step->time - step->earliest < silence || ours->time - ours->earliest < silence ||
            step->time - last < spacing)
            continue;
        last = step->time;
        vector_push(&landmarks.list,
                    (struct point){(int64_t)ours->time - (int64_t)step->time, step->time});
    }
    return landmarks;
}

/* The median of the landmarks' times, and of how far the clock is off at them. Reorders them. */
static struct point median_of(struct point *landmarks, size_t count)
{
    uint64_t time = landmarks[count / 2].value;
    qsort(landmarks, count, sizeof *landmarks, compare_keys);
    return (struct point){landmarks[count / 2].key, time};
}

void clock_search_refit(struct join *join, uint64_t slack)
{
    struct points landmarks = landmarks_of(join, 2 * slack);
    if (landmarks.list.count < FEWEST_LANDMARKS) {
        vector_free(&landmarks.list);
        landmarks = landmarks_of(join, 0);
    }
    size_t count = landmarks.list.count, half = count / 2;
    VECTOR_EACH (landmark, &landmarks.list)
        landmark->key -= (int64_t)join_time(join, landmark->value) - (int64_t)landmark->value;
    if (count >= FEWEST_LANDMARKS) {
        struct point early = median_of(landmarks.list.items, half);
        struct point late = median_of(landmarks.list.items + half, count - half);
        double drift = join->clock.drift +
                       (double)(late.key - early.key) / (double)(late.value - early.value + 1);
        join->clock = (struct clock_fit){.is_fitted = true,
                                         .offset = (int64_t)join_time(join, early.value) -
                                                   (int64_t)early.value + early.key,
                                         .origin = early.value,
                                         .drift = GREATER(-MAX_DRIFT, LESSER(drift, MAX_DRIFT))};
    }
    vector_free(&landmarks.list);
}
