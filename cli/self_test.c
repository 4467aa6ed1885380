#include "cli/self_test.h"

#include "base/files/file.h"
#include "base/files/temporary.h"
#include "base/memory.h"
#include "base/text.h"
#include "capture/emulate/emulate.h"
#include "cli/analysis.h"
#include "cli/message.h"
#include "cli/workload.h"

#include <errno.h>
#include <sys/stat.h>

struct checker {
    struct timeline_sink sink;
    const struct functions *functions;
    const struct workload_call *calls;
    size_t call_count;
    uint64_t addresses[STEPS];
    uint64_t program_size;
    bool is_sampled; /* then a call may show several times, between its samples */
    unsigned depth;
    size_t matched;
    bool has_strayed;
};

static enum workload_step step_of(const struct checker *checker, uint32_t id)
{
    const struct function *function = functions_get(checker->functions, id);
    enum workload_step step = 0;
    while (step < STEPS && !(function->image && function->address == checker->addresses[step] &&
                             image_file(function->image).left == checker->program_size))
        step++;
    return step;
}

static void check_events(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct checker *checker = (struct checker *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        bool is_frame = event->kind == TIMELINE_ENTER || event->kind == TIMELINE_LEAVE;
        enum workload_step step = is_frame ? step_of(checker, event->function) : STEPS;
        if (step == STEPS || checker->has_strayed)
            continue;
        if (event->kind == TIMELINE_LEAVE) {
            checker->depth--;
            continue;
        }
        const struct workload_call *next = &checker->calls[checker->matched];
        if (checker->matched < checker->call_count && next->step == step &&
            next->depth == checker->depth)
            checker->matched++;
        else
            checker->has_strayed = !checker->is_sampled;
        checker->depth++;
    }
}

static bool compare(struct self_test *test, struct analysis *analysis, const char *program,
                    struct error *error)
{
    struct stat status = {0};
    stat(program, &status);
    struct checker checker = {
        .sink = {check_events},
        .functions = analysis->timeline->functions,
        .program_size = (uint64_t)status.st_size,
        .is_sampled = recording_content(analysis->recording) == CONTENT_SAMPLES,
    };
    checker.calls = workload_calls(&checker.call_count);
    for (enum workload_step step = 0; step < STEPS; step++)
        checker.addresses[step] = workload_address(step);
    struct query query;
    bool is_open = query_open(&query, analysis->store, &analysis->view, error);
    if (is_open)
        query_play(&query, &checker.sink);
    query_close(&query);
    if (!is_open)
        return false;
    test->matched_calls = checker.matched;
    if (checker.matched == checker.call_count && !checker.has_strayed)
        return true;
    return error_set(error,
                     "self-test failed: the decoded calls are right only for the first %s of %s "
                     "(gaps: %s)",
                     text_count(checker.matched).text, text_count(checker.call_count).text,
                     text_count(analysis->gaps).text);
}

static bool record_workload(const struct self_test *test, char *const *command, const char *output,
                            struct warnings *warnings, struct error *error)
{
    int wait_status;
    if (test->emulate) {
        struct emulate_result result;
        if (!emulate_record(&(struct emulate_options){.command = command, .output = output},
                            &result, warnings, error))
            return false;
        wait_status = result.wait_status;
    } else {
        const struct record_options options = {
            .command = command, .output = output, .source = test->source};
        struct recorder *recorder = recorder_start(&options, warnings, error);
        if (!recorder)
            return false;
        struct saved_file saved;
        bool written = recorder_save_next(recorder, &saved, error);
        wait_status = recorder_finish(recorder);
        if (!written)
            return false;
    }
    return wait_status == 0 || error_set(error, "self-test failed: its workload did not finish");
}

static int check_recording(const struct command *command, struct self_test *test,
                           const char *program, const char *path)
{
    struct analysis analysis = {.no_index = true};
    struct error error;
    int exit_code = analysis_open(&analysis, command, path);
    if (exit_code == EXIT_DONE)
        exit_code = analysis_load(&analysis);
    if (exit_code == EXIT_DONE && !compare(test, &analysis, program, &error))
        exit_code = message_error(&error);
    if (exit_code != EXIT_DONE)
        message_note("kept %s: please send it, after 'backtrail pack', with a bug report", path);
    return analysis_close(&analysis, exit_code);
}

int self_test_run(const struct command *command, struct self_test *test)
{
    char *workload = !test->emulate && test->source == RECORD_SAMPLE ? "phases" : "calls";
    workload_run(workload);
    workload_calls(&test->expected_calls);

    struct warnings warnings = {0};
    struct error error;
    char *program = realpath("/proc/self/exe", NULL);
    char *folder = xasprintf("%s/backtrail-self-test-XXXXXX", file_scratch_folder());
    bool has_folder = temporary_folder(folder) || file_scratch_failed(&error);
    char *path = xasprintf("%s/perf.data", folder);
    bool recorded =
        has_folder && (program || error_set(&error, "/proc/self/exe: %s", strerror(errno))) &&
        record_workload(test, (char *[]){program, "doctor", "--workload", workload, NULL}, path,
                        &warnings, &error);
    message_warnings(&warnings);
    int exit_code =
        recorded ? check_recording(command, test, program, path) : message_error(&error);
    if (has_folder)
        (recorded && exit_code != EXIT_DONE ? temporary_keep : temporary_remove)(folder);
    free(path);
    free(folder);
    free(program);
    return exit_code;
}
