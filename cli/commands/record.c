#include "capture/record.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/emulate/emulate.h"
#include "capture/target/locate.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/overflows.h"
#include "cli/record_board.h"
#include "cli/snapshot_reach.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_BUFFER_SIZE (UINT64_C(1) << 31)
#define MAX_STACK_BYTES 65528
#define NOT_GIVEN UINT64_MAX

struct record_arguments {
    struct record_options options;
    const char *source, *timing, *call_graph, *qemu, *variants;
    bool is_emulated;
    struct board_options board;
    const char *probe, *swo;
};

#define AT(field) offsetof(struct record_arguments, field)

static const struct option general_options[] = {
    {"source", 0, OPTION_TEXT, AT(source), "NAME", "auto, pt, coresight, emulate or sample"},
    {"output", 'o', OPTION_TEXT, AT(options.output), "FILE", "where to write (perf.data)"},
    {"duration", 0, OPTION_SECONDS, AT(options.duration), "TIME", "stop after this long"},
    {"buffer-size", 'm', OPTION_SIZE, AT(options.buffer_size), "SIZE", "the ring of each CPU"},
    {"compress", 'z', OPTION_FLAG, AT(options.compress), NULL, "compress samples and switches"},
    {"no-buildid-cache", 'N', OPTION_FLAG, AT(options.no_code_cache), NULL,
     "keep no copy of the code in ~/.debug"},
    {0},
};

static const struct option target_options[] = {
    {"pid", 'p', OPTION_NUMBERS, AT(options.pids), "PID,...", "attach to running processes"},
    {"cpu", 'C', OPTION_NUMBERS, AT(options.cpus), "CPUS", "record all that runs on these CPUs"},
    {"all-cpus", 'a', OPTION_FLAG, AT(options.all_cpus), NULL, "record all that runs"},
    {0},
};

static const struct option go_options[] = {
    {"no-mark", 0, OPTION_FLAG, AT(options.no_mark), NULL,
     "run the command as it is, and infer its goroutine ids"},
    {"mark", 0, OPTION_FLAG, AT(options.mark), NULL,
     "with -p: mark it while recording, for real ids"},
    {0},
};

static const struct option content_options[] = {
    {"kernel", 0, OPTION_FLAG, AT(options.kernel), NULL, "trace the kernel too"},
    {"sched", 0, OPTION_FLAG, AT(options.sched), NULL,
     "record why threads stop, and who wakes them"},
    {"syscalls", 0, OPTION_FLAG, AT(options.syscalls), NULL, "record system calls and results"},
    {0},
};

static const struct option flight_options[] = {
    {"snapshot", 'S', OPTION_FLAG, AT(options.snapshot), NULL,
     "save only the last moments, on SIGUSR2, Ctrl-C or exit"},
    {"trigger", 0, OPTION_TEXT, AT(options.trigger), "FUNCTION",
     "also save when it is called, or FILE:LINE is reached"},
    {"slower-than", 0, OPTION_DURATION, AT(options.slower_than), "TIME",
     "only when a call of it takes this long"},
    {"max-snapshots", 0, OPTION_NUMBER, AT(options.max_snapshots), "N",
     "save up to N files (1); 0 for no limit"},
    {0},
};

static const struct option source_options[] = {
    {"timing", 0, OPTION_TEXT, AT(timing), "LEVEL", "hardware: none, coarse, normal or fine"},
    {"filter", 0, OPTION_TEXTS, AT(options.filters), "FUNCTION",
     "hardware: trace only inside it; repeatable"},
    {"terms", 0, OPTION_TEXT, AT(options.terms), "NAME=VALUE,...",
     "hardware: the driver's own settings, as for perf"},
    {"sink", 0, OPTION_TEXT, AT(options.sink), "NAME", "coresight: where the trace goes"},
    {"freq", 'F', OPTION_NUMBER, AT(options.frequency), "HZ", "sample: samples a second (3989)"},
    {"call-graph", 0, OPTION_TEXT, AT(call_graph), "METHOD", "sample: fp, dwarf[,BYTES] or lbr"},
    {"qemu", 0, OPTION_TEXT, AT(qemu), "PATH", "emulate: the QEMU to run"},
    {"emulate", 0, OPTION_TEXT, AT(variants), "NAME=VALUE,...", "emulate: vary the trace"},
    {0},
};

