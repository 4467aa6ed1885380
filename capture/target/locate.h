/* Finds a function by name in a running process. */
#ifndef CAPTURE_TARGET_LOCATE_H
#define CAPTURE_TARGET_LOCATE_H

#include "capture/target/mapped_elf.h"
#include "image/symbols.h"

struct located_function {
    struct mapped_elf file;
    char *path; /* as the process knows it */
    const struct symbol *symbol;
    uint64_t bias;   /* an address in the process, less its link address */
    uint64_t offset; /* of the function in the file */
};

/* The program comes before its libraries. `purpose` is the option that asks, for the message. */
bool locate_function(struct located_function *function, int32_t pid, const char *name,
                     const char *purpose, struct error *error);
/* Takes zeroed memory. */
void located_function_free(struct located_function *function);

#endif
