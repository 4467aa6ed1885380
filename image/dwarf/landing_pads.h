/* Where an exception lands when it passes each call of an image: a catch, or a cleanup. */
#ifndef IMAGE_DWARF_LANDING_PADS_H
#define IMAGE_DWARF_LANDING_PADS_H

#include "image/image.h"

/* Reads the image's exception tables, as far as they are sound. Never NULL. */
struct landing_pads *landing_pads_read(const struct image *image);
void landing_pads_free(struct landing_pads *pads);

bool landing_pads_has(const struct landing_pads *pads, uint64_t pad);
/* Whether an exception that passes the instruction at `address` lands at `pad`. */
bool landing_pads_covers(const struct landing_pads *pads, uint64_t pad, uint64_t address);

#endif
