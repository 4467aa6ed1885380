/* The tasks of one core. The trace does not name the task that a switch resumes, so it is told by
 * where it resumes and by the frames that it then returns through. */
#ifndef RECONSTRUCT_RTOS_TASKS_H
#define RECONSTRUCT_RTOS_TASKS_H

#include "reconstruct/rtos/task_watch.h"
#include "reconstruct/stacks/model.h"

struct task {
    struct call_stack stack;
    uint64_t resume;     /* where it will go on; 0 if it is running, or never will */
    bool was_preempted;  /* by an interrupt, at an address that is hardly another task's */
    bool is_interrupted; /* it is the running task, but a handler has the core */
    uint64_t left_at;    /* counts the core's switches */
    uint64_t state_position, state_start;
    uint32_t address;  /* by which its kernel knows it, if a watch has said */
    uint32_t function; /* that names it */
    bool is_named;     /* that function was seen to start it */
};

struct tasks {
    struct ledger *ledger;
    struct threads *threads;
    struct flow_thread *core;
    uint64_t *last_id; /* shared by all cores */
    const struct task_writes *writes;
    VECTOR(struct task *) all;
    struct task *running; /* NULL while the core's own stack is in use */
    uint64_t switches;
    bool has_guessed;
};

/* Runs a task that has not been seen before. `is_new` if it starts at its entry. `address` is 0
 * unless a watch gave it. */
void tasks_start(struct tasks *tasks, bool is_new, uint32_t address);
/* Puts the running task aside, with all its frames, and turns to the core's own stack. */
void tasks_suspend(struct tasks *tasks, uint64_t resume, bool was_preempted);
/* Runs the task that `event`, the present one, returns into. */
void tasks_resume(struct tasks *tasks, const struct flow_event *event);
/* Says whether the core is in a handler, whose time is not the running task's. */
void tasks_set_interrupted(struct tasks *tasks, bool is_interrupted);
/* Names the running task after the function that it starts with. */
void tasks_name(struct tasks *tasks, uint32_t function);
/* A gap may have hidden a switch. */
void tasks_doubt(struct tasks *tasks);
void tasks_finish(struct tasks *tasks);

#endif
