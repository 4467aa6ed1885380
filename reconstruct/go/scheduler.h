/* The state that the parts of the Go model share. */
#ifndef RECONSTRUCT_GO_SCHEDULER_H
#define RECONSTRUCT_GO_SCHEDULER_H

#include "base/list.h"
#include "base/text.h"
#include "image/go/marking.h"
#include "reconstruct/go/code/anchors.h"
#include "reconstruct/go/thread_parts.h"
#include "reconstruct/stacks/model.h"

enum goroutine_state {
    GOROUTINE_UNSEEN, /* before its first event, or behind a gap */
    GOROUTINE_RUNNABLE,
    GOROUTINE_RUNNING,
    GOROUTINE_WAITING,
    GOROUTINE_IN_SYSCALL,
};

/* What a goroutine waits for, as bits, so that a wake can name the kinds that it ends. */
enum wait_kind {
    WAIT_NONE, /* it is runnable */
    WAIT_SEND = 1 << 0,
    WAIT_RECEIVE = 1 << 1,
    WAIT_SELECT = 1 << 2,
    WAIT_MUTEX = 1 << 3,
    WAIT_GROUP = 1 << 4,
    WAIT_RUNTIME_SEMAPHORE = 1 << 5,
    WAIT_COND = 1 << 6,
    WAIT_SLEEP = 1 << 7,
    WAIT_COROUTINE = 1 << 8,
    WAIT_ASSIST = 1 << 9,
    WAIT_OTHER = 1 << 10,
    WAIT_SYNC = WAIT_MUTEX | WAIT_GROUP, /* package sync's, and not known to be either */
    WAIT_SEMAPHORE = WAIT_SYNC | WAIT_RUNTIME_SEMAPHORE,
    WAIT_ANY = 2 * WAIT_OTHER - 1,
};

/* A Go image of a process (reconstruct/go/modules.h). */
struct loaded_module {
    const struct image *image;
    uint64_t bias;
    bool is_followed; /* its runtime has the anchors */
    bool is_replaced; /* by its marked copy, while the process ran */
    uint64_t goexit;  /* its link address */
    struct marking *marking;
    char *marking_problem;
};

struct open_range {
    uint64_t start, position; /* `position` is 0 while it is closed */
    uint32_t name;
};

struct goroutine {
    struct call_stack stack;
    struct link in_process, in_group;
    struct go_process *process;
    enum goroutine_state state;
    uint64_t since, state_position;
    uint64_t stopped_at;     /* its process's `steps` when it joined its group */
    uint64_t guesses_before; /* its group's count of them when it joined */
    size_t doubt; /* the depth of a frame that a guess may have taken from another; 0 if none */
    struct go_thread *thread; /* while it has one */
    bool is_new;              /* it has not run yet */
    bool is_stale;            /* it ran unseen since its stack was last known */
    bool is_named_after_wrapper;
    bool is_urgent;                     /* its semaphore will put it ahead of the other waiters */
    const struct loaded_module *origin; /* whose runtime created it; NULL if unknown */
    uint64_t entry;                     /* where it starts; 0 if unknown */
    uint32_t partner;                   /* the track of the coroutine that it last took over from */
    struct group *group;                /* while it is stopped */
    struct token *token;                /* that is thought to stand for it */
    bool has_stop_count;
    uint8_t stop_count; /* as a marked binary would spell it now */
    uint64_t assist_start, assist_position;
    struct open_range labelled;
};

struct go_thread {
    struct flow_thread *flow;
    struct go_process *process;
    const struct loaded_module *module; /* whose code it last ran; NULL before any */
    struct goroutine *goroutine; /* also while the thread is on its own stack on its behalf */
    uint32_t previous;           /* the track of the last that stopped here */
    uint64_t previous_stop;      /* that one's `stopped_at` then */
    uint32_t partner;            /* the track of the coroutine that it is likely to switch to */
    size_t floor;                /* frames of its own stack that outlive a switch */
    bool is_lost;                /* whether it runs a goroutine is unknown */
    bool is_foreign;             /* C started it, and its callbacks borrow a goroutine */
    bool has_switched, is_recovering;
    bool is_leaving_syscall; /* it has called exitsyscall */

    struct creation creation;
    struct held_proc proc;
    struct last_stamp stamp;
    struct thread_queues queues;
    struct spelled_id spelled;
};

enum {
    PAST_STACKS = 251
};

/* Where a thread's flow was lost, with a place in the log to say later what that hid. */
struct past_gap {
    uint64_t time;
    struct timeline_slot slot;
};

