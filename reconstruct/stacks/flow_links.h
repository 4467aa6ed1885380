/* Logs what leads from the store back to the recording: where folded calls belong, and which stack
 * each stretch of flow ran on. */
#ifndef RECONSTRUCT_STACKS_FLOW_LINKS_H
#define RECONSTRUCT_STACKS_FLOW_LINKS_H

#include "reconstruct/stacks/threads.h"

/* Call it before the thread moves on to `event`, at `time`. */
void flow_links_log(struct ledger *ledger, struct flow_thread *thread,
                    const struct flow_event *event, uint64_t time);
/* Call it once the last run of the span is over. */
void flow_links_end_span(struct ledger *ledger, size_t span);

#endif
