#include "decode/pack/pack.h"

#include "base/text.h"
#include "cli/input.h"
#include "cli/message.h"

#include <unistd.h>

struct pack_arguments {
    const char *output;
    struct input_options input;
};

static const struct option option_table[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct pack_arguments, output), "FILE",
     "where to write, such as run.tar.zst; - is standard output"},
    {0},
};

static bool write_pack(const struct recording *recording, const struct pack_arguments *arguments,
                       struct pack_summary *summary, struct error *error)
{
    if (!input_check_output(&arguments->input, arguments->output, error))
        return false;
    /* A recording can hold secrets, so a pack is as private as one. */
    struct output *output = output_open(arguments->output, 0600, error);
    if (!output)
        return false;
    struct warnings warnings = {0};
    bool good = pack_write(recording, &arguments->input, output, summary, &warnings, error) &&
                input_check_output(&arguments->input, arguments->output, error);
    message_warnings(&warnings);
    if (!good)
        output_discard(output);
    return good && output_commit(output, error);
}

static int pack(const struct command *command, struct pack_arguments *arguments,
                const char *operand)
{
    if (!arguments->output)
        return options_mistake(command, "name the pack with -o FILE");
    if (strcmp(arguments->output, "-") == 0 && isatty(STDOUT_FILENO))
        return options_mistake(command, "a pack is not for a terminal: give -o a file's name");
    struct recording *recording = input_open(&arguments->input, operand);
    if (!recording)
        return EXIT_FAILED;
    struct pack_summary summary;
    struct error error;
    bool good = write_pack(recording, arguments, &summary, &error);
    recording_close(recording);
    if (!good)
        return message_error(&error);
    message_note("wrote %s: %s, from %s; files of code: %s", arguments->output,
                 text_size(summary.bytes_after).text, text_size(summary.bytes_before).text,
                 text_count(summary.code_files).text);
    return EXIT_DONE;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct pack_arguments arguments = {0};
    const struct option_group groups[] = {{"Options", option_table, &arguments},
                                          {"Input", input_option_table, &arguments.input},
                                          {0}};
    struct operands operands;
    int exit_code;
    if (options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        exit_code = pack(command, &arguments, operands.words[0]);
    input_options_free(&arguments.input);
    return exit_code;
}

COMMAND("pack", "[INPUT] -o FILE [OPTIONS]", "Put a recording and all its code in one file", run);
