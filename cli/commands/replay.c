#include "base/memory.h"
#include "cli/analysis.h"
#include "cli/message.h"
#include "serve/gdb/server.h"
#include "serve/loopback.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define NO_PORT UINT64_MAX

struct replay_options {
    bool uses_stdio;
    uint64_t port;
};

static const struct option option_table[] = {
    {"stdio", 0, OPTION_FLAG, offsetof(struct replay_options, uses_stdio), NULL,
     "for GDB's 'target remote | backtrail replay --stdio'"},
    {"listen", 0, OPTION_NUMBER, offsetof(struct replay_options, port), "PORT",
     "wait for GDB on this port of 127.0.0.1; 0 for any"},
    {0},
};

static bool read_time(const struct timeline *timeline, const char *text, uint64_t *time)
{
    char *range_text = xasprintf("%s,", text);
    struct time_range range = {0};
    struct error error;
    bool is_read = time_range_parse(range_text, &range) &&
                   time_range_adapt(&range, timeline->recording, &error);
    *time = time_point_resolve(range.from, timeline->start, timeline->end);
    free(range_text);
    return is_read;
}

static int serve_port(struct gdb_session *session, uint16_t port)
{
    struct error error;
    int listener = loopback_listen(&port, &error);
    if (listener < 0)
        return message_error(&error);
    message_note("waiting for GDB: target remote 127.0.0.1:%u", port);
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    close(listener);
    gdb_session_serve(session, connection, connection);
    close(connection);
    return EXIT_DONE;
}

static int replay(struct analysis *analysis, const struct replay_options *options)
{
    struct error error;
    if (recording_content(analysis->recording) != CONTENT_BRANCHES) {
        protocol_of(analysis->recording, &error);
        return message_error(&error);
    }
    int exit_code = analysis_load(analysis);
    if (exit_code)
        return exit_code;
    struct gdb_server server = {analysis->store, &analysis->view, read_time};
    struct gdb_session *session = gdb_session_new(&server, &error);
    if (!session)
        return message_error(&error);
    VECTOR_EACH (caveat, &analysis->timeline->caveats)
        message_note("note: %s", string_table_text(&analysis->timeline->strings, *caveat));
    if (analysis->recording->fault)
        message_note("the fault: %s", analysis->recording->fault);
    message_note("a trace holds no data: stack addresses are made up, and variables are "
                 "unavailable. Try 'monitor help'.");
    signal(SIGPIPE, SIG_IGN);
    if (options->uses_stdio)
        gdb_session_serve(session, STDIN_FILENO, STDOUT_FILENO);
    else
        exit_code = serve_port(session, (uint16_t)options->port);
    gdb_session_free(session);
    return exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct analysis analysis = {0};
    struct replay_options options = {.port = NO_PORT};
    struct option decoding[4] = {0}, filters[3] = {0};
    options_copy(decoding, decoding_option_table, " decoder jobs no-index ");
    options_copy(filters, filter_option_table, " time pid ");
    const struct option_group groups[] = {{"Options", option_table, &options},
                                          {"Input", input_option_table, &analysis.input},
                                          {"Decoding", decoding, &analysis},
                                          {"Where to start", filters, &analysis},
                                          {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        return analysis_close(&analysis, exit_code);
    const char *input = operands.words[0] ? operands.words[0] : analysis.input.path;
    if (options.uses_stdio == (options.port != NO_PORT))
        exit_code = options_mistake(command, "give --stdio or --listen PORT");
    else if (!options.uses_stdio && options.port > UINT16_MAX)
        exit_code = options_mistake(command, "--listen takes a port up to %d", UINT16_MAX);
    else if (options.uses_stdio && input && strcmp(input, "-") == 0)
        exit_code = options_mistake(
            command, "with --stdio, standard input is GDB's: name the recording's file");
    else
        exit_code = analysis_open(&analysis, command, operands.words[0]);
    return analysis_close(&analysis, exit_code ? exit_code : replay(&analysis, &options));
}

COMMAND("replay", "[INPUT] (--stdio | --listen PORT)",
        "Let GDB step through a recording, forward and backward", run);
