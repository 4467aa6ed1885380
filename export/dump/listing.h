/* The listings of `dump`: a line for each record, packet, branch or instruction. */
#ifndef EXPORT_DUMP_LISTING_H
#define EXPORT_DUMP_LISTING_H

#include "base/files/output.h"
#include "query/view.h"
#include "reconstruct/store/store.h"

enum listing_kind {
    LISTING_RECORDS,
    LISTING_PACKETS,
    LISTING_ITM,
    LISTING_BRANCHES,
    LISTING_INSTRUCTIONS,
    LISTING_ADDRESSES,
    LISTING_KINDS,
};

struct listing {
    enum listing_kind kind;
    const struct recording *recording;
    const struct view *view; /* its window, processes, threads and CPUs */
    struct output *output;   /* a listing stops early if it fails */
    bool is_json;            /* only for LISTING_ITM */

    /* For the listings of flow. */
    struct functions *functions;
    bool reference;
    struct workers *workers;
    const struct store *store; /* if the view has a window, which it places; or NULL */
};

bool listing_records(const struct listing *listing, struct error *error);
bool listing_packets(const struct listing *listing, struct error *error);
bool listing_itm(const struct listing *listing, struct error *error);
/* Adds the instructions and the gaps of the spans that it reads to `totals`. */
bool listing_flow(const struct listing *listing, struct totals *totals, struct warnings *warnings,
                  struct error *error);

#endif
