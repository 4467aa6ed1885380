#include "cli/record_board.h"

#include "base/memory.h"
#include "cli/command.h"
#include "cli/message.h"
#include "decode/fault.h"
#include "decode/pack/pack.h"

static void announce(const char *what)
{
    if (what)
        message_note("recording %s; stop with Ctrl-C", what);
}

static void announce_ending(const struct board_options *options,
                            const struct board_capture *capture)
{
    static const char *const endings[] = {
        [BOARD_HALTED] = "the core halted",
        [BOARD_TIMED_OUT] = "the time is up",
        [BOARD_INTERRUPTED] = "interrupted",
        [BOARD_EXITED] = "the program ended",
    };
    char *fault = fault_describe(&capture->fault);
    if (capture->ending == BOARD_FAULTED)
        message_note("the core faulted%s%s", fault ? ": " : "", fault ? fault : "");
    else if (capture->ending == BOARD_TRIGGERED)
        message_note("the core reached %s", options->trigger);
    else if (capture->ending != BOARD_EXITED || options->machine)
        message_note("%s%s", endings[capture->ending],
                     options->trigger ? "; the trigger did not fire" : "");
    free(fault);
}

static bool write_pack(const struct board_options *options, struct board_capture *capture,
                       struct output *output, struct warnings *warnings, struct error *error)
{
    char *fault = fault_registers_format(&capture->fault);
    struct input_options input = {.protocol = capture->protocol,
                                  .fault = capture->ending == BOARD_FAULTED ? fault : NULL,
                                  .trigger =
                                      capture->ending == BOARD_TRIGGERED ? options->trigger : NULL,
                                  .task_watch = capture->has_task_watch ? "0" : NULL,
                                  .is_emulated = options->machine,
                                  .is_cut = capture->is_cut};
    if (options->firmware)
        vector_push(&input.images, options->firmware);
    if (capture->unit.size)
        vector_push(&input.etm, buffer_string(&capture->unit));
    struct pack_summary summary;
    bool is_written = pack_write_dump(capture->trace, &input, output, &summary, warnings, error);
    vector_free(&input.images);
    vector_free(&input.etm);
    free(fault);
    return is_written;
}

/* Both files are tried first, so that neither can fail after a fault that may never come again. */
static struct output *open_output(const struct board_options *options, const char *path,
                                  struct error *error)
{
    struct mapped_file firmware = {0};
    if (options->firmware && !file_map(&firmware, options->firmware, error))
        return NULL;
    file_unmap(&firmware);
    if (!options->firmware || !file_is_same(options->firmware, path))
        return output_open(path, 0600, error);
    error_format(error, "%s is the firmware, so it cannot be the output", path);
    error_add_hint(error, "give -o another name");
    return NULL;
}

int record_board(enum board_way way, struct board_options *options, const char *path)
{
    static bool (*const recorders[])(const struct board_options *, struct board_capture *,
                                     struct warnings *, struct error *) = {
        board_record_probe, board_record_swo, board_record_emulated};
    struct error error;
    struct output *output = open_output(options, path, &error);
    if (!output)
        return message_error(&error);
    struct board_capture capture = {0};
    struct warnings warnings = {0};
    options->announce = announce;
    bool is_written = recorders[way](options, &capture, &warnings, &error);
    if (is_written)
        announce_ending(options, &capture);
    is_written = is_written && write_pack(options, &capture, output, &warnings, &error);
    message_warnings(&warnings);
    if (!is_written)
        output_discard(output);
    is_written = is_written && output_commit(output, &error);
    if (is_written)
        message_note("wrote %s: %s of trace%s", path, text_size(capture.trace.left).text,
                     options->machine ? ", emulated by QEMU; its times are not real" : "");
    int exit_code = !is_written      ? message_error(&error)
                    : capture.is_cut ? EXIT_FAILED
                                     : capture.exit_code;
    board_capture_free(&capture);
    return exit_code;
}
