/* Intel PT reports its overflows only inside the trace, so the recorder cannot count them. */
#ifndef CLI_OVERFLOWS_H
#define CLI_OVERFLOWS_H

#include "base/warnings.h"

/* Warns, with advice, if the PT recording at `path` has any. */
void overflows_warn(const char *path, struct warnings *warnings);

#endif
