/* The inside of an image, for the files that read its parts. */
#ifndef IMAGE_IMAGE_PRIVATE_H
#define IMAGE_IMAGE_PRIVATE_H

#include "base/files/file.h"
#include "base/vector.h"
#include "image/image.h"

#include <gelf.h>
#include <pthread.h>
#include <stdatomic.h>

struct image_section {
    const char *name;
    GElf_Shdr header;
    struct cursor bytes;
};

/* A function that no file's table names (image/code_pieces.h). */
struct listed_symbol {
    uint64_t start, end;
    const char *name;
};

/* Something that is read on first use. */
struct image_part {
    pthread_mutex_t lock;
    atomic_bool is_read;
    void *value;
    void (*release)(void *value);
};

enum image_part_kind {
    IMAGE_PART_GO,
    IMAGE_PART_SYMBOLS,
    IMAGE_PART_SOURCE,
    IMAGE_PART_DEBUG_FILE,
    IMAGE_PARTS,
};

struct image {
    char *path;
    struct cursor file;
    struct mapped_file mapped; /* owns `file`, or `copy` does, or the caller */
    void *copy;
    Elf *elf; /* NULL for a flat dump. Used by one part only, since libelf is not thread-safe */
    enum machine machine;
    bool is_64_bit;
    struct build_id build_id;
    VECTOR(struct image_segment) segments;
    VECTOR(struct image_section) sections; /* by their index in the file */
    struct cursor kallsyms;
    VECTOR(struct listed_symbol) listed;
    struct image *(*find_debug_file)(void *context, const struct image *image);
    void *finder_context;
    uint64_t debug_fingerprint;
    struct image_part parts[IMAGE_PARTS];
};

/* Calls `read` once, however many threads ask. `release` gets its result unless that is NULL. */
void *image_part(const struct image *image, enum image_part_kind kind,
                 void *(*read)(const struct image *image), void (*release)(void *value));
/* NULL if it is absent. */
const struct image_section *image_section_named(const struct image *image, const char *name);
/* The file that holds its symbols and DWARF apart from it, or NULL. */
const struct image *image_debug_file(const struct image *image);

#endif
