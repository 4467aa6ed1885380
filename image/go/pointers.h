/* Pointers in an image's data. In a position-independent file, some linkers leave them zero and
 * give their values only in relocations. */
#ifndef IMAGE_GO_POINTERS_H
#define IMAGE_GO_POINTERS_H

#include "image/image.h"

struct pointers {
    const struct image *image;
    struct cursor relocations; /* Elf64_Rela entries */
    uint32_t relative_type;
};

struct pointers pointers_of(const struct image *image);

/* Reads `count` words as they are when the image is loaded at its link address. It takes one pass
 * over the relocations, so read a whole structure at once. */
bool pointers_read(const struct pointers *pointers, uint64_t address, uint64_t *words,
                   size_t count);

/* Finds the address of a word that holds `first` and is followed by one that holds `second`. */
bool pointers_find_pair(const struct pointers *pointers, uint64_t first, uint64_t second,
                        uint64_t *address);

#endif
