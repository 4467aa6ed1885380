/* Stops the threads of a process with ptrace, and has one of them map memory. If the caller is
 * killed at any point, the kernel lets the threads go, and they carry on unharmed. */
#ifndef CAPTURE_MARK_TRACEE_H
#define CAPTURE_MARK_TRACEE_H

#include "base/error.h"
#include "base/vector.h"

#include <stdint.h>

struct tracee {
    int32_t tid;
    int signal; /* it stopped to take this, if not 0 */
};

struct tracees {
    VECTOR(struct tracee) list;
};

/* These return false with errno set: ESRCH if the thread or process has ended, and ETIMEDOUT if a
 * thread does not stop. Such a thread is only let go when the caller exits. */

/* Attaches to a thread, and stops it on its way back to user space. */
bool tracee_seize(int32_t tid);
/* The same for a thread that the caller already holds in another kind of stop. */
bool tracee_stop_again(int32_t tid);
void tracee_release(int32_t tid);

/* Stops every thread. After a failure too, call tracees_release. */
bool tracees_stop(struct tracees *tracees, int32_t pid);
void tracees_release(struct tracees *tracees);

enum {
    TRACEE_SLOT_SIZE = 128
};

struct tracee_mapping {
    uint64_t start, size;
    int memory;      /* the process's /proc/PID/mem */
    uint64_t slot;   /* TRACEE_SLOT_SIZE bytes of executable memory that nothing uses */
    bool is_at_exec; /* the program has not begun, so no register but the first few matters */
};

/* Has a stopped thread map executable zeros, and leaves it stopped. ERANGE means that this thread
 * is too far from the slot to jump back, and another may not be. */
bool tracee_map(int32_t tid, const struct tracee_mapping *mapping);

#endif
