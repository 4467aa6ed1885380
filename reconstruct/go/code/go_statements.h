/* Which function a go statement starts, as far as its machine code tells. */
#ifndef RECONSTRUCT_GO_CODE_GO_STATEMENTS_H
#define RECONSTRUCT_GO_CODE_GO_STATEMENTS_H

#include "image/go/go_image.h"

/* For the statement whose call of newproc returns to `address`. NULL if the function is data. */
const struct go_function *go_statement_target(const struct image *image, uint64_t address);
/* The function that a wrapper calls; or the wrapper's own name, if it calls through a pointer. */
const char *go_statement_wrapped_name(const struct image *image,
                                      const struct go_function *function);

#endif
