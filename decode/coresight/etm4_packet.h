/* Reads the ETMv4 and ETE packets that the tuned loop knows: those of A64 with no speculation. */
#ifndef DECODE_CORESIGHT_ETM4_PACKET_H
#define DECODE_CORESIGHT_ETM4_PACKET_H

#include "base/cursor.h"
#include "decode/coresight/unit.h"

/* No packet that it reads is longer. */
#define ETM4_PACKET_LIMIT 32

enum etm4_kind {
    ETM4_UNKNOWN,
    ETM4_NOTHING,
    ETM4_EXCEPTION_RETURN,
    ETM4_SYNC,
    ETM4_TRACE_INFO,
    ETM4_OVERFLOW,
    ETM4_TRACE_ON,
    ETM4_TIMESTAMP,
    ETM4_MARKER,
    ETM4_CYCLES,
    ETM4_CONTEXT,
    ETM4_ADDRESS,
    ETM4_ADDRESS_AND_CONTEXT,
    ETM4_SOURCE_ADDRESS,
    ETM4_EXCEPTION,
};

/* Packets are compressed against earlier ones. Start zeroed, with `unit`. */
struct etm4_parser {
    const struct trace_unit *unit;
    uint64_t addresses[3]; /* the latest first */
    uint64_t timestamp;
    bool has_timestamp, has_context;
    uint32_t cycle_threshold;

    /* Of the last packet that had them. */
    uint32_t cycles;
    int64_t context_id, vmid; /* -1 if absent */
    unsigned exception;
    bool resumes_at_target; /* the exception's address is also the last branch's target */
};

/* The atoms of each header byte, the oldest lowest, below a closing 1; 0 for other packets. */
void etm4_list_atoms(uint32_t atoms[256]);

/* Reads a packet other than atoms. If `bytes` overruns, it was cut short. */
enum etm4_kind etm4_read_packet(struct etm4_parser *parser, struct cursor *bytes);

#endif