struct go_process {
    struct scheduler *scheduler;
    int32_t pid;
    VECTOR(struct loaded_module *) modules;
    bool is_marked;         /* one of them spells the runtime's ids */
    bool has_unmarked_code; /* one of them does not */
    uint32_t first_track;   /* none of its goroutines has an earlier one */
    bool is_complete;       /* every goroutine's every switch has been seen */
    bool has_rough_time;    /* a thread has run a long way with no timestamp */
    bool counts_stops;      /* stop counts are spelled, and have been seen to rise */
    VECTOR(struct go_thread *) threads;

    VECTOR(struct past_gap) gaps;
    struct list goroutines, unseen;
    struct map by_id;
    /* By entry: how many have been created there and not started, and how many started since none
     * was waiting. */
    struct map unstarted, started;
    struct map living; /* by entry: how many have started there and not exited */
    uint64_t last_id;
    VECTOR(uint32_t) nameless; /* tracks that lacked an id when they were made */
    uint64_t links, guessed_links;

    uint64_t steps; /* counts stops and wakes, to say which came first */
    uint64_t ring_read_credit, steps_at_ring_read; /* belong to ring_moves.c */
    struct list groups;                            /* that have members; the last used first */
    struct map group_of_stack;
    uint32_t past_stacks[PAST_STACKS];  /* of groups that have emptied */
    struct list tokens, unbound_tokens; /* oldest first */
    struct list global_queue, loose;    /* the second for tokens whose queue is unknown */
    struct map early_wakes;             /* by id, for goroutines not yet met */

    VECTOR(struct go_thread *) proc_owners;
    VECTOR(uint32_t) idle_procs;
    uint32_t runtime_track;
    uint64_t runtime_time; /* of the last event on that track */
    struct open_range cycle, pause;
};

struct group_list {
    struct group **items;
    size_t count, capacity;
};

struct scheduler {
    struct ledger *ledger;
    struct threads *threads;
    VECTOR(struct go_process *) processes;
    struct map process_of_pid;
    VECTOR(struct goroutine *) by_track;
    VECTOR(uint8_t) roles; /* by function; plus one */
    struct map callers;    /* belongs to callers.c */
    struct map reasons, started_functions, start_names;
    VECTOR(uint64_t) evidence, scratch;
    VECTOR(uint32_t) evidence_functions;
    struct group_list fits, line;
};

static inline enum role scheduler_role(struct scheduler *scheduler, uint32_t function)
{
    vector_cover(&scheduler->roles, function);
    uint8_t *role = &scheduler->roles.items[function];
    if (!*role)
        *role =
            1 + anchors_role_of(functions_get(scheduler->ledger->timeline->functions, function));
    return *role - 1;
}

/* The role of the inlined copy that the event begins or ends, as `edge` says. */
static inline enum role role_of_copy(const struct flow_event *event, unsigned edge)
{
    return event->kind <= FLOW_BRANCH && event->detail & edge ? event->detail ^ edge : ROLE_NONE;
}

/* The role of the watched function that the event enters, inlined or not. */
static inline enum role scheduler_role_entered(struct scheduler *scheduler,
                                               const struct flow_event *event)
{
    enum role called = event->flags & FLOW_PINNED && event->flags & FLOW_TO_ENTRY
                           ? scheduler_role(scheduler, event->to_function)
                           : ROLE_NONE;
    return role_is_watched(called) ? called : role_of_copy(event, TAG_ENTERS_COPY);
}

static inline bool scheduler_is_runtime(const struct scheduler *scheduler, uint32_t function)
{
    return text_starts_with(functions_get(scheduler->ledger->timeline->functions, function)->name,
                            "runtime.");
}

/* NULL once it has exited. */
static inline struct goroutine *scheduler_goroutine(const struct scheduler *scheduler,
                                                    uint32_t track)
{
    return track < scheduler->by_track.count ? scheduler->by_track.items[track] : NULL;
}

static inline struct track *scheduler_track(const struct scheduler *scheduler, uint32_t track)
{
    return &scheduler->ledger->timeline->tracks.items[track];
}

static inline enum site site_passed(const struct flow_event *event)
{
    return event->kind <= FLOW_BRANCH && event->detail < TAG_ENTERS_COPY ? event->detail
                                                                         : SITE_NONE;
}

static inline struct lookahead go_thread_look_ahead(const struct go_thread *thread)
{
    return threads_look_ahead(thread->process->scheduler->threads, thread->flow);
}

/* Whether some of its switches spell ids and some do not. */
static inline bool process_is_partly_marked(const struct go_process *process)
{
    return process->is_marked && process->has_unmarked_code;
}

/* The goroutine whose stack the thread is on, or NULL. */
static inline struct goroutine *go_thread_actor(const struct go_thread *thread)
{
    return thread->flow->stack == &thread->flow->own ? NULL : thread->goroutine;
}

#endif
