/* The program headers of a 64-bit ELF file, which outlast its section headers. */
#ifndef IMAGE_GO_PROGRAM_HEADERS_H
#define IMAGE_GO_PROGRAM_HEADERS_H

#include "base/cursor.h"

#include <elf.h>

/* The table in `file`; empty if that is another kind of file. */
static inline struct cursor program_headers_of(struct cursor file)
{
    Elf64_Ehdr header = {0};
    if (file.left >= sizeof header)
        memcpy(&header, file.at, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phentsize != sizeof(Elf64_Phdr))
        return cursor_of(NULL, 0);
    return cursor_slice(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
}

/* Steps over one header. Returns false at the end of the table. */
static inline bool program_headers_next(struct cursor *table, Elf64_Phdr *header)
{
    const uint8_t *bytes = cursor_bytes(table, sizeof *header);
    if (bytes)
        memcpy(header, bytes, sizeof *header);
    return bytes;
}

#endif
