/* Puts a file of the source tree into the program. Makefile.am lists each, as a dependency. */
#ifndef BASE_EMBED_H
#define BASE_EMBED_H

#include "base/cursor.h"

/* Defines `name`, a function that gives the file's bytes. The path is given in full, since with
 * link-time optimisation the assembler has no include path. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n.globl embedded_" #name ", embedded_" #name "_end\n"            \
            ".hidden embedded_" #name ", embedded_" #name "_end\n"                                 \
            "embedded_" #name ": .incbin \"" SRCDIR "/" path "\"\nembedded_" #name                 \
            "_end:\n.popsection");                                                                 \
    extern const uint8_t embedded_##name[], embedded_##name##_end[];                               \
    static struct cursor name(void)                                                                \
    {                                                                                              \
        return cursor_of(embedded_##name,                                                          \
                         (uintptr_t)embedded_##name##_end - (uintptr_t)embedded_##name);           \
    }

#endif
