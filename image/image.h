/* One file of traced code: an ELF, or a flat dump. Addresses here are link addresses, before any
 * load bias; in a flat dump, offsets. Every query is safe from several threads. */
#ifndef IMAGE_IMAGE_H
#define IMAGE_IMAGE_H

#include "base/cursor.h"
#include "base/error.h"

enum machine {
    MACHINE_UNKNOWN,
    MACHINE_X86,
    MACHINE_X86_64,
    MACHINE_ARM,
    MACHINE_ARM64,
};

struct build_id {
    uint8_t bytes[20];
    uint8_t size;     /* 0 if there is none */
    bool is_checksum; /* it stands for one that the file lacks (image/search/code_cache.h) */
};

/* In lower-case hex. */
struct build_id_text {
    char text[41];
};

struct build_id_text build_id_text(const struct build_id *id);
/* Old recordings pad a short ID with zeros, which does not make it another. */
bool build_id_equal(const struct build_id *id, const struct build_id *other);
/* "x86-64" */
const char *machine_name(enum machine machine);

/* What the 32-bit programs of a machine run as. */
static inline enum machine machine_32_bit(enum machine machine)
{
    return machine == MACHINE_X86_64  ? MACHINE_X86
           : machine == MACHINE_ARM64 ? MACHINE_ARM
                                      : machine;
}

struct image;
struct go_image;

/* Opens an ELF file. */
struct image *image_open(const char *path, struct error *error);
/* The same for bytes that outlive the image. */
struct image *image_from_elf(const char *name, struct cursor bytes, struct error *error);
bool image_is_elf(struct cursor bytes);
/* Wraps a copy of `size` bytes of code that has no file format. */
struct image *image_from_bytes(const char *name, const void *bytes, size_t size);
/* Takes NULL. */
void image_close(struct image *image);

/* Call these before any other thread has the image. */

/* Changes what image_path gives. */
void image_rename(struct image *image, const char *path);
/* `find` is called at most once, when symbols or lines are first wanted. The image takes over the
 * debug file that it returns, if any. */
void image_set_debug_finder(struct image *image,
                            struct image *(*find)(void *context, const struct image *image),
                            void *context);
/* Takes symbols from a copy of /proc/kallsyms, which must outlive the image. */
void image_set_kallsyms(struct image *image, struct cursor kallsyms);

bool image_has_kallsyms(const struct image *image);
const char *image_path(const struct image *image);
enum machine image_machine(const struct image *image);
const struct build_id *image_build_id(const struct image *image);
/* The whole file. */
struct cursor image_file(const struct image *image);
/* The bytes from `address` to the end of its segment; empty if nothing is there. */
struct cursor image_bytes_at(const struct image *image, uint64_t address);
/* A section's bytes and address; empty if it is absent. */
struct cursor image_section(const struct image *image, const char *name, uint64_t *address);

static inline bool image_has_section(const struct image *image, const char *name)
{
    uint64_t address;
    return image_section(image, name, &address).left > 0;
}

struct image_segment {
    uint64_t address, offset, size; /* `size` counts the bytes in the file */
    bool executable, is_writable;
    uint64_t load_shift; /* from `address` to where firmware stores it */
};

/* The loadable segments. */
const struct image_segment *image_segments(const struct image *image, size_t *count);

/* Whether anything has needed its debug file, whether or not there is one. */
bool image_has_sought_debug_file(const struct image *image);
/* Changes if the search for that file would find another. */
uint64_t image_debug_fingerprint(const struct image *image);

/* Go's view of the image (image/go/go_image.h), or NULL if it holds no Go code. */
const struct go_image *image_go(const struct image *image);

#endif
