/* Finds the inlined calls that are open at an address. */
#ifndef RECONSTRUCT_SURVEY_INLINER_H
#define RECONSTRUCT_SURVEY_INLINER_H

#include "base/map.h"
#include "decode/decoder.h"

struct inlined_chain {
    size_t depth;
    struct inlined_call calls[]; /* outermost first */
};

/* Safe from several threads. */
struct inliner *inliner_new(const struct recording *recording, struct functions *functions,
                            bool has_wrappers);
/* Takes NULL. */
void inliner_free(struct inliner *inliner);

/* The chain at the target of `event`, which lives as long as the inliner. `cache` is the calling
 * thread's own. */
const struct inlined_chain *inliner_chain(struct inliner *inliner, struct map *cache,
                                          const struct flow_thread_id *thread,
                                          const struct flow_event *event);

#endif
