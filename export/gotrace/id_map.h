/* The ids in a Go trace: of the goroutine and the thread that stand for each track, and of the
 * timeline's strings and stacks. */
#ifndef EXPORT_GOTRACE_ID_MAP_H
#define EXPORT_GOTRACE_ID_MAP_H

#include "export/exporter.h"
#include "export/gotrace/scheduler.h"

struct go_region {
    uint64_t task, name;
    uint64_t depth; /* of the frame that it stands for; 0 for a program's own region */
};

struct track_goroutine {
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
struct id_map {
    const struct export_settings *settings;
    struct go_scheduler scheduler;
    struct track_goroutine *goroutines; /* by track; a track that is no goroutine here has id 0 */
    struct go_thread *threads;          /* by track */
    bool shows_threads, has_renumbered, has_logged_caveats;
    uint64_t goroutine_count, next_id;
    VECTOR(uint64_t) strings, stacks;
    uint64_t link_key, identity_key, certainties[3];
};

void id_map_init(struct id_map *ids, const struct export_settings *settings, struct stream *stream);
/* Ends the trace, as go_wire_close does. */
bool id_map_close(struct id_map *ids, struct error *error);

uint64_t id_map_string(struct id_map *ids, uint32_t string);
uint64_t id_map_stack(struct id_map *ids, uint32_t stack);
/* One frame: the goroutine's start function, or its thread's name. Go's tools name it by this. */
uint64_t id_map_own_stack(struct id_map *ids, const struct track_goroutine *g);

/* The goroutine of a track, or NULL if the trace leaves it out. */
static inline struct track_goroutine *id_map_goroutine(const struct id_map *ids, uint32_t track)
{
    return track && ids->goroutines[track].goroutine.id ? &ids->goroutines[track] : NULL;
}

/* The goroutine must not exist. One that has exited comes back under a new id. */
void id_map_create(struct id_map *ids, struct track_goroutine *g, struct go_thread *thread,
                   uint64_t time, uint32_t stack);
/* Makes sure that the trace knows a goroutine whose creation was not seen. */
void id_map_introduce(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                      enum go_status status);
/* Declares the goroutines that were there at the start, while that is still allowed. */
void id_map_introduce_the_rest(struct id_map *ids);
/* Runs a goroutine on `thread`, or else on its own or the spare one, and writes what was pending.
 */
void id_map_run(struct id_map *ids, struct track_goroutine *g, uint32_t thread, uint64_t time);

/* Writes an annotation now, or when the goroutine next runs. */
void id_map_annotate(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                     struct go_record record);
/* Writes one now, as `g` if that is not NULL and can, or else as the narrator. Returns who. */
struct track_goroutine *id_map_narrate(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                                       struct go_record record);
struct go_record id_map_log(struct id_map *ids, const char *key, const char *text);

#endif
