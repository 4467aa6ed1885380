/* Logs each sample with its stack and its weight. A query draws them as frames (query/samples.h).
 */
#ifndef RECONSTRUCT_SAMPLES_SAMPLES_H
#define RECONSTRUCT_SAMPLES_SAMPLES_H

#include "reconstruct/store/store.h"

bool samples_log(struct store *store, struct error *error);

#endif
