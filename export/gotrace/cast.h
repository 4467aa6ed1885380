/* Who plays whom in a Go trace: the goroutine and the thread that stand for each track, and the
 * trace's ids for the timeline's strings and stacks. */
#ifndef EXPORT_GOTRACE_CAST_H
#define EXPORT_GOTRACE_CAST_H

#include "export/exporter.h"
#include "export/gotrace/scheduler.h"

struct go_region {
    uint64_t task, name;
    uint64_t depth; /* of the frame that it stands for; 0 for a program's own region */
};

struct go_actor {
    struct go_goroutine goroutine;
    uint32_t track;
    bool has_run, assists, stops_world;
    uint64_t pause_kind;
    enum certainty link; /* as last logged */
    uint64_t depth;
    VECTOR(struct go_region) regions;
    VECTOR(struct go_record) pending; /* annotations that wait until it runs */
};

/* Track 0 has the spare thread and the narrator, which do what the format needs someone to do. */
struct go_cast {
    const struct export_settings *settings;
    struct go_scheduler scheduler;
    struct go_actor *actors;   /* by track; a track that is no goroutine here has id 0 */
    struct go_thread *threads; /* by track */
    bool shows_threads, has_renumbered, has_logged_caveats;
    uint64_t goroutine_count, next_id;
    VECTOR(uint64_t) strings, stacks;
    uint64_t link_key, identity_key, certainties[3];
};

void go_cast_init(struct go_cast *cast, const struct export_settings *settings,
                  struct stream *stream);
/* Ends the trace, as go_wire_close does. */
bool go_cast_close(struct go_cast *cast, struct error *error);

uint64_t go_cast_string(struct go_cast *cast, uint32_t string);
uint64_t go_cast_stack(struct go_cast *cast, uint32_t stack);
/* One frame: the actor's start function, or its thread's name. Go's tools name it by this. */
uint64_t go_cast_own_stack(struct go_cast *cast, const struct go_actor *actor);

/* The actor of a track, or NULL if the trace leaves it out. */
static inline struct go_actor *go_cast_actor(const struct go_cast *cast, uint32_t track)
{
    return track && cast->actors[track].goroutine.id ? &cast->actors[track] : NULL;
}

/* The actor must not exist. One that has exited comes back under a new id. */
void go_cast_create(struct go_cast *cast, struct go_actor *actor, struct go_thread *thread,
                    uint64_t time, uint32_t stack);
/* Makes sure that the trace knows an actor whose creation was not seen. */
void go_cast_introduce(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                       enum go_status status);
/* Declares the goroutines that were there at the start, while that is still allowed. */
void go_cast_introduce_the_rest(struct go_cast *cast);
/* Runs an actor on `thread`, or else on its own or the spare one, and writes what was pending. */
void go_cast_run(struct go_cast *cast, struct go_actor *actor, uint32_t thread, uint64_t time);

/* Writes an annotation now, or when the actor next runs. */
void go_cast_annotate(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                      struct go_record record);
/* Writes one now, as `actor` if that is not NULL and can, or else as the narrator. Returns who. */
struct go_actor *go_cast_narrate(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                                 struct go_record record);
struct go_record go_cast_log(struct go_cast *cast, const char *key, const char *text);

#endif
