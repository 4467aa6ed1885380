#include "base/memory.h"
#include "cli/command.h"
#include "cli/last_resort.h"
#include "cli/message.h"
#include "cli/suggest.h"
#include "config.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>

enum {
    KEPT_MEMORY = 32 << 20
};

/* The linker bounds the section that COMMAND fills. */
extern const struct command *const first_command[] __asm__("__start_backtrail_commands");
extern const struct command *const commands_end[] __asm__("__stop_backtrail_commands");

static void print_commands(FILE *stream)
{
    fputs("usage: backtrail COMMAND [OPTIONS]\n\n"
          "Rebuilds every call and goroutine switch from a hardware branch trace.\n\n",
          stream);
    for (const struct command *const *command = first_command; command < commands_end; command++)
        fprintf(stream, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fputs("\n'backtrail COMMAND --help' lists a command's options.\n", stream);
}

static int run(int argc, char **argv)
{
    struct suggestion nearest = {.typed = argv[0]};
    for (const struct command *const *command = first_command; command < commands_end; command++) {
        if (strcmp((*command)->name, argv[0]) == 0)
            return (*command)->run(*command, argc, argv);
        suggest_consider(&nearest, (*command)->name);
    }
    struct error error;
    if (nearest.best)
        error_format(&error, "unknown command '%s'; did you mean '%s'?", argv[0], nearest.best);
    else
        error_format(&error, "unknown command '%s'", argv[0]);
    error_add_hint(&error, "see 'backtrail --help'");
    message_error(&error);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    /* Each span's events are freed at once; giving them back would only fault them in again. */
    mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
    last_resort_install();
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts(PACKAGE_STRING);
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        return run(2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        print_commands(stdout);
        return EXIT_DONE;
    }
    return run(argc - 1, argv + 1);
}
