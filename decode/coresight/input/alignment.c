/* A frame that is read at the wrong alignment soon shows a flaw. One byte off, data is taken for
 * IDs that no source has. An even number off, the IDs are right, but the byte of low bits falls
 * into the padding, which a formatter writes as zeros under the null ID. So:
 *
 * 1. Read frames up to the first flaw.
 * 2. From there, see how far each of the 16 alignments gets without one. Each may bring in one ID
 *    that is not known yet.
 * 3. If the present alignment does about as well as any, the flaw was a new source, or noise.
 * 4. Otherwise take the best, and leave out the frames that could belong to either. */
#include "decode/coresight/input/alignment.h"

#include "base/memory.h"

#define LOOKAHEAD ((size_t)4096)
/* A run of frames convinces if it is this long, or ends the capture, and names this many IDs. */
#define CONVINCING_SIZE ((size_t)4 * FRAME_SIZE)
#define CONVINCING_IDS 3
#define CERTAIN_IDS 8
/* One cause can show as flaws that are this far apart, at two alignments. */
#define MARGIN ((size_t)2 * FRAME_SIZE)
#define SURVEY_SIZE ((size_t)32 * FRAME_SIZE)
#define USUAL_IDS 4
#define NULL_ID 0
#define NO_ID TRACE_IDS

/* Frames with no flaw, as offsets in the capture. */
struct run {
    size_t start, end;
    size_t flaw;  /* the byte that ended it, or else its limit */
    unsigned ids; /* how many times it changes to a known ID */
    bool takes_newcomer;
    uint8_t newcomer;      /* the one other ID that it has taken, or the null ID */
    bool is_newcomer_real; /* a known ID has followed it */
};

/* Returns the place of the frame's first flaw, or FRAME_SIZE. `id` is the current ID. */
static size_t find_flaw(const uint8_t *frame, const bool is_known[TRACE_IDS], unsigned *id,
                        struct run *run)
{
    if (*id != NULL_ID && !frame_changes_id(frame))
        return FRAME_SIZE;
    for (size_t at = 0; at < FRAME_SIZE; at += 2) {
        bool flag = frame[FRAME_SIZE - 1] >> at / 2 & 1, is_last = at == FRAME_SIZE - 2;
        unsigned owner = *id;
        if (frame[at] & 1) {
            *id = frame[at] >> 1;
            run->is_newcomer_real |= run->newcomer && is_known[*id];
            if (is_known[*id])
                run->ids++;
            else if (run->takes_newcomer && (!run->newcomer || run->newcomer == *id))
                run->newcomer = (uint8_t)*id;
            else
                return at;
            owner = flag ? owner : *id;
        } else if (owner == NULL_ID && (frame[at] || flag)) {
            return at;
        }
        if (!is_last && owner == NULL_ID && frame[at + 1])
            return at + 1;
    }
    return FRAME_SIZE;
}

static struct run run_from(struct cursor capture, size_t start, size_t limit,
                           const bool is_known[TRACE_IDS], bool takes_newcomer)
{
    struct run run = {start, start, LESSER(limit, capture.left), .takes_newcomer = takes_newcomer};
    for (unsigned id = NO_ID; run.end + FRAME_SIZE <= run.flaw; run.end += FRAME_SIZE) {
        size_t flaw = find_flaw(capture.at + run.end, is_known, &id, &run);
        if (flaw < FRAME_SIZE) {
            run.flaw = run.end + flaw;
            break;
        }
    }
    return run;
}

unsigned alignment_count_flaws(struct cursor frames)
{
    bool is_seen[TRACE_IDS] = {0};
    unsigned flaws = 0, ids = 0, id = NO_ID;
    struct run run = {0};
    frames.left = LESSER(frames.left, SURVEY_SIZE);
    for (const uint8_t *frame; (frame = cursor_bytes(&frames, FRAME_SIZE));) {
        for (size_t at = 0; at < FRAME_SIZE; at += 2) {
            ids += frame[at] & 1 && !is_seen[frame[at] >> 1];
            is_seen[frame[at] >> 1] |= frame[at] & 1;
        }
        if (find_flaw(frame, is_seen, &id, &run) < FRAME_SIZE) {
            flaws++;
            id = NO_ID;
        }
    }
    return flaws + ids - LESSER(ids, USUAL_IDS);
}

