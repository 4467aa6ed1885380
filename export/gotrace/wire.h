/* Encodes a Go 1.22 trace: batches of events, and each generation's strings and stacks. */
#ifndef EXPORT_GOTRACE_WIRE_H
#define EXPORT_GOTRACE_WIRE_H

#include "export/gotrace/rules.h"
#include "export/stream.h"
#include "image/source.h"

/* A thread's events. Start with only `thread` set; it must live as long as the wire. */
struct go_batch {
    uint64_t thread;
    uint64_t time; /* of its last event */
    uint64_t base_time;
    struct buffer bytes;
    bool is_listed;
};

struct go_wire *go_wire_new(struct stream *stream);

/* These give ids that hold in every generation. */
uint64_t go_wire_string(struct go_wire *wire, const char *text);
uint64_t go_wire_stack(struct go_wire *wire, const struct source_frame *frames, size_t count);

/* Writes an event, no earlier than the batch's last. Events must come in causal order. */
void go_wire_event(struct go_wire *wire, struct go_batch *batch, uint64_t time,
                   const struct go_record *record);

/* From 1. */
uint64_t go_wire_generation(const struct go_wire *wire);
/* In the current generation. */
uint64_t go_wire_event_count(const struct go_wire *wire);
void go_wire_next_generation(struct go_wire *wire);

/* Ends the trace and frees the wire. It fails if an event broke one of the reader's rules. */
bool go_wire_close(struct go_wire *wire, struct error *error);

#endif
