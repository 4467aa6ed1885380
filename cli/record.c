#include "base/text.h"
#include "capture/emulate/emulate.h"
#include "cli/message.h"
#include "cli/options.h"

#include <sys/wait.h>

struct record_arguments {
    const char *source;
    struct emulate_options emulate;
};

#define AT(field) offsetof(struct record_arguments, field)

static const struct option option_table[] = {
    {"source", 0, OPTION_TEXT, AT(source), "NAME", "emulate"},
    {"output", 'o', OPTION_TEXT, AT(emulate.output), "FILE", "where to write (perf.data)"},
    {"duration", 0, OPTION_SECONDS, AT(emulate.duration), "TIME", "stop after this long"},
    {"qemu", 0, OPTION_TEXT, AT(emulate.qemu), "PATH", "the QEMU user-mode program"},
    {"emulate", 0, OPTION_TEXT, AT(emulate.variants), "NAME=VALUE,...", "vary the emulated trace"},
    {0},
};

static int run(const struct command *command, int argc, char **argv)
{
    struct record_arguments arguments = {.source = "auto", .emulate.output = "perf.data"};
    const struct option_group groups[] = {{"Options", option_table, &arguments}, {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, OPERANDS_COMMAND, &operands, &exit_code))
        return exit_code;
    if (strcmp(arguments.source, "emulate") != 0)
        return options_mistake(command, "--source takes emulate");
    if (!operands.count)
        return options_mistake(command, "give a command to record");
    arguments.emulate.command = operands.words;

    struct emulate_result result;
    struct warnings warnings = {0};
    struct error error;
    bool recorded = emulate_record(&arguments.emulate, &result, &warnings, &error);
    message_warnings(&warnings);
    if (!recorded)
        return message_error(&error);
    message_note("wrote %s: %s of trace, emulated by QEMU; its times are not real",
                 arguments.emulate.output, text_size(result.trace_bytes).text);
    return WIFSIGNALED(result.wait_status) ? 128 + WTERMSIG(result.wait_status)
                                           : WEXITSTATUS(result.wait_status);
}

COMMAND("record", "[OPTIONS] -- COMMAND...", "Record a program's branches", run);
