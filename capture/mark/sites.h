/* Finds the branches of the runtime that marking retargets, and confirms from the code around
 * them that the stubs will read what they mean to. */
#ifndef CAPTURE_MARK_SITES_H
#define CAPTURE_MARK_SITES_H

#include "capture/mark/machine.h"

struct site {
    uint64_t address;
    enum marking_event event;
};

struct sites {
    VECTOR(struct site) list;
    struct g_fields fields;
    struct stub_plan plans[MARKING_EVENTS];
};

/* `image` must hold Go code. The caller frees `sites->list`, after a failure too. */
bool sites_find(struct sites *sites, const struct image *image, const struct mark_machine *machine,
                struct error *error);

#endif
