/* One OpenCSD decoder, for the bytes of one trace unit. Its packets come in one form for all
 * protocols. */
#ifndef DECODE_CORESIGHT_OPENCSD_H
#define DECODE_CORESIGHT_OPENCSD_H

#include "decode/coresight/trace.h"

#include <opencsd/c_api/opencsd_c_api.h>

enum etm_packet_kind {
    PACKET_OTHER,
    PACKET_SYNC,
    PACKET_TRACE_INFO,
    PACKET_TIMESTAMP,
    PACKET_EXCEPTION_RETURN, /* of ETMv4 */
    PACKET_POSITION,         /* where flow is, or its context, or both */
    PACKET_TRACE_ON,         /* for ETMv3 and PTM, with a position */
    PACKET_ATOMS,
    PACKET_BRANCH,    /* of ETMv3 or PTM, with its target */
    PACKET_EXCEPTION, /* for ETMv3 and PTM, with its handler; otherwise its return address follows
                       */
    PACKET_CANCEL,    /* or a mispredict, of ETMv4 */
    PACKET_DISCARD,   /* or an overflow */
    PACKET_BAD,
};

struct etm_packet {
    enum etm_packet_kind kind;
    uint64_t offset; /* from the first byte fed */
    bool has_address, has_context;
    bool counts_cycles; /* TRACE_INFO */
    uint64_t address;
    uint64_t value; /* a timestamp, or an exception's number */
    const void *raw;
};

struct opencsd_client {
    void *context;
    /* Sees each packet just before its elements; with `element` set, only once it is no longer
     * speculative. Returns false to stop decoding. */
    bool (*packet)(void *context, const struct etm_packet *packet);
    /* Both NULL to read packets only. */
    FnTraceElemIn element;
    Fn_MemAcc_CB read_code;
    /* The library gave up on a packet; it starts again at the next sync. May be NULL. */
    void (*failed)(void *context);
};

/* Reads the packets of `bytes`, or decodes all that `reader` has. Safe from several threads. */
void opencsd_decode_bytes(const struct trace_unit *unit, const struct opencsd_client *client,
                          struct cursor bytes);
void opencsd_decode(const struct trace_unit *unit, const struct opencsd_client *client,
                    struct piece_reader *reader);

/* The library counts bytes in 32 bits. Gives the full offset that is nearest to `near`. */
static inline uint64_t opencsd_widen(ocsd_trc_index_t index, uint64_t near)
{
    return near + (uint64_t)(int64_t)(int32_t)((uint32_t)index - (uint32_t)near);
}

/* Whether an ETMv4 packet is not complete without the address packet that follows it. */
static inline bool opencsd_wants_address(const ocsd_etmv4_i_pkt *raw)
{
    return raw->type == ETM4_PKT_I_EXCEPT ||
           (raw->type == ETM4_PKT_I_Q && !raw->Q_pkt.addr_present);
}

/* The library's own description of a packet. */
void opencsd_packet_text(const struct trace_unit *unit, const struct etm_packet *packet, char *text,
                         size_t capacity);

#endif