void alignment_know_neighbours(struct alignment_clues *clues, struct cursor frames, uint8_t source)
{
    uint8_t last = source;
    clues->is_known[source] = true;
    for (size_t at = 0; at < LESSER(frames.left, SURVEY_SIZE); at += 2) {
        if (!(frames.at[at] & 1))
            continue;
        clues->is_known[last] |= frames.at[at] >> 1 == source;
        last = frames.at[at] >> 1;
    }
}

static bool convinces(struct cursor capture, const struct run *run)
{
    return run->ids >= CONVINCING_IDS &&
           (run->end - run->start >= CONVINCING_SIZE || run->flaw == capture.left);
}

/* Several new sources can end a run early, but they leave its frames looking like frames. So a run
 * with few IDs must look no worse than the frames at `rival` do, beyond its end too. */
static bool is_sounder(struct cursor capture, const struct run *run, size_t rival)
{
    return run->ids >= CERTAIN_IDS || alignment_count_flaws(cursor_from(capture, run->start)) <=
                                          alignment_count_flaws(cursor_from(capture, rival));
}

static double judge(struct cursor capture, const struct alignment_clues *clues, size_t start,
                    size_t end)
{
    return clues->judge(clues->context, cursor_slice(capture, start, end - start));
}

/* The run with which frames go on from about `next`. */
static struct run realign(struct cursor capture, size_t next, const struct alignment_clues *clues)
{
    struct run runs[FRAME_SIZE]; /* by how many bytes were dropped */
    size_t farthest = 0;
    for (size_t lost = 0; lost < FRAME_SIZE; lost++) {
        runs[lost] =
            run_from(capture, next + -lost % FRAME_SIZE, next + LOOKAHEAD, clues->is_known, true);
        if (convinces(capture, &runs[lost]))
            farthest = GREATER(farthest, runs[lost].flaw);
    }
    if (convinces(capture, runs) ? farthest <= runs->flaw + MARGIN
                                 : farthest < runs->flaw || !farthest)
        return runs[0];
    struct run chosen = runs[0];
    double best = -1;
    for (size_t lost = 1; lost < FRAME_SIZE; lost++) {
        if (!convinces(capture, &runs[lost]) || runs[lost].flaw + MARGIN < farthest ||
            !is_sounder(capture, &runs[lost], next))
            continue;
        /* The fewest dropped bytes are the likeliest, so more must decode far better. */
        double score = judge(capture, clues, runs[lost].start, farthest);
        if (score > 2 * best) {
            best = score;
            chosen = runs[lost];
        }
    }
    return judge(capture, clues, next, farthest) > 2 * best ? runs[0] : chosen;
}

/* The last flaw from `start` to `end`, or SIZE_MAX. */
static size_t last_flaw(struct cursor capture, size_t start, size_t end,
                        const bool is_known[TRACE_IDS])
{
    size_t last = SIZE_MAX;
    for (struct run run; (run = run_from(capture, start, end, is_known, false)).flaw < end;) {
        last = run.flaw;
        start = run.end + FRAME_SIZE;
    }
    return last;
}

void alignment_follow(struct cursor capture, size_t offset, struct alignment_clues *clues,
                      struct stretch_list *list)
{
    size_t start = offset, at = offset;
    clues->is_known[NULL_ID] = true;
    for (struct run run;
         (run = run_from(capture, at, SIZE_MAX, clues->is_known, false)).flaw < capture.left;) {
        size_t next = run.end + FRAME_SIZE;
        struct run after = realign(capture, next, clues);
        clues->is_known[after.newcomer] |= after.is_newcomer_real && convinces(capture, &after);
        at = after.start;
        if (at == next)
            continue;
        size_t floor = list->stretches.count ? start : 0;
        size_t earliest = floor + (at - floor) % FRAME_SIZE;
        size_t flaw = last_flaw(capture, earliest, run.flaw, clues->is_known);
        struct run before = run_from(capture, earliest, run.flaw, clues->is_known, true);
        if (flaw == SIZE_MAX || (before.flaw == run.flaw && before.is_newcomer_real)) {
            /* The new alignment was right all along. */
            start = earliest;
            continue;
        }
        size_t size = (GREATER(flaw, start) - start) / FRAME_SIZE * FRAME_SIZE;
        vector_push(&list->stretches, cursor_slice(capture, start, size));
        start = at;
    }
    vector_push(&list->stretches, cursor_from(capture, start));
}
