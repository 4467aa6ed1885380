/* The packets of the ITM and the DWT, as in appendix D4 of the Armv7-M manual. */
#ifndef DECODE_CORESIGHT_ITM_PACKET_H
#define DECODE_CORESIGHT_ITM_PACKET_H

#include "base/cursor.h"

enum itm_packet_kind {
    ITM_PACKET_SYNC,
    ITM_PACKET_OVERFLOW,
    ITM_PACKET_TIMESTAMP, /* `value` is the time since the last one */
    ITM_PACKET_GLOBAL_TIMESTAMP,
    ITM_PACKET_PAGE, /* `value` is the group of 32 ports that software packets belong to */
    ITM_PACKET_EXTENSION,
    ITM_PACKET_SOFTWARE, /* `source` is the port */
    ITM_PACKET_COUNTER,
    ITM_PACKET_EXCEPTION,
    ITM_PACKET_PC, /* of one byte, if the core slept */
    /* In these four, `source` is the comparator. */
    ITM_PACKET_DATA_PC,
    ITM_PACKET_DATA_ADDRESS,
    ITM_PACKET_DATA_READ,
    ITM_PACKET_DATA_WRITE,
    ITM_PACKET_BAD,
    ITM_PACKET_CUT, /* the bytes end in it */
};

struct itm_packet {
    enum itm_packet_kind kind;
    uint8_t source, size;
    uint32_t value;
};

/* Steps over one packet; over one byte, if it is bad. `bytes` must not be empty. */
struct itm_packet itm_packet_read(struct cursor *bytes);
/* The next synchronisation packet, or NULL. */
const uint8_t *itm_packet_find_sync(struct cursor bytes);
const char *itm_packet_name(enum itm_packet_kind kind);

/* How much `bytes` look like ITM: above 0 for real trace, even with some damage. */
int64_t itm_packet_score(struct cursor bytes);

#endif
