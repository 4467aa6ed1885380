#include "cli/input.h"
#include "cli/message.h"
#include "export/inventory.h"

#define AT(field) offsetof(struct inventory_options, field)

static const struct option option_table[] = {
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print JSON, for scripts"},
    {"packets", 0, OPTION_FLAG, AT(packets), NULL, "also count the trace's packets"},
    {0},
};

static int describe(struct input_options *input, const char *operand,
                    const struct inventory_options *options)
{
    struct recording *recording = input_open(input, operand);
    if (!recording)
        return EXIT_FAILED;
    struct buffer result = {0};
    struct error error;
    bool good = inventory_write(recording, options, &result, &error);
    recording_close(recording);
    int exit_code = good ? message_result(&result) : message_error(&error);
    buffer_free(&result);
    return exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct inventory_options options = {0};
    struct input_options input = {0};
    const struct option_group groups[] = {
        {"Options", option_table, &options}, {"Input", input_option_table, &input}, {0}};
    struct operands operands;
    int exit_code;
    if (options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        exit_code = describe(&input, operands.words[0], &options);
    input_options_free(&input);
    return exit_code;
}

COMMAND("info", "[INPUT] [OPTIONS]", "Show what a recording holds, and the code it needs", run);
