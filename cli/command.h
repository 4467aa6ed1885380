/* A command registers itself, so that adding one means adding one file. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

enum exit_code {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_DIFFERS, /* --strict met a gap, or compare found a difference */
};

struct command {
    const char *name;
    const char *arguments; /* as the usage line shows them */
    const char *summary;
    /* `argv[0]` is the command's name. Returns the exit code. */
    int (*run)(const struct command *command, int argc, char **argv);
};

#define COMMAND(name, arguments, summary, run)                                                     \
    static const struct command this_command = {name, arguments, summary, run};                    \
    static const struct command *const registered_command                                          \
        __attribute__((used, section("backtrail_commands"), aligned(sizeof(void *)))) =            \
            &this_command

#endif
