/* Serves a branch trace to GDB, as a target that can run backward. */
#ifndef SERVE_GDB_SERVER_H
#define SERVE_GDB_SERVER_H

#include "query/view.h"
#include "reconstruct/store/store.h"

struct gdb_server {
    const struct store *store;
    const struct view *view; /* it starts at the last fault in this, or else at its end */
    /* Reads a time as the command line does. */
    bool (*read_time)(const struct timeline *timeline, const char *text, uint64_t *time);
};

/* Finds where to start. Returns NULL if no instruction ran. */
struct gdb_session *gdb_session_new(const struct gdb_server *server, struct error *error);
/* Answers until GDB leaves. */
void gdb_session_serve(struct gdb_session *session, int in, int out);
void gdb_session_free(struct gdb_session *session);

#endif
