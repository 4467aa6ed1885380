/* Loads a shared library when it is first needed. Linking the large ones that few runs use would
 * more than double the time that every run takes to start (docs/speed.md).
 *
 *     #define FUNCTIONS(F) F(cs_open) F(cs_close)
 *     struct { FUNCTIONS(LIBRARY_POINTER) } capstone;
 *     library_load("libcapstone.so.4", FUNCTIONS(LIBRARY_NAME), &capstone, error);
 */
#ifndef BASE_LIBRARY_H
#define BASE_LIBRARY_H

#include "base/error.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator
#define LIBRARY_POINTER(name) __typeof__(name) *name;
#define LIBRARY_NAME(name) #name "\0"

/* Fills `pointers` with the function of each of `names`. The library stays loaded. */
bool library_load(const char *file, const char *names, void *pointers, struct error *error);

#endif
