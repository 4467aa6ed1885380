/* The places that function names and bounds come from. image/symbols/symbols.c settles their
 * claims. */
#ifndef IMAGE_SYMBOLS_SOURCES_H
#define IMAGE_SYMBOLS_SOURCES_H

#include "image/image_private.h"

struct symbol_claim {
    uint64_t start, end; /* with no size of its own, `end` is only how far it could reach */
    const char *name;
    uint32_t unit; /* the source file of a local symbol; 0 for a global one */
    bool has_size;
    bool is_function; /* as against a bare label */
    bool is_wrapper;
};

struct symbol_claims {
    VECTOR(struct symbol_claim) list;
    VECTOR(char *) made_names; /* those that are not in the file */
};

/* From .symtab and .dynsym. */
void claim_elf_symbols(const struct image *image, struct symbol_claims *claims);
/* From .gnu_debugdata. */
void claim_mini_debug_symbols(const struct image *image, struct symbol_claims *claims);
/* foo@plt. Stubs of indirect functions take their names from the claims already there. */
void claim_plt_stubs(const struct image *image, struct symbol_claims *claims);
/* From the kernel's own list, if the image was given one. */
void claim_kallsyms(const struct image *image, struct symbol_claims *claims);
/* Nameless, from .eh_frame. */
void claim_unwind_ranges(const struct image *image, struct symbol_claims *claims);

/* The name of `symbol`, an entry of the section `table`; "" if it has none. */
const char *elf_symbol_name(const struct image *image, const struct image_section *table,
                            const GElf_Sym *symbol);

#endif
