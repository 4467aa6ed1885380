/* What the ids that a marked binary spells say of its goroutines. */
#ifndef RECONSTRUCT_GO_MARKED_IDS_H
#define RECONSTRUCT_GO_MARKED_IDS_H

#include "reconstruct/go/inference/identity.h"

/* The thread has spelled a whole id. */
enum model_verdict marked_ids_hear(struct go_thread *thread, const struct marking_speller *word);
/* The runtime has raised the stop count of the goroutine that the thread runs, or last ran. */
void marked_ids_count_stop(struct go_thread *thread);
/* As identity_infer, for a thread that has spelled whom it resumes. */
bool marked_ids_look_up(struct go_thread *thread, const struct flow_event *landing,
                        struct resumption *resumption);

#endif
