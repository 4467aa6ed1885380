/* The files of code that a recording names. */
#ifndef IMAGE_CODE_FILES_H
#define IMAGE_CODE_FILES_H

#include "image/image.h"

struct code_file;

struct found_code {
    const struct image *image; /* NULL if the file is missing, or is not the recorded one */
    const char *problem;       /* why */
    bool has_bias;             /* a kernel's image is placed by address, not by file offset */
    uint64_t bias;
};

/* The recorded path. */
const char *code_file_name(const struct code_file *file);
/* Searches on first use. Safe from several threads. */
const struct found_code *code_file_open(struct code_file *file);

#endif
