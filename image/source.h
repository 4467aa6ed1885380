/* Source positions and inlining, from Go's tables or DWARF. Safe from several threads. */
#ifndef IMAGE_SOURCE_H
#define IMAGE_SOURCE_H

#include "image/image.h"

/* The strings live as long as the image. */
struct source_frame {
    const char *function; /* readable */
    const char *file;     /* "" if unknown */
    uint32_t line;
    bool is_wrapper;
    uint32_t start_line;     /* of the function's declaration; 0 if unknown */
    uint32_t discriminator;  /* DWARF's, which tells apart the blocks of one line */
    const char *linked_name; /* from DWARF; or NULL */
};

/* Fills `frames` with the functions that the instruction at `address` belongs to, the innermost
 * inlined one first. Returns how many; 0 if the image does not say. */
size_t source_frames_at(const struct image *image, uint64_t address, struct source_frame *frames,
                        size_t capacity);

/* Whether positions that were asked for came from split DWARF, whose parts are in other files. */
bool source_is_split(const struct image *image);

/* A place where the code of a source line begins. The file's name lives as long as the image. */
struct source_line {
    const char *file;
    uint32_t line;
    uint64_t address;
    bool is_inlined_call; /* the code is that of a function which the line calls */
};

typedef void source_line_visitor(void *context, const struct source_line *line);

/* Visits the statements that DWARF has for files with this base name, or with NULL for all,
 * inlined copies included.
 * `visit` must not ask the image for source positions. */
void source_each_statement(const struct image *image, const char *base_name,
                           source_line_visitor *visit, void *context);

#endif
