/* An ELF file that a process has mapped. */
#ifndef CAPTURE_TARGET_MAPPED_ELF_H
#define CAPTURE_TARGET_MAPPED_ELF_H

#include "capture/perfdata/writer.h"
#include "capture/system/host.h"

struct mapped_elf {
    struct image *image;
    int descriptor;
};

/* Opens the very file that was mapped, though it be deleted or in a container. `roots` holds
 * descriptors of root folders to look under, for a process that has ended; it may be NULL. */
bool mapped_elf_open(struct mapped_elf *elf, int32_t pid, const struct perf_mapping *mapping,
                     const struct int_list *roots);
/* Takes over `descriptor`, even on failure. */
bool mapped_elf_adopt(struct mapped_elf *elf, int descriptor);
void mapped_elf_close(struct mapped_elf *elf);

#endif
