/* Where the plugin must watch a Go program's scheduler, to log the truth. */
#ifndef CAPTURE_EMULATE_GO_PROBES_H
#define CAPTURE_EMULATE_GO_PROBES_H

#include "capture/emulate/journal_format.h"
#include "image/image.h"

/* `image` may be NULL. */
struct go_probes go_probes_find(const struct image *image);
/* The lowest executable address, from which the probes count. */
uint64_t go_probes_base(const struct image *image);

#endif
