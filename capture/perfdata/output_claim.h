/* Keeps two recorders from writing under one name. Each would move the file that it finds to
 * NAME.old, and the second would so destroy the recording that the first had kept. */
#ifndef CAPTURE_PERFDATA_OUTPUT_CLAIM_H
#define CAPTURE_PERFDATA_OUTPUT_CLAIM_H

#include "base/error.h"

/* Fails if another recorder has claimed `path`, which need not exist. The claim lasts as long as
 * `*descriptor` or a copy of it is open. It is -1 for a folder that cannot be read. */
bool output_claim(const char *path, int *descriptor, struct error *error);

#endif
