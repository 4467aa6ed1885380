/* Opens the DWARF of an image with libdw. No handle is safe from several threads. */
#ifndef IMAGE_DWARF_DWARF_FILE_H
#define IMAGE_DWARF_DWARF_FILE_H

#include "image/image.h"

#include <elfutils/libdw.h>

struct dwarf_file {
    Dwarf *dwarf; /* NULL if it is absent or damaged */
    Elf *elf;
    void *copy;
    char *path; /* set if libdw knows it, and so looks for other files beside it */
};

/* Whether the image has the section .debug_`kind`, compressed or not. */
bool dwarf_file_has(const struct image *image, const char *kind);
/* The image must outlive the result. */
struct dwarf_file dwarf_file_open(const struct image *image);
/* The same for .debug_frame alone, which spares decompressing the rest. */
struct dwarf_file dwarf_file_open_frames(const struct image *image);
/* The entry that holds a unit's functions. With split DWARF that is in a .dwo or .dwp file;
 * otherwise, or if that is not found, it is `unit`. */
Dwarf_Die dwarf_file_full_unit(const struct dwarf_file *file, Dwarf_Die *unit);
void dwarf_file_close(struct dwarf_file *file);

#endif
