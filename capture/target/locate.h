/* Finds, in a running process, all the code that a function's name or a FILE:LINE stands for. */
#ifndef CAPTURE_TARGET_LOCATE_H
#define CAPTURE_TARGET_LOCATE_H

#include "capture/target/mapped_elf.h"
#include "image/search/code_files.h"
#include "image/symbols/symbols.h"

/* One mapping of code. */
struct loaded_code {
    const struct image *image;
    int descriptor;
    char *path; /* as the process knows it */
    uint64_t start, size, offset;
    bool is_program; /* and no library */
};

struct code_place {
    const struct loaded_code *code;
    const struct symbol *function; /* for a name */
    uint64_t link_address, offset; /* in the file */
    uint64_t address;              /* in the process */
};

/* Zeroed memory is nowhere. */
struct location {
    struct code_files *files;        /* it owns the images */
    VECTOR(struct loaded_code) code; /* the program's first */
    VECTOR(struct code_place) places;
    bool is_final; /* a library that is loaded later would not change it */
};

/* Whether `text` has the form FILE:LINE. */
bool locate_is_line(const char *text);
/* `purpose` is the option that asks, for the message. After a failure too, call location_free. */
bool locate(struct location *location, int32_t pid, const char *text, const char *purpose,
            struct error *error);
void location_free(struct location *location);

struct address_list {
    VECTOR(uint64_t) addresses;
};

/* Adds the link addresses of --trigger in firmware, inlined copies included. */
bool locate_in_image(const struct image *image, const char *text, struct address_list *list,
                     struct error *error);

/* Adds a place in each inlined copy of the functions that were found. Returns how many. */
size_t locate_add_inlined(struct location *location);

/* Returns false if the address is not in this mapping of its file. */
bool code_place_at(struct code_place *place, const struct loaded_code *code, uint64_t link_address);

/* The two halves of `locate`, which add the places. */
bool locate_function(struct location *location, const char *name, struct error *error);
bool locate_line(struct location *location, const char *text, struct error *error);

#endif
