/* The CoreSight parts of a chip: finding them, starting them, and reading their trace. Registers
 * are as in Arm's manuals of the ETMs (IHI 0014, IHI 0064), the ETB (DDI 0242), the TMC (DDI 0461)
 * and the MTB (DDI 0486). */
#ifndef CAPTURE_BOARD_PARTS_H
#define CAPTURE_BOARD_PARTS_H

#include "capture/board/board.h"
#include "capture/board/chip.h"
#include "capture/board/remote.h"

enum sink_kind {
    SINK_NONE,
    SINK_MTB,
    SINK_ETR, /* into the system's RAM */
    SINK_ETB,
    SINK_TMC, /* an ETF, or a TMC that is built as an ETB */
};

/* Addresses are 0 for what is absent. */
struct trace_parts {
    uint32_t etm, sink;
    enum sink_kind sink_kind;
    VECTOR(uint32_t) funnels;
    uint32_t buffer, buffer_size; /* the RAM of an MTB or an ETR */
};

/* Walks the core's ROM tables, and the chip's own parts. It prefers an ETM to an MTB, and a sink
 * with its own RAM. The caller frees `funnels`. */
void parts_find(struct trace_parts *parts, struct remote *remote, const struct chip *chip);
/* Takes the buffer of an MTB that the firmware has started, if it has. */
void parts_adopt_buffer(struct trace_parts *parts, struct remote *remote);

/* A part that does not respond is a failure of `remote`. */
void parts_start(const struct trace_parts *parts, struct remote *remote);
/* The core must be halted. Appends the trace to `out`, the oldest byte first. */
void parts_save(const struct trace_parts *parts, struct remote *remote,
                struct board_capture *capture, struct buffer *out);

#endif
