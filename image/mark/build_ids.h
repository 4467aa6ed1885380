/* Gives a changed file build IDs of its own, so that no cache takes it for the original. */
#ifndef IMAGE_MARK_BUILD_IDS_H
#define IMAGE_MARK_BUILD_IDS_H

#include "image/mark/elf_copy.h"

/* Replaces the GNU and Go build IDs with ones that follow from the copy's contents. Adds a GNU one
 * if there is none. */
void build_ids_renew(struct elf_copy *copy);

#endif
