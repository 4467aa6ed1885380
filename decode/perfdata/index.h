/* Reads the records of a perf.data once, into the index that decoding needs. */
#ifndef DECODE_PERFDATA_INDEX_H
#define DECODE_PERFDATA_INDEX_H

#include "decode/recording.h"
#include "image/search/code_files.h"

/* `recording` needs its name, `perfdata` and an empty `processes`, which is left unsealed. The
 * files that it maps are added to `code`. */
bool perfdata_index(struct recording *recording, struct code_files *code,
                    const struct input_options *options, struct warnings *warnings,
                    struct error *error);

#endif
