/* What an image holds besides functions: constants, variables, and what goes into flash. */
#ifndef IMAGE_CONTENTS_H
#define IMAGE_CONTENTS_H

#include "base/vector.h"
#include "image/image.h"

/* The bytes from `address` on that the program cannot change. Empty if there are none. */
struct cursor image_constants_at(const struct image *image, uint64_t address);

struct variable {
    uint64_t address, size;
};

/* Looks for a symbol that is not a function. */
bool image_find_variable(const struct image *image, const char *name, struct variable *variable);

/* The end of all that it stores or reserves in the 16 MiB from `address`. */
uint64_t image_end_of_region(const struct image *image, uint64_t address);

struct stored_code {
    uint64_t address; /* where it is stored, from which start-up code may copy it elsewhere */
    struct cursor bytes;
};

struct stored_code_list {
    VECTOR(struct stored_code) pieces;
};

/* The caller frees the list. */
struct stored_code_list image_stored_code(const struct image *image);

#endif