static const struct option board_options[] = {
    {"probe", 0, OPTION_TEXT, AT(probe), "HOST:PORT", "trace a board through this GDB server"},
    {"swo", 0, OPTION_TEXT, AT(swo), "HOST:PORT", "save the SWO stream that a server has here"},
    {"image", 0, OPTION_TEXT, AT(board.firmware), "FILE",
     "with those: the ELF that the board runs"},
    {"chip", 0, OPTION_TEXT, AT(board.chip), "NAME",
     "probe: a chip that needs more than its ROM table"},
    {"trace-buffer", 0, OPTION_TEXT, AT(board.buffer), "ADDRESS,SIZE",
     "probe: RAM for an MTB or an ETR; or a variable"},
    {"reset", 0, OPTION_FLAG, AT(board.resets), NULL, "probe: reset the board first"},
    {"board", 0, OPTION_TEXT, AT(board.machine), "NAME",
     "emulate: run firmware on a board, such as mps2-an385"},
    {"protocol", 0, OPTION_TEXT, AT(board.protocol), "NAME", "with --board: etm, mtb or itm"},
    {0},
};

static const char *const source_names[] = {
    [RECORD_HARDWARE] = "auto",
    [RECORD_PT] = "pt",
    [RECORD_CORESIGHT] = "coresight",
    [RECORD_SAMPLE] = "sample",
};

static const char *const timing_names[] = {
    [TIMING_NORMAL] = "normal",
    [TIMING_NONE] = "none",
    [TIMING_COARSE] = "coarse",
    [TIMING_FINE] = "fine",
};

/* Returns -1 if `name` is none of them. */
static int find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return (int)i;
    return -1;
}

/* As perf spells it: fp[,FRAMES], dwarf[,BYTES] or lbr. */
static bool parse_call_graph(const char *text, struct record_options *options)
{
    static const char *const methods[] = {
        [CALL_GRAPH_FP] = "fp", [CALL_GRAPH_DWARF] = "dwarf", [CALL_GRAPH_LBR] = "lbr"};
    const char *comma = strchrnul(text, ',');
    char *name = xstrndup(text, (size_t)(comma - text));
    int method = find_name(methods, COUNT_OF(methods), name);
    free(name);
    options->call_graph = (enum record_call_graph)GREATER(method, 0);
    uint64_t *limit = &options->call_graph_limit;
    return method >= 0 &&
           (!*comma || (method != CALL_GRAPH_LBR && text_parse_size(comma + 1, limit) && *limit &&
                        *limit <= MAX_STACK_BYTES));
}

