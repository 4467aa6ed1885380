/* The Go images of a process: its program, and its plugins. A plugin holds a copy of the runtime's
 * code, and runs it on the program's goroutines and queues. Each may be marked or not. */
#ifndef RECONSTRUCT_GO_MODULES_H
#define RECONSTRUCT_GO_MODULES_H

#include "reconstruct/go/scheduler.h"

/* Takes note of the code at `address`. Returns NULL if it is not Go. */
const struct loaded_module *modules_meet(struct go_process *process, uint64_t address);
/* NULL if the function is not Go, or its module has not been met. */
const struct loaded_module *modules_of_function(const struct go_process *process,
                                                uint32_t function);
void modules_free(struct go_process *process);

#endif
