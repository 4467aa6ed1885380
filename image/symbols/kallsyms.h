/* The text of /proc/kallsyms: "ADDRESS TYPE NAME", and a module's name after a tab. */
#ifndef IMAGE_SYMBOLS_KALLSYMS_H
#define IMAGE_SYMBOLS_KALLSYMS_H

#include "base/cursor.h"

/* Finds the address of the first symbol with this name. */
bool kallsyms_find(struct cursor kallsyms, const char *name, uint64_t *address);

#endif
