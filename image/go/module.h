/* Finds the tables that Go's linker leaves for the runtime: the pclntab and moduledata. */
#ifndef IMAGE_GO_MODULE_H
#define IMAGE_GO_MODULE_H

#include "image/go/pointers.h"

struct go_module {
    struct pointers pointers;
    unsigned version;    /* as go_image_version */
    bool before_go_1_20; /* which changed the records of functions and inlined calls */
    unsigned pc_quantum; /* the unit of distances between instructions */
    uint64_t function_count;

    struct cursor names, files; /* each ends with a NUL */
    struct cursor units;        /* offsets in `files`, by compilation unit and file number */
    struct cursor pc_values;
    struct cursor functions;     /* an index by address, then the records */
    struct cursor function_data; /* where the inline trees are */
    struct cursor types;

    uint64_t types_address, text;
};

/* Returns false unless `image` is amd64 or arm64 code from Go 1.18 or later. */
bool go_module_find(struct go_module *module, const struct image *image);

#endif
