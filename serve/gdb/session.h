/* One connection from GDB. */
#ifndef SERVE_GDB_SESSION_H
#define SERVE_GDB_SESSION_H

#include "base/formats/gdb_link.h"
#include "base/text.h"
#include "serve/gdb/machine_state.h"
#include "serve/gdb/server.h"

struct loaded_file {
    const struct image *image;
    const char *name;
    uint64_t bias;
};

struct gdb_session {
    const struct gdb_server *server;
    const struct timeline *timeline;
    struct gdb_link link;
    struct buffer reply;
    struct buffer object; /* that GDB is reading in parts */
    struct replay replay;
    struct machine_state state;
    bool is_state_fresh;              /* it is of its thread, now */
    VECTOR(struct loaded_file) files; /* the program first */

    /* A thread's id is its track. */
    struct replay_point now;
    uint32_t shown;               /* whose registers GDB reads */
    uint32_t chosen;              /* that a step is for, where GDB does not say */
    uint32_t resumed;             /* that alone is to run; or 0 */
    VECTOR(uint64_t) breakpoints; /* sorted */
    bool is_midway;               /* GDB has not shown the last stop to its user */
    bool has_jumped;              /* and GDB has not noticed */
    struct map lasting; /* the breakpoints of the last command, but for that of a finish */
    uint64_t finish;    /* the return address that this command may be waiting for; or 0 */
    size_t finish_depth;
    uint32_t finish_track;
    int gap_told; /* the direction in which it said that a gap comes next, or 0 */
};

/* Prints on GDB's console. It only listens while the target runs, or a monitor command does. */
void session_say(struct gdb_session *session, const char *format, ...) PRINTF_LIKE(2);
/* Where a thread is now. */
struct replay_point session_point_of(struct gdb_session *session, uint32_t track);
/* Makes the point "now", and its thread the one that GDB works on. */
void session_move(struct gdb_session *session, const struct replay_point *point);

/* These append to the reply. */

/* Runs or steps, and says why it stopped (run.c). */
void session_resume(struct gdb_session *session, uint32_t track, int direction, bool is_step);
void session_append_stop(struct gdb_session *session, unsigned signal, const char *reason);
/* monitor.c */
void session_monitor(struct gdb_session *session, const char *line);

/* files.c */
void session_find_files(struct gdb_session *session);
void session_append_libraries(const struct gdb_session *session, struct buffer *out);
/* What follows "vFile:". */
void session_serve_file(struct gdb_session *session, const char *request);

/* Text for an XML attribute. */
void xml_append(struct buffer *out, const char *text);

#endif
