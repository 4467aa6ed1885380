/* Finds the instructions of the runtime that marking changes, and confirms from the code around
 * them that the stubs will read what they mean to. */
#ifndef IMAGE_MARK_SITES_H
#define IMAGE_MARK_SITES_H

#include "image/mark/machine.h"

struct site {
    struct step step; /* a branch to retarget, or else an instruction to displace */
    enum marking_event event;
};

static inline bool site_needs_detour(const struct site *site)
{
    return site->step.kind != STEP_CALL && site->step.kind != STEP_JUMP;
}

struct sites {
    VECTOR(struct site) list;
    struct g_fields fields;
    struct stub_plan plans[MARKING_EVENTS];
    const struct label_layout *labels; /* NULL if none are to be spelled */
};

/* `image` must hold Go code. The caller frees `sites->list`, after a failure too. */
bool sites_find(struct sites *sites, const struct image *image, const struct mark_machine *machine,
                struct error *error);

#endif
