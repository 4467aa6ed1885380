/* The packets of GDB's remote protocol, for both of its ends. "Remote Protocol" in GDB's manual
 * describes them. */
#ifndef BASE_FORMATS_GDB_LINK_H
#define BASE_FORMATS_GDB_LINK_H

#include "base/buffer.h"

enum {
    GDB_MAX_PACKET = 1 << 20
};

/* Start with the descriptors set. */
struct gdb_link {
    int in, out;
    bool is_silent; /* packets are no longer acknowledged */
    struct buffer received;
};

enum gdb_arrival {
    GDB_PACKET,
    GDB_INTERRUPT, /* Ctrl-C */
    GDB_TIMEOUT,
    GDB_CLOSED,
    GDB_GARBLED, /* a wrong checksum, or a packet with no end */
};

/* Returns false if the other end has gone. */
bool gdb_link_send(struct gdb_link *link, const void *bytes, size_t size);
/* Waits for at most `milliseconds`, or with -1 for ever. It expands repeats, but leaves escapes. */
enum gdb_arrival gdb_link_receive(struct gdb_link *link, struct buffer *packet, int milliseconds);
/* Whether Ctrl-C has come, or the other end has gone. It does not wait. */
bool gdb_link_is_interrupted(struct gdb_link *link);

void gdb_append_hex(struct buffer *out, const void *bytes, size_t size);
/* Appends the bytes that `text` spells, up to its first character that is no hex digit. */
void gdb_read_hex(struct buffer *out, const char *text);
/* Appends bytes with the escapes that binary data needs. */
void gdb_append_binary(struct buffer *out, const void *bytes, size_t size);

#endif
