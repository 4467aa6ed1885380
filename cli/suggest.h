/* Finds the word that a mistyped one was meant to be. */
#ifndef CLI_SUGGEST_H
#define CLI_SUGGEST_H

#include <stddef.h>

/* Start with {.typed = word}. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL until a candidate is near enough */
    size_t distance;
};

void suggest_consider(struct suggestion *suggestion, const char *candidate);

#endif
