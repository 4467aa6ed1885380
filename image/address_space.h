/* Which code lay at which address, over time. Immutable once the index is built, and safe from
 * several threads. */
#ifndef IMAGE_ADDRESS_SPACE_H
#define IMAGE_ADDRESS_SPACE_H

#include "image/code_pieces.h"

struct address_space;
struct mapping;

/* Finds the mapping that held `address` at `time`, the kernel's included. Trace time runs a little
 * behind the kernel's, so where none did, the next one to hold it answers. Returns NULL if there
 * is none. The result lives as long as the space. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address,
                                         uint64_t time);

/* Visits the mappings of a process, the oldest first: what the user placed, what it inherited, and
 * its own. It leaves out the kernel and JIT code. */
void address_space_each(const struct address_space *space,
                        void (*visit)(void *context, const struct mapping *mapping), void *context);

/* A stretch of time in which no address that held code came to hold other code. */
struct address_epoch {
    uint64_t id;    /* never 0; unique among all spaces */
    uint64_t until; /* exclusive; UINT64_MAX for the last */
};

struct address_epoch address_space_epoch(const struct address_space *space, uint64_t time);

/* Whether it is a process with 32-bit addresses. A 64-bit one has at least its vDSO above them. */
bool address_space_is_32_bit(const struct address_space *space);

/* What a mapping holds. */
struct mapped_code {
    uint64_t start, end;
    const char *name;          /* the recorded path */
    const struct image *image; /* NULL if the file is missing, or is not the recorded one */
    uint64_t bias;        /* an address here, less its link address; with no image, its offset */
    const char *problem;  /* why `image` is NULL, such as "not found (build ID 4f1c...)" */
    const uint8_t *patch; /* unless NULL, the bytes from `start`, in place of the image's */
    bool is_piece;        /* it comes and goes apart from the rest of its image */
};

/* Finds and opens the mapping's file on first use. All mappings of a file share one image. */
struct mapped_code mapping_code(const struct mapping *mapping);

/* The first address above `address` at which a patch ever starts or ends, or UINT64_MAX. A
 * mapping's bytes can only be read on up to there. */
uint64_t address_space_next_patch(const struct address_space *space, uint64_t address);

/* Building a space: add mappings in any order, then seal it. Of two that overlap, the later in time
 * holds the address, or else the one added later. */

struct code_file; /* image/search/code_files.h */

/* `kernel`, unless NULL, answers for addresses that the new space lacks. So does `parent`, as it
 * was at `fork_time`. Both must be sealed before the new space is, and outlive it. */
struct address_space *address_space_new(const struct address_space *kernel,
                                        const struct address_space *parent, uint64_t fork_time);
/* Maps `size` bytes at `offset` in a file that is opened on first use. */
void address_space_map_file(struct address_space *space, struct code_file *file, uint64_t start,
                            uint64_t size, uint64_t offset, uint64_t time);
/* Maps the segments of an open image for all time, each at its link address plus `bias`: for a flat
 * dump, `bias` is its address. The image must outlive the space. */
void address_space_map_image(struct address_space *space, const struct image *image, uint64_t bias);

/* A compiler changes its pages' protection as it works, and each change is a new mapping that would
 * hide the code there. So JIT code lies in layers of its own. The first that holds an address
 * answers for it, unless an ELF file that can be found is mapped there. */
enum address_layer {
    LAYER_JIT_CODE,
    LAYER_JIT_NAMES,
    LAYER_FILES, /* the ordinary mappings */
};

/* Maps a piece of `image`, which must outlive the space. */
void address_space_map_piece(struct address_space *space, enum address_layer layer,
                             const struct image *image, const struct code_piece *piece);

struct code_patch {
    uint64_t address, time;
    struct cursor before, after; /* either can be empty; they must outlive the space */
};

/* Changes the bytes of whatever a kernel's space has there at that time. Add patches in time order.
 */
void address_space_patch(struct address_space *space, const struct code_patch *patch);
/* Whatever `cover` holds hides what `space` has at the same address. */
void address_space_put_under(struct address_space *space, const struct address_space *cover);
/* At `time` an exec put `successor` in its place. That ends the last epoch. */
void address_space_set_successor(struct address_space *space, const struct address_space *successor,
                                 uint64_t time);
void address_space_seal(struct address_space *space);
/* Takes NULL. */
void address_space_free(struct address_space *space);

#endif
