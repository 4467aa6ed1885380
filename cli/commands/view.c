#include "cli/analysis.h"
#include "cli/message.h"
#include "serve/viewer/viewer.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>

struct view_options {
    uint64_t port;
    bool no_open, show_runtime, show_inlined;
};

#define AT(field) offsetof(struct view_options, field)

static const struct option option_table[] = {
    {"listen", 0, OPTION_NUMBER, AT(port), "PORT",
     "the port of 127.0.0.1 to serve on (any free one)"},
    {"no-open", 0, OPTION_FLAG, AT(no_open), NULL,
     "only print the address; do not start a browser"},
    {"show-runtime", 0, OPTION_FLAG, AT(show_runtime), NULL,
     "show Go's wrappers and scheduler frames"},
    {"inline", 0, OPTION_FLAG, AT(show_inlined), NULL, "show inlined calls as frames"},
    {0},
};

/* In a session of its own, the browser outlives a Ctrl-C, and one for terminals finds none. */
static void open_browser(const char *url)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        posix_spawn_file_actions_addopen(&actions, descriptor, "/dev/null", O_RDWR, 0);
    pid_t child;
    if (posix_spawnp(&child, "xdg-open", &actions, &attributes,
                     (char *[]){"xdg-open", (char *)url, NULL}, environ) != 0)
        message_note("xdg-open is not installed, so open that address in a browser yourself");
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
}

static int stop_pipe[2];

static void note_signal(int number)
{
    (void)!write(stop_pipe[1], &number, 1);
}

/* The server's threads are already running, so any of them may get the signal. */
static void wait_for_signal(void)
{
    if (pipe2(stop_pipe, O_CLOEXEC) != 0)
        return;
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    message_note("serving; stop with Ctrl-C");
    (void)!read(stop_pipe[0], &(char){0}, 1);
}

static int serve(struct analysis *analysis, const struct view_options *options)
{
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    struct viewer *viewer =
        viewer_start(analysis->recording->name, (uint16_t)options->port, &error);
    if (!viewer)
        return message_error(&error);
    puts(viewer_url(viewer));
    fflush(stdout);
    if (!options->no_open)
        open_browser(viewer_launch_url(viewer));
    analysis->listener = (struct progress_listener){viewer_show_progress, viewer};
    int exit_code = analysis_load(analysis);
    if (!exit_code && !viewer_show(viewer, analysis->store, options->show_runtime, &error))
        exit_code = message_error(&error);
    if (!exit_code)
        wait_for_signal();
    viewer_stop(viewer);
    return exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct analysis analysis = {0};
    struct view_options options = {0};
    struct option decoding[5] = {0};
    options_copy(decoding, decoding_option_table, " decoder jobs no-index go-trace ");
    const struct option_group groups[] = {{"Options", option_table, &options},
                                          {"Input", input_option_table, &analysis.input},
                                          {"Decoding", decoding, &analysis},
                                          {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        return analysis_close(&analysis, exit_code);
    analysis.view.shows_runtime = options.show_runtime;
    analysis.options.has_inlined = options.show_inlined;
    exit_code = options.port > UINT16_MAX
                    ? options_mistake(command, "--listen takes a port up to %d", UINT16_MAX)
                    : analysis_open(&analysis, command, operands.words[0]);
    return analysis_close(&analysis, exit_code ? exit_code : serve(&analysis, &options));
}

COMMAND("view", "[INPUT] [--listen PORT] [--no-open]", "Explore a whole recording in the browser",
        run);
