#include "cli/input.h"

#include "base/files/file.h"
#include "base/files/inputs.h"
#include "cli/message.h"

#define AT(field) offsetof(struct input_options, field)

const struct option input_option_table[] = {
    {"input", 'i', OPTION_TEXT, AT(path), "INPUT",
     "the recording (perf.data); - is standard input"},
    {"image", 0, OPTION_TEXTS, AT(images), "FILE[@ADDRESS]",
     "code: ELF, HEX or S-records and a bias, or a flat dump and its address"},
    {"symfs", 0, OPTION_TEXT, AT(symfs), "DIR", "look up the recorded paths under DIR"},
    {"event", 0, OPTION_TEXT, AT(event), "NAME", "which of a perf.data's sampled events to show"},
    {"etm", 0, OPTION_TEXTS, AT(etm), "FILE.ini|NAME=VALUE,...",
     "trace unit registers for a raw CoreSight dump"},
    {"core", 0, OPTION_TEXT, AT(core), "NAME",
     "the core of a raw dump, such as cortex-r5, or Intel's 6/85"},
    {"address-filter", 0, OPTION_TEXT, AT(address_filter), "FILTER",
     "what raw Intel PT was limited to: 'filter START/SIZE,...'"},
    {"write-pointer", 0, OPTION_TEXT, AT(write_pointer), "OFFSET",
     "where the oldest byte of a wrapped dump is"},
    {"protocol", 0, OPTION_TEXT, AT(protocol), "mtb|itm", "a raw dump that is MTB records, or ITM"},
    {"fault", 0, OPTION_TEXT, AT(fault), "NAME=VALUE,...",
     "a Cortex-M's CFSR, HFSR, MMFAR and BFAR"},
    {"task-watch", 0, OPTION_TEXT, AT(task_watch), "N",
     "the DWT comparator on the kernel's current-task pointer"},
    {"clock-hz", 0, OPTION_NUMBER, AT(clock_hz), "HZ", "turn ticks or cycles into time"},
    {0},
};

struct recording *input_open(struct input_options *options, const char *operand)
{
    if (operand)
        options->path = operand;
    if (!options->path)
        options->path = "perf.data";
    inputs_track();
    struct warnings warnings = {0};
    struct error error;
    struct recording *recording = recording_open(options, &warnings, &error);
    message_warnings(&warnings);
    if (!recording)
        message_error(&error);
    return recording;
}

bool input_check_output(const struct input_options *options, const char *output,
                        struct error *error)
{
    bool is_standard = strcmp(output, "-") == 0;
    /* A FIFO is read, not mapped. */
    if (is_standard ? !inputs_include("/dev/stdout")
                    : !inputs_include(output) && !file_is_same(options->path, output))
        return true;
    error_format(error, "%s is an input, so it cannot be an output",
                 is_standard ? "standard output" : output);
    return error_hint(error, "give -o another name");
}

void input_options_free(struct input_options *options)
{
    vector_free(&options->images);
    vector_free(&options->etm);
}