/* The first option that the source has no use for, or NULL. */
static const char *misplaced_option(const struct record_arguments *arguments)
{
    const struct record_options *options = &arguments->options;
    bool emulated = arguments->is_emulated, sampled = options->source == RECORD_SAMPLE;
    bool software = emulated || sampled;
    const struct {
        const char *name;
        bool is_misplaced;
    } checks[] = {
        {"--qemu", !emulated && arguments->qemu},
        {"--emulate", !emulated && arguments->variants},
        {"--freq", !sampled && options->frequency},
        {"--mark", sampled && options->mark},
        {"--call-graph", !sampled && arguments->call_graph},
        {"--timing", software && arguments->timing},
        {"--filter", software && options->filters.count},
        {"--terms", software && options->terms},
        {"--sink", (software || options->source == RECORD_PT) && options->sink},
        {"--pid", emulated && options->pids.count},
        {"--cpu", emulated && options->cpus.count},
        {"--all-cpus", emulated && options->all_cpus},
        {"--buffer-size", emulated && options->buffer_size},
        {"--compress", emulated && options->compress},
        {"--kernel", emulated && options->kernel},
        {"--sched", emulated && options->sched},
        {"--syscalls", emulated && options->syscalls},
        {"--trigger", emulated && options->trigger},
        {"--snapshot", emulated && options->snapshot},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (checks[i].is_misplaced)
            return checks[i].name;
    return NULL;
}

static const char *contradiction(const struct record_options *options)
{
    bool cpu_wide = record_is_cpu_wide(options);
    if (!options->command && !options->pids.count && !cpu_wide)
        return "nothing to record: give a command after --, or -p, -C or -a";
    if (options->pids.count && cpu_wide)
        return "-p does not go with -C or -a";
    if ((options->trigger || options->filters.count) && (cpu_wide || options->pids.count > 1))
        return "--trigger and --filter need a command or one process";
    if (options->mark && options->no_mark)
        return "--mark does not go with --no-mark";
    if (options->mark && options->filters.count)
        return "--mark does not go with --filter, which leaves Go's scheduler out of the trace";
    if (options->mark && cpu_wide)
        return "--mark needs a command or -p";
    if (options->slower_than && !options->trigger)
        return "--slower-than needs --trigger";
    if (options->slower_than && locate_is_line(options->trigger))
        return "--slower-than times a function, and not a line";
    VECTOR_EACH (filter, &options->filters)
        if (locate_is_line(*filter))
            return "--filter takes a function, and not a line";
    if (options->max_snapshots != NOT_GIVEN && !options->snapshot)
        return "--max-snapshots needs --snapshot or --trigger";
    return options->buffer_size > MAX_BUFFER_SIZE ? "--buffer-size takes at most 2G" : NULL;
}

static int settle_arguments(const struct command *command, struct record_arguments *arguments)
{
    struct record_options *options = &arguments->options;
    arguments->is_emulated = strcmp(arguments->source, "emulate") == 0;
    int source = find_name(source_names, COUNT_OF(source_names), arguments->source);
    if (source < 0 && !arguments->is_emulated)
        return options_mistake(command,
                               "--source takes auto, pt, coresight, emulate or sample, not '%s'",
                               arguments->source);
    int timing = arguments->timing
                     ? find_name(timing_names, COUNT_OF(timing_names), arguments->timing)
                     : TIMING_NORMAL;
    if (timing < 0)
        return options_mistake(command, "--timing takes none, coarse, normal or fine, not '%s'",
                               arguments->timing);
    if (arguments->call_graph && !parse_call_graph(arguments->call_graph, options))
        return options_mistake(
            command, "--call-graph takes fp[,FRAMES], dwarf[,BYTES up to %d] or lbr, not '%s'",
            MAX_STACK_BYTES, arguments->call_graph);
    options->source = (enum record_source)GREATER(source, 0);
    options->timing = (enum record_timing)timing;
    options->snapshot |= options->trigger != NULL;
    const char *misplaced = misplaced_option(arguments), *mistake = contradiction(options);
    if (misplaced)
        return options_mistake(command, "%s does not go with --source=%s", misplaced,
                               arguments->source);
    if (mistake)
        return options_mistake(command, "%s", mistake);
    if (options->max_snapshots == NOT_GIVEN)
        options->max_snapshots = 1;
    return EXIT_DONE;
}

/* The first option that is set, of a table, unless `allowed` lists it. */
static const char *find_given(const struct option *table, const struct record_arguments *arguments,
                              const char *allowed)
{
    for (const struct option *option = table; option->name; option++) {
        const char *value = (const char *)arguments + option->offset;
        uint64_t number = 0;
        memcpy(&number, value, option->type == OPTION_FLAG ? sizeof(bool) : sizeof number);
        if (!option_is_among(option, allowed) && number &&
            !(option->offset == AT(options.max_snapshots) && number == NOT_GIVEN))
            return option->name;
    }
    return NULL;
}

static int record_firmware(const struct command *command, struct record_arguments *arguments,
                           const struct option_group *groups)
{
    static const char *const names[] = {"--probe", "--swo", "--board"};
    static const char *const allowed[] = {
        " source output duration trigger probe image chip trace-buffer reset ",
        " source output duration swo image ",
        " source output duration trigger board protocol qemu emulate ",
    };
    const struct record_options *options = &arguments->options;
    struct board_options *board = &arguments->board;
    enum board_way way = arguments->probe ? BOARD_BY_PROBE
                         : arguments->swo ? BOARD_BY_SWO
                                          : BOARD_BY_EMULATION;
    for (; groups->title; groups++) {
        const char *misplaced = find_given(groups->options, arguments, allowed[way]);
        if (misplaced)
            return options_mistake(command, "--%s does not go with %s", misplaced, names[way]);
    }
    bool is_emulated = way == BOARD_BY_EMULATION;
    if (strcmp(arguments->source, is_emulated ? "emulate" : "auto") != 0)
        return options_mistake(command,
                               is_emulated ? "%s needs --source=emulate" : "%s takes no --source",
                               names[way]);
    if (is_emulated ? !options->command || options->command[1] : options->command != NULL)
        return options_mistake(command,
                               is_emulated ? "%s takes one ELF file after --"
                                           : "%s takes its firmware with --image, and no command",
                               names[way]);
    if (way == BOARD_BY_PROBE && !board->firmware)
        return options_mistake(command, "--probe needs --image FIRMWARE");
    board->server = arguments->probe ? arguments->probe : arguments->swo;
    board->firmware = is_emulated ? options->command[0] : board->firmware;
    board->trigger = options->trigger;
    board->duration = options->duration;
    board->qemu = arguments->qemu;
    board->variants = arguments->variants;
    return record_board(way, board, options->output);
}

static int exit_code_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static int record_emulated(const struct record_arguments *arguments)
{
    const struct emulate_options options = {.command = arguments->options.command,
                                            .output = arguments->options.output,
                                            .qemu = arguments->qemu,
                                            .variants = arguments->variants,
                                            .keeps_code = !arguments->options.no_code_cache,
                                            .marks = !arguments->options.no_mark,
                                            .duration = arguments->options.duration};
    struct emulate_result result;
    struct warnings warnings = {0};
    struct error error;
    bool recorded = emulate_record(&options, &result, &warnings, &error);
    message_warnings(&warnings);
    if (!recorded)
        return message_error(&error);
    message_note("wrote %s: %s of trace, emulated by QEMU; its times are not real", options.output,
                 text_size(result.trace_bytes).text);
    return exit_code_of(result.wait_status);
}

static void announce_start(const struct record_options *options)
{
    if (options->trigger)
        message_note("recording; waiting for %s%s%s, or for 'kill -USR2 %d'", options->trigger,
                     options->slower_than ? " to take over " : "",
                     options->slower_than ? text_duration(options->slower_than).text : "",
                     getpid());
    else if (options->snapshot)
        message_note("recording; save the last moments with Ctrl-C or 'kill -USR2 %d'", getpid());
    else if (!options->command)
        message_note("recording; stop with Ctrl-C");
}

static void announce_cause(const struct record_options *options, const struct saved_file *saved)
{
    static const char *const causes[] = {
        [SAVED_AT_EXIT] = "the program ended",  [SAVED_AT_CRASH] = "a signal killed the program",
        [SAVED_AT_DEADLINE] = "the time is up", [SAVED_ON_INTERRUPT] = "interrupted",
        [SAVED_ON_REQUEST] = "got SIGUSR2",
    };
    if (saved->cause != SAVED_ON_TRIGGER)
        message_note("snapshot: %s%s", causes[saved->cause],
                     options->trigger ? "; the trigger did not fire" : "");
    else if (options->slower_than)
        message_note("snapshot: %s took %s on thread %d", options->trigger,
                     text_duration(saved->hit.duration).text, saved->hit.tid);
    else
        message_note("snapshot: thread %d %s %s", saved->hit.tid,
                     locate_is_line(options->trigger) ? "reached" : "called", options->trigger);
}

static void announce_file(const struct record_options *options, enum record_source source,
                          const struct saved_file *saved)
{
    char content[96];
    if (source == RECORD_SAMPLE)
        snprintf(content, sizeof content, "%s %s samples, not a branch trace",
                 text_count(saved->samples).text,
                 options->call_graph == CALL_GRAPH_LBR ? "cycle" : "timer");
    else
        snprintf(content, sizeof content, "%s of %s trace", text_size(saved->trace_bytes).text,
                 source == RECORD_PT ? "Intel PT" : "CoreSight");
    if (options->snapshot)
        announce_cause(options, saved);
    uint64_t covered = saved->covers.least;
    message_note("wrote %s (%s): %s; it covers %s%s%s", saved->path, text_size(saved->size).text,
                 content, covered && covered != saved->covers.most ? "at least " : "",
                 options->snapshot && covered ? "the last " : "",
                 covered ? text_duration(covered).text : "a time that it cannot tell");
}

static int record_natively(const struct record_options *options)
{
    struct warnings warnings = {0};
    struct error error;
    struct recorder *recorder = recorder_start(options, &warnings, &error);
    message_warnings(&warnings);
    if (!recorder)
        return message_error(&error);
    announce_start(options);
    bool written = true;
    while (!recorder_is_done(recorder)) {
        struct saved_file saved;
        written = recorder_save_next(recorder, &saved, &error);
        if (written && recorder_source(recorder) == RECORD_PT)
            overflows_warn(saved.path, &warnings);
        if (written)
            snapshot_reach_measure(&saved);
        message_warnings(&warnings);
        if (written)
            announce_file(options, recorder_source(recorder), &saved);
        else
            message_error(&error);
    }
    int wait_status = recorder_finish(recorder);
    return written ? exit_code_of(wait_status) : EXIT_FAILED;
}

static int record(const struct command *command, struct record_arguments *arguments,
                  const struct option_group *groups)
{
    if (arguments->probe || arguments->swo || arguments->board.machine)
        return record_firmware(command, arguments, groups);
    const char *misplaced = find_given(board_options, arguments, "");
    if (misplaced)
        return options_mistake(command, "--%s needs --probe or --board", misplaced);
    int exit_code = settle_arguments(command, arguments);
    if (exit_code)
        return exit_code;
    return arguments->is_emulated ? record_emulated(arguments)
                                  : record_natively(&arguments->options);
}

static int run(const struct command *command, int argc, char **argv)
{
    /* Parsing moves the words of `argv`. */
    char **command_line = xcalloc((size_t)argc + 2, sizeof *command_line);
    command_line[0] = "backtrail";
    memcpy(command_line + 1, argv, (size_t)argc * sizeof *argv);
    struct record_arguments arguments = {
        .source = "auto",
        .options = {.output = "perf.data",
                    .command_line = command_line,
                    .max_snapshots = NOT_GIVEN},
    };
    struct record_options *options = &arguments.options;
    const struct option_group groups[] = {
        {"Options", general_options, &arguments},
        {"Instead of a command", target_options, &arguments},
        {"Go programs", go_options, &arguments},
        {"The kernel", content_options, &arguments},
        {"Flight recorder", flight_options, &arguments},
        {"Microcontrollers", board_options, &arguments},
        {"For one source", source_options, &arguments},
        {0},
    };
    struct operands operands;
    int exit_code;
    if (options_parse(command, argc, argv, groups, OPERANDS_COMMAND, &operands, &exit_code)) {
        options->command = operands.count ? operands.words : NULL;
        exit_code = record(command, &arguments, groups);
    }
    vector_free(&options->pids);
    vector_free(&options->cpus);
    vector_free(&options->filters);
    free(command_line);
    return exit_code;
}

COMMAND("record", "[OPTIONS] (-- COMMAND... | -p PID | -C CPUS | -a | --probe HOST:PORT)",
        "Record the branches of a program or a board, or timer samples", run);
