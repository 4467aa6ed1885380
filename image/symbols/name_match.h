/* Decides which functions a person means by a name that they typed. */
#ifndef IMAGE_SYMBOLS_NAME_MATCH_H
#define IMAGE_SYMBOLS_NAME_MATCH_H

#include "base/error.h"
#include "base/vector.h"

/* From worst to best. Only the names with the best fit that any name has are meant. */
enum name_fit {
    NAME_FITS_NOT,
    NAME_FITS_PATTERN, /* a shell pattern; the marks in (*T), [...] and [syscall] are literal */
    NAME_FITS_ENDING,  /* what follows a dot, a slash or "::", such as (*Server).Put */
    NAME_FITS_GENERIC, /* main.Sum[...] or main.Sum, for any instance of a generic Go function */
    NAME_FITS_EXACTLY,
};

/* `name` is a function's readable name. */
enum name_fit name_fit(const char *typed, const char *name);

/* Finds the best fit among many names. Start with `typed` set. */
struct name_match {
    const char *typed;
    enum name_fit best;
    VECTOR(char *) endings; /* the whole names that it is an ending of, as Go prints them */
};

void name_match_consider(struct name_match *match, const char *name);
/* Call it after the last name. Fails if what was typed is only an ending, and of several names. */
bool name_match_finish(struct name_match *match, struct error *error);
/* Whether `name` is meant. */
bool name_match_takes(const struct name_match *match, const char *name);
/* What to call the functions that are meant. It lives as long as `match`. */
const char *name_match_title(const struct name_match *match);
void name_match_free(struct name_match *match);

#endif
