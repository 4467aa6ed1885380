/* The packets of a recording's branch trace, for people to read or count. */
#ifndef DECODE_PACKETS_H
#define DECODE_PACKETS_H

#include "decode/recording.h"

struct listed_packet {
    uint32_t source;  /* the index of a PT stream, or a CoreSight trace ID */
    uint64_t offset;  /* in that source's bytes */
    const char *kind; /* "TNT"; or "HOLE" where trace is missing, "BAD" for what is no packet */
    const char *text; /* the whole packet on one line; NULL unless it was asked for */
};

/* Visits the packets of each source in turn, until `visit` returns false. PT starts at each
 * stream's first PSB. The strings last for the visit. */
bool packets_each(const struct recording *recording, bool want_text,
                  bool (*visit)(void *context, const struct listed_packet *packet), void *context,
                  struct error *error);

#endif
