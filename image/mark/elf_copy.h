/* A copy of a 64-bit ELF file that gains code and notes. Nothing that is loaded moves, and the
 * program headers stay where they are, as GNU strip and older kernels need. */
#ifndef IMAGE_MARK_ELF_COPY_H
#define IMAGE_MARK_ELF_COPY_H

#include "base/buffer.h"
#include "base/warnings.h"
#include "image/image.h"

#include <elf.h>

struct elf_copy {
    const char *path; /* of the original */
    struct buffer file;
    Elf64_Ehdr header;
    VECTOR(Elf64_Phdr) segments;
    VECTOR(Elf64_Shdr) sections;
    struct buffer section_names;
    uint64_t appended; /* bytes after all that the original's headers describe */
};

/* Free `copy` after a failure too. */
bool elf_copy_open(struct elf_copy *copy, const struct image *image, struct error *error);
/* Refuses a file that looks for data at its own end, which a longer copy would break. */
bool elf_copy_check_end(const struct elf_copy *copy, struct error *error);
void elf_copy_free(struct elf_copy *copy);

/* The file's bytes that are loaded at `address`, or NULL. Valid until the copy next grows. */
uint8_t *elf_copy_loaded(struct elf_copy *copy, uint64_t address, size_t size);

struct code_request {
    const char *section;
    uint64_t size;
    uint64_t near;  /* an address in the code that will branch to it */
    uint64_t limit; /* the address that it must end by */
    bool is_far;    /* it should end as close to `limit` as it can */
    uint64_t page_size;
};

/* Adds an executable section of zeros, and gives its address. */
bool elf_copy_add_code(struct elf_copy *copy, const struct code_request *request, uint64_t *address,
                       struct warnings *warnings, struct error *error);
/* Adds a section of notes, which is not loaded. */
void elf_copy_add_note(struct elf_copy *copy, const char *section, const struct buffer *note);
/* Writes the headers. `copy->file` is then the whole file. */
void elf_copy_finish(struct elf_copy *copy);

#endif
