/* Reads a Go execution trace, formats 1.22 to 1.26, a generation at a time. */
#ifndef DECODE_GOTRACE_READER_H
#define DECODE_GOTRACE_READER_H

#include "decode/gotrace/generation.h"
#include "decode/recording.h"

struct gotrace_reader;

/* Whether `bytes` start as a Go trace of any version does. */
bool gotrace_has_magic(struct cursor bytes);
/* Says that the file `name` is none. Returns false. */
bool gotrace_refuse_foreign(const char *name, struct error *error);

/* Gives the recording its wall clock, if the trace has one. */
void gotrace_find_wall_clock(struct recording *recording);

/* `recording` must outlive the reader. */
struct gotrace_reader *gotrace_open(const struct recording *recording, struct error *error);

/* Gives events in an order that could have happened. Their times can step back, since generations
 * overlap. A switch of coroutines stands for the wake, and is followed by a block or an exit, and a
 * start. Returns false at the end, and after a failure, which gotrace_close reports. */
bool gotrace_next(struct gotrace_reader *reader, struct gotrace_event *event);

/* That of the last event. */
const struct gotrace_generation *gotrace_generation(const struct gotrace_reader *reader);
/* The N of format 1.N. */
unsigned gotrace_version(const struct gotrace_reader *reader);

/* Frees the reader. A cut or damage after a whole generation or more is only a warning. */
bool gotrace_close(struct gotrace_reader *reader, struct warnings *warnings, struct error *error);

#endif
