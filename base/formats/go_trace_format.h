/* The wire format of Go's execution trace, from Go 1.22 on. Numbers are unsigned LEB128. */
#ifndef BASE_FORMATS_GO_TRACE_FORMAT_H
#define BASE_FORMATS_GO_TRACE_FORMAT_H

#include <stdint.h>

#define GO_TRACE_NO_THREAD UINT64_MAX

enum {
    GO_TRACE_HEADER_SIZE = 16,
    GO_TRACE_MAX_BATCH = 65536,
    GO_TRACE_MAX_FRAMES = 128,
    GO_TRACE_MAX_STRING = 1024,
};

/* From GO_EVENT_PROCS_CHANGE on, the arguments follow the ticks since the batch's last event. */
enum go_event {
    GO_EVENT_BATCH = 1, /* generation, thread, time, size */
    GO_EVENT_STACKS,
    GO_EVENT_STACK, /* id, count; and for each frame: pc, function, file, line */
    GO_EVENT_STRINGS,
    GO_EVENT_STRING, /* id, size, bytes */
    GO_EVENT_SAMPLES,
    GO_EVENT_SAMPLE,    /* time, thread, P, goroutine, stack */
    GO_EVENT_FREQUENCY, /* ticks a second */

    GO_EVENT_PROCS_CHANGE, /* count, stack */
    GO_EVENT_PROC_START,   /* P, its sequence number */
    GO_EVENT_PROC_STOP,
    GO_EVENT_PROC_STEAL,     /* P, its sequence number, victim thread */
    GO_EVENT_PROC_STATUS,    /* P, status */
    GO_EVENT_CREATE,         /* goroutine, its stack, the creator's stack */
    GO_EVENT_CREATE_SYSCALL, /* goroutine */
    GO_EVENT_START,          /* goroutine, its sequence number */
    GO_EVENT_DESTROY,
    GO_EVENT_DESTROY_SYSCALL,
    GO_EVENT_STOP,          /* reason, stack */
    GO_EVENT_BLOCK,         /* reason, stack */
    GO_EVENT_UNBLOCK,       /* goroutine, its sequence number, stack */
    GO_EVENT_SYSCALL_BEGIN, /* the P's sequence number, stack */
    GO_EVENT_SYSCALL_END,
    GO_EVENT_SYSCALL_END_BLOCKED,
    GO_EVENT_STATUS,    /* goroutine, thread, status */
    GO_EVENT_STW_BEGIN, /* kind, stack */
    GO_EVENT_STW_END,
    GO_EVENT_GC_ACTIVE,     /* the GC's sequence number */
    GO_EVENT_GC_BEGIN,      /* the same, stack */
    GO_EVENT_GC_END,        /* the same */
    GO_EVENT_SWEEP_ACTIVE,  /* P */
    GO_EVENT_SWEEP_BEGIN,   /* stack */
    GO_EVENT_SWEEP_END,     /* bytes swept, bytes reclaimed */
    GO_EVENT_ASSIST_ACTIVE, /* goroutine */
    GO_EVENT_ASSIST_BEGIN,  /* stack */
    GO_EVENT_ASSIST_END,
    GO_EVENT_HEAP_ALLOC,   /* bytes */
    GO_EVENT_HEAP_GOAL,    /* bytes */
    GO_EVENT_LABEL,        /* text */
    GO_EVENT_TASK_BEGIN,   /* task, parent, name, stack */
    GO_EVENT_TASK_END,     /* task, stack */
    GO_EVENT_REGION_BEGIN, /* task, name, stack */
    GO_EVENT_REGION_END,   /* the same */
    GO_EVENT_LOG,          /* task, key, text, stack */

    GO_EVENT_SWITCH,         /* from 1.23: goroutine, its sequence number */
    GO_EVENT_SWITCH_DESTROY, /* the same */
    GO_EVENT_CREATE_BLOCKED, /* goroutine, its stack, the creator's stack */
    GO_EVENT_STATUS_STACK,   /* goroutine, thread, status, stack */
    GO_EVENT_FOREIGN_BATCH,  /* an experiment's number, then as GO_EVENT_BATCH */
    GO_EVENT_SYNC,           /* from 1.25: opens the batch that holds the frequency */
    GO_EVENT_CLOCKS,         /* monotonic nanoseconds, seconds since 1970, nanoseconds */
    GO_EVENT_GENERATION_END, /* from 1.26: a lone byte between batches */

    GO_EVENT_FIRST_ALLOCATION = 128, /* GODEBUG=traceallocfree=1 */
    GO_EVENT_LAST_ALLOCATION = 136,
};

enum go_status {
    GO_STATUS_NONE,
    GO_STATUS_RUNNABLE,
    GO_STATUS_RUNNING,
    GO_STATUS_SYSCALL,
    GO_STATUS_WAITING,
};

enum go_proc_status {
    GO_PROC_NONE,
    GO_PROC_RUNNING,
    GO_PROC_IDLE,
    GO_PROC_SYSCALL,
    GO_PROC_ABANDONED, /* in a system call, on a thread that is not known */
};

#endif
