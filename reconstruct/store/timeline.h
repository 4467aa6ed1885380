/* What a person sees: tracks, the names and stacks that their events refer to, and the logs that
 * hold those events. */
#ifndef RECONSTRUCT_STORE_TIMELINE_H
#define RECONSTRUCT_STORE_TIMELINE_H

#include "base/string_table.h"
#include "base/workers.h"
#include "decode/flow.h"
#include "decode/recording.h"
#include "reconstruct/store/stack_table.h"
#include "reconstruct/store/timeline_event.h"

enum track_kind {
    TRACK_THREAD,
    TRACK_GOROUTINE,
    TRACK_CORE,    /* a bare-metal core, which stands where a thread would */
    TRACK_TASK,    /* of an RTOS; it takes the events of a goroutine */
    TRACK_RUNTIME, /* what a whole process does: GC cycles, pauses, tasks, counters */
};

struct track {
    enum track_kind kind;
    int32_t pid;
    uint64_t id;              /* a tid, a core, or a goroutine's id within its process */
    uint32_t name;            /* string: a thread's name, or a goroutine's start function */
    uint32_t work;            /* string: what that function was given to run, if it only launches */
    uint32_t process_name;    /* string */
    enum certainty identity;  /* of a goroutine: that of its weakest link */
    bool preexisting;         /* a goroutine with no GO_CREATE */
    uint64_t created, exited; /* the times of its GO_CREATE and GO_EXIT, plus 1; 0 if it has none */
};

/* A goroutine or an RTOS task, which runs on a thread or a core. */
static inline bool track_is_scheduled(const struct track *track)
{
    return track->kind == TRACK_GOROUTINE || track->kind == TRACK_TASK;
}

/* The name that people know it by. */
static inline uint32_t track_title(const struct track *track)
{
    return track->work ? track->work : track->name;
}

/* Whether a goroutine began before `time`, and had not exited before it. */
static inline bool track_was_there_at(const struct track *track, uint64_t time)
{
    return (track->preexisting || track->created - 1 < time) && track->exited - 1 >= time;
}

/* Orders tracks by process, kind and id. */
int track_compare(const struct track *a, const struct track *b);

struct timeline {
    const struct recording *recording; /* its source, its clock, whether it is emulated */
    struct workers *workers;
    struct functions *functions;
    struct string_table strings;
    struct stack_table stacks;
    VECTOR(struct track) tracks; /* track 0 is not used */
    uint64_t start, end;
    VECTOR(uint32_t) caveats; /* strings that every output repeats, such as "emulated" */
    uint32_t counted_event;   /* a string, if samples weigh in counts of it, and not in time */
    bool has_labels;          /* some goroutine had pprof labels */
    VECTOR(struct timeline_log *) logs; /* the first has the calls or the samples */
    struct map thread_tracks;
};

/* `workers` may be NULL. */
struct timeline *timeline_new(const struct recording *recording, struct workers *workers);
/* Takes NULL. */
void timeline_free(struct timeline *timeline);
uint32_t timeline_add_track(struct timeline *timeline, struct track track);
/* The track of a thread, added on first use. */
uint32_t timeline_thread_track(struct timeline *timeline, int32_t pid, int32_t tid);
void timeline_add_caveat(struct timeline *timeline, const char *text);
/* Whether it is one of the goroutines that Go's runtime starts for its own work. */
bool track_belongs_to_runtime(const struct timeline *timeline, const struct track *track);
/* The link address in `function` of an address that a track's process used at `time`; 0 if it is
 * not in that function's image. */
uint64_t timeline_link_address(const struct timeline *timeline, uint32_t track, uint64_t time,
                               uint32_t function, uint64_t address);
/* The same for a process, at a time from recording_code_time. */
uint64_t timeline_link_address_in(const struct timeline *timeline, int32_t pid, uint64_t time,
                                  uint32_t function, uint64_t address);
/* Whether a frame of this function says how a program waits or calls the kernel, and not what for.
 */
bool function_is_mechanism(const char *name);
/* stack_table_frames, less the frames that the runtime puts under every goroutine. */
size_t stack_frames(const struct timeline *timeline, uint32_t stack, struct source_frame *frames,
                    size_t capacity);

#endif
