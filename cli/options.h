/* Parses a command's options from tables, which also give its --help. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "base/error.h"
#include "base/vector.h"
#include "cli/command.h"

enum option_type {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* const char * */
    OPTION_TEXTS,    /* VECTOR(const char *); repeatable */
    OPTION_NUMBER,   /* uint64_t */
    OPTION_NUMBERS,  /* VECTOR(uint64_t); repeatable, with commas and ranges */
    OPTION_SIZE,     /* uint64_t bytes, with K, M or G */
    OPTION_DURATION, /* uint64_t nanoseconds; needs a unit */
    OPTION_SECONDS,  /* the same; a bare number is seconds */
    OPTION_TICKS,    /* the same; a bare number is in the recording's own unit */
};

struct option {
    const char *name; /* NULL ends a table */
    char letter;      /* 0 for none */
    enum option_type type;
    size_t offset; /* of its value in the group's target */
    const char *value_name;
    const char *help;
};

struct option_group {
    const char *title; /* NULL ends a list of groups */
    const struct option *options;
    void *target;
};

/* What is left of the command line. `words` points into `argv` and ends with NULL. */
struct operands {
    char **words;
    int count;
};

/* `max_operands` for a command line to run: options end at its first word. */
enum {
    OPERANDS_COMMAND = -1
};

/* Returns false when the command should end with `*exit_code`: it has then printed the help or the
 * mistake. */
bool options_parse(const struct command *command, int argc, char **argv,
                   const struct option_group *groups, int max_operands, struct operands *operands,
                   int *exit_code);

/* Whether `names`, which has a space before and after each, has the option's. */
bool option_is_among(const struct option *option, const char *names);
/* Copies those options of a table. `copy` is zeroed, and has room for them and the end. */
void options_copy(struct option *copy, const struct option *table, const char *names);

/* Prints a mistake in the command line. Returns EXIT_USAGE. */
int options_mistake(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

#endif
