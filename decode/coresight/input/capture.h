/* Turns what a debugger or a probe saved into plain frames. Each function replaces `bytes`, with
 * bytes that last as long as `trace`, or leaves them if there is nothing to do. */
#ifndef DECODE_CORESIGHT_INPUT_CAPTURE_H
#define DECODE_CORESIGHT_INPUT_CAPTURE_H

#include "decode/coresight/trace.h"

/* Reads a hex dump, Intel HEX or S-records. `name` is for messages. */
bool capture_read_text(struct coresight *trace, struct cursor *bytes, const char *name,
                       struct warnings *warnings, struct error *error);

/* Puts a ring's oldest byte, the one at `offset`, first. */
bool capture_unwrap(struct coresight *trace, struct cursor *bytes, size_t offset,
                    struct error *error);
/* The same at what --write-pointer gave, which may be NULL. */
bool capture_unwrap_at(struct recording *recording, struct cursor *bytes, const char *write_pointer,
                       struct error *error);
/* Drops the 8 bytes that a DSTREAM probe adds to every 504. */
bool capture_strip_probe(struct coresight *trace, struct cursor *bytes, struct error *error);
/* Whether it holds the syncs that a trace port puts between frames. */
bool capture_has_port_syncs(struct cursor bytes);
/* Aligns the frames by those syncs, and drops them. */
bool capture_strip_port_syncs(struct coresight *trace, struct cursor *bytes, struct error *error);

#endif
