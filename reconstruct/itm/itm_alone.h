/* The store of a capture that has only an ITM's and a DWT's events. */
#ifndef RECONSTRUCT_ITM_ITM_ALONE_H
#define RECONSTRUCT_ITM_ITM_ALONE_H

#include "reconstruct/store/store.h"

bool itm_alone_log(struct store *store, struct error *error);

#endif
