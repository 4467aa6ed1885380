/* The words for the segments of a critical path. */
#ifndef EXPORT_PATH_PATH_NAMES_H
#define EXPORT_PATH_PATH_NAMES_H

#include "base/buffer.h"
#include "query/path/critical_path.h"

/* As JSON spells it. */
const char *path_state_name(enum path_state state);
/* "syscall: fdatasync in wal.(*WAL).sync". Segments with the same text are at the same place. */
void path_append_place(struct buffer *out, const struct critical_path *path,
                       const struct path_segment *segment);

#endif
