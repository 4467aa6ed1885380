#include "reconstruct/join/alignment.h"

#include "base/memory.h"

/* The best alignment of the next few steps is found, and its first half is kept. */
enum {
    REACH = 32
};

/* In a program that repeats itself, an alignment that has slipped by a round matches as many steps.
 * So one match in time is worth more than two that need the slack. */
enum {
    WORTH_IN_TIME = 100,
    WORTH_IN_SLACK = 30,
    WORTH_NEARNESS = 24,
    WORTH_AGREEMENT = 2,
    WORTH_ID_IN_ROUGH_TIME = 28, /* where nearness says less than an exact id does */
    MOST_ROOM = 50000, /* nanoseconds: the widest spacing that nearness is judged against */
};

struct stretch {
    uint32_t steps[REACH];
    size_t count;
};

static struct stretch stretch_from(const struct steps *side, uint32_t at)
{
    struct stretch stretch = {.count = 0};
    for (; at && stretch.count < REACH; at = side->items[at].next)
        stretch.steps[stretch.count++] = at;
    return stretch;
}

static uint32_t worth_of(const struct join *join, const struct step *ours,
                         const struct step *theirs, uint64_t slack)
{
    if (ours->kind != theirs->kind)
        return 0;
    uint64_t time = join_time(join, theirs->time);
    if (time + slack < ours->earliest || time > ours->latest + slack)
        return 0;
    uint64_t distance = time > ours->time ? time - ours->time : ours->time - time;
    uint64_t spacing = LESSER(ours->time - ours->earliest, ours->latest - ours->time);
    double room = (double)(LESSER(spacing, MOST_ROOM) + join->blur + 1);
    const struct track *goroutine = steps_track(&join->hardware, ours->goroutine);
    bool has_same_id = goroutine->identity == CERTAINTY_EXACT &&
                       goroutine->id == steps_track(&join->software, theirs->goroutine)->id;
    /* A gap has hidden that event. Matching it would make a whole row of wakes slip by one. */
    if (ours->goroutine && theirs->goroutine && goroutine->identity == CERTAINTY_EXACT &&
        !has_same_id && steps_are_blind(&join->hardware, ours->thread, time))
        return 0;
    bool has_same_reason = ours->reason && strcmp(steps_reason(&join->hardware, ours),
                                                  steps_reason(&join->software, theirs)) == 0;
    bool is_in_time = time + join->blur >= ours->earliest && time <= ours->latest + join->blur;
    /* What we saw well after the Go trace's last event is unlikely to be in it. */
    is_in_time &= ours->time <= join->until + slack + MOST_ROOM;
    return (is_in_time ? WORTH_IN_TIME : WORTH_IN_SLACK) +
           (uint32_t)(WORTH_NEARNESS * room / (room + (double)distance)) +
           WORTH_AGREEMENT * (has_same_id + has_same_reason) +
           (has_same_id && join->blur ? WORTH_ID_IN_ROUGH_TIME : 0);
}

/* Moves `*ours` and `*theirs` past what it has settled. */
static void align_stretch(struct join *join, uint32_t *ours, uint32_t *theirs, uint64_t slack)
{
    struct step *hardware = join->hardware.items, *software = join->software.items;
    struct stretch a = stretch_from(&join->hardware, *ours);
    struct stretch b = stretch_from(&join->software, *theirs);
    uint32_t best[REACH + 1][REACH + 1] = {{0}};
    for (size_t i = a.count; i-- > 0;) {
        for (size_t j = b.count; j-- > 0;) {
            uint32_t worth = worth_of(join, &hardware[a.steps[i]], &software[b.steps[j]], slack);
            uint32_t skipping = GREATER(best[i + 1][j], best[i][j + 1]);
            best[i][j] = GREATER(skipping, worth + best[i + 1][j + 1]);
        }
    }
    for (size_t i = 0, j = 0; *ours && *theirs && i < REACH / 2 && j < REACH / 2;) {
        struct step *our = &hardware[*ours], *their = &software[*theirs];
        uint32_t worth = worth_of(join, our, their, slack);
        bool matches = worth && best[i][j] == worth + best[i + 1][j + 1];
        bool skips_ours = best[i + 1][j] != best[i][j + 1]
                              ? best[i + 1][j] > best[i][j + 1]
                              : our->time < join_time(join, their->time);
        if (matches) {
            our->partner = *theirs;
            their->partner = *ours;
        }
        if (matches || skips_ours) {
            *ours = our->next;
            i++;
        }
        if (matches || !skips_ours) {
            *theirs = their->next;
            j++;
        }
    }
}

static void align_strand(struct join *join, uint32_t ours, uint32_t theirs, uint64_t slack)
{
    while (ours && theirs) {
        const struct step *our = &join->hardware.items[ours];
        const struct step *their = &join->software.items[theirs];
        uint64_t time = join_time(join, their->time);
        if (time + slack < our->earliest)
            theirs = their->next;
        else if (time > our->latest + slack)
            ours = our->next;
        else
            align_stretch(join, &ours, &theirs, slack);
    }
}

/* In an unmarked binary the network poller's wakes show no branch for each goroutine, and our side
 * only learns of one as the goroutine starts. Two such wakes match if their starts do. */
static void match_by_starts(struct join *join)
{
    struct step *hardware = join->hardware.items, *software = join->software.items;
    struct map lone_wakes = {0};
    for (struct step *step = join->software.items + 1; step < steps_end(&join->software); step++)
        if (!step->partner && step->start && software[step->start].partner)
            map_set(&lone_wakes, software[step->start].partner, 0, (uint64_t)(step - software));
    for (struct step *step = join->hardware.items + 1; step < steps_end(&join->hardware); step++) {
        uint32_t partner = step->partner ? 0 : (uint32_t)map_get(&lone_wakes, step->start, 0);
        if (partner) {
            step->partner = partner;
            software[partner].partner = (uint32_t)(step - hardware);
            step->is_inferred = software[partner].is_inferred = true;
        }
    }
    map_free(&lone_wakes);
}

static void forget_partners(struct steps *side)
{
    for (struct step *step = side->items + 1; step < steps_end(side); step++) {
        step->partner = 0;
        step->is_inferred = false;
    }
}

void align_steps(struct join *join, uint64_t slack)
{
    forget_partners(&join->hardware);
    forget_partners(&join->software);
    for (size_t track = 1; track < join->hardware.track_count; track++) {
        const struct step_thread *ours = &join->hardware.threads[track];
        const struct step_thread *theirs = &join->software.threads[ours->partner];
        for (size_t strand = 0; strand < STRANDS; strand++)
            align_strand(join, ours->strands[strand].first, theirs->strands[strand].first,
                         slack + join->blur);
    }
    match_by_starts(join);
}
