/* A scratch file that is opened by the first write, and remembers its first failure. Zeroed memory
 * is ready. */
#ifndef RECONSTRUCT_STORE_SPILL_FILE_H
#define RECONSTRUCT_STORE_SPILL_FILE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct spill_file {
    int descriptor;
    bool is_open, failed;
    struct error failure;
};

void spill_file_write(struct spill_file *file, const void *bytes, size_t size, uint64_t offset);
void spill_file_read(struct spill_file *file, void *bytes, size_t size, uint64_t offset);
/* Reports whether every write and read has succeeded. */
bool spill_file_check(const struct spill_file *file, struct error *error);
void spill_file_close(struct spill_file *file);

#endif
