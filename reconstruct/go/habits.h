/* Flow does not say which channel or lock a wake is for, but one piece of code usually wakes the
 * same waiters. */
#ifndef RECONSTRUCT_GO_HABITS_H
#define RECONSTRUCT_GO_HABITS_H

#include "reconstruct/go/groups.h"
#include "reconstruct/go/queues.h"

/* The wake was for a member of `group`, as no other fitted. */
void habits_learn(struct go_process *process, const struct token *wake, const struct group *group);

/* Whether such wakes have often been for waiters at the group's place. */
bool habits_is_usual(const struct go_process *process, const struct token *wake,
                     const struct group *group);
/* Whether enough have been seen to say that they are not. */
bool habits_is_unusual(const struct go_process *process, const struct token *wake,
                       const struct group *group);

#endif
