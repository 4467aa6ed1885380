/* Stopped goroutines, grouped by their stack: flow cannot tell the members of a group apart. */
#ifndef RECONSTRUCT_GO_INFERENCE_GROUPS_H
#define RECONSTRUCT_GO_INFERENCE_GROUPS_H

#include "reconstruct/go/inference/evidence.h"

struct group {
    struct link in_process;
    uint32_t stack;
    uint64_t place; /* a hash of the stack's top, which says what it waits on */
    enum wait_kind kind;
    struct list waiting; /* in the order in which they would be woken */
    struct list claimed; /* those that a token stands for */
    uint64_t guesses;    /* each such guess may have resumed the wrong member of the group */
    size_t
        doubt; /* the depth at which its stack differs from another candidate's in such a guess */
};

/* `is_urgent` puts it ahead of the other waiters. */
void groups_add(struct goroutine *goroutine, uint32_t stack, enum wait_kind kind, bool is_urgent);
/* Takes it out of its group, or out of the unseen. */
void groups_remove(struct goroutine *goroutine);

/* Fills the scheduler's `line` with the groups that wait at this place. */
void groups_find_line(struct go_process *process, uint64_t place);

/* Fills the scheduler's `fits` with the groups that agree best with the evidence, and says how
 * well. */
enum fit groups_find_fits(struct go_process *process, const struct evidence *evidence);

/* The same for the groups whose stacks the evidence meets further down. Returns false, and leaves
 * `fits` alone, if there are none. */
bool groups_find_junctions(struct go_process *process, const struct evidence *evidence);
/* Continues the evidence with a stack that fits it, if a goroutine has stopped with one before. */
void groups_recall_stack(struct go_process *process, struct evidence *evidence);
/* One of `fits` has been chosen by a guess. */
void groups_note_guess(struct scheduler *scheduler);

static inline struct goroutine *group_member(struct link *link)
{
    return LIST_OWNER(link, struct goroutine, in_group);
}

static inline struct goroutine *group_first(const struct group *group)
{
    return group_member(group->waiting.first ? group->waiting.first : group->claimed.first);
}

#endif
