#include "cli/self_test.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/temporary.h"
#include "base/text.h"
#include "capture/emulate/emulate.h"
#include "cli/analysis.h"
#include "cli/message.h"

#include <errno.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

/* No compiler may merge, inline or clone the workload, or leave out its frames. */
#ifdef __clang__
#define WORKLOAD __attribute__((noinline, optnone, no_sanitize("address", "undefined"))) static
#else
#define WORKLOAD __attribute__((noipa, optimize("O0"), no_sanitize("address", "undefined"))) static
#endif

enum step {
    STEP_ROOT,
    STEP_LEFT,
    STEP_RIGHT,
    STEP_LEAF,
    STEPS
};

enum {
    ROUNDS = 100,
    MAX_DEPTH = 8,
    MAX_CALLS = 1 + ROUNDS * (2 << MAX_DEPTH),
    PHASE_ITERATIONS = 30000000,
};

struct call {
    uint8_t step, depth;
};

/* The workload keeps its own account of its calls. */
static struct {
    struct call calls[MAX_CALLS];
    size_t count;
    uint32_t random;
    unsigned iterations; /* that each call lingers for, to be sampled */
    void *volatile frame;
} account;

#define NOTE_CALL(step, depth)                                                                     \
    do {                                                                                           \
        account.calls[account.count++] = (struct call){step, (uint8_t)(depth)};                    \
        account.random = account.random * 1664525 + 1013904223;                                    \
        for (unsigned i = 0; i <= account.iterations; i++)                                         \
            account.frame = __builtin_frame_address(0);                                            \
    } while (0)

WORKLOAD void left(unsigned depth);
WORKLOAD void right(unsigned depth);
WORKLOAD void leaf(unsigned depth);

static void (*const choices[])(unsigned) = {left, right, left, leaf};

WORKLOAD void leaf(unsigned depth)
{
    NOTE_CALL(STEP_LEAF, depth);
}

WORKLOAD void left(unsigned depth)
{
    NOTE_CALL(STEP_LEFT, depth);
    if (depth < MAX_DEPTH && !account.iterations)
        choices[account.random >> 30](depth + 1);
    leaf(depth + 1);
}

WORKLOAD void right(unsigned depth)
{
    NOTE_CALL(STEP_RIGHT, depth);
    for (unsigned i = 0; i < 2 && depth < MAX_DEPTH && !account.iterations; i++)
        choices[account.random >> 30](depth + 1);
}

WORKLOAD void root(unsigned rounds)
{
    NOTE_CALL(STEP_ROOT, 0);
    for (unsigned i = 0; i < rounds; i++) {
        left(1);
        right(1);
    }
}

bool self_test_workload(const char *name)
{
    bool is_for_samples = strcmp(name, "phases") == 0;
    if (!is_for_samples && strcmp(name, "calls") != 0)
        return false;
    account.count = account.random = 0;
    account.iterations = is_for_samples ? PHASE_ITERATIONS : 0;
    root(is_for_samples ? 1 : ROUNDS);
    return true;
}

struct checker {
    struct timeline_sink sink;
    const struct functions *functions;
    uint64_t addresses[STEPS]; /* as linked, since an installed program has no symbols */
    uint64_t program_size;
    bool is_sampled; /* then a call may show several times, between its samples */
    unsigned depth;
    size_t matched;
    bool has_strayed;
};

static enum step step_of(const struct checker *checker, uint32_t id)
{
    const struct function *function = functions_get(checker->functions, id);
    enum step step = 0;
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
        enum step step = is_frame ? step_of(checker, event->name) : STEPS;
        if (step == STEPS || checker->has_strayed)
            continue;
        if (event->kind == TIMELINE_LEAVE) {
            checker->depth--;
            continue;
        }
        const struct call *next = &account.calls[checker->matched];
        if (checker->matched < account.count && next->step == step && next->depth == checker->depth)
            checker->matched++;
        else
            checker->has_strayed = !checker->is_sampled;
        checker->depth++;
    }
}

static int take_program_bias(struct dl_phdr_info *object, size_t size, void *bias)
{
    (void)size;
    *(uintptr_t *)bias = object->dlpi_addr;
    return 1;
}

static bool compare(struct self_test *test, struct analysis *analysis, const char *program,
                    struct error *error)
{
    uintptr_t bias = 0;
    dl_iterate_phdr(take_program_bias, &bias);
    struct stat status = {0};
    stat(program, &status);
    struct checker checker = {
        .sink = {check_events},
        .functions = analysis->timeline->functions,
        .addresses = {(uintptr_t)root - bias, (uintptr_t)left - bias, (uintptr_t)right - bias,
                      (uintptr_t)leaf - bias},
        .program_size = (uint64_t)status.st_size,
        .is_sampled = analysis->recording->source == SOURCE_SAMPLE,
    };
    if (!view_play(analysis->timeline, &analysis->view, &analysis->plan,
                   (struct timeline_sink *[]){&checker.sink}, 1, error))
        return false;
    test->matched_calls = checker.matched;
    if (checker.matched == account.count && !checker.has_strayed)
        return true;
    return error_set(error,
                     "self-test failed: the decoded calls are right only for the first %s of %s "
                     "(gaps: %s)",
                     text_count(checker.matched).text, text_count(account.count).text,
                     text_count(totals_gap_count(&analysis->totals)).text);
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
    struct analysis analysis = {.wanted.want_frames = true};
    struct error error;
    int exit_code = analysis_open(&analysis, command, path);
    if (exit_code == EXIT_DONE)
        exit_code = analysis_run(&analysis);
    if (exit_code == EXIT_DONE && !compare(test, &analysis, program, &error))
        exit_code = message_error(&error);
    if (exit_code != EXIT_DONE)
        message_note("kept %s: please send it, after 'backtrail pack', with a bug report", path);
    return analysis_close(&analysis, exit_code);
}

int self_test_run(const struct command *command, struct self_test *test)
{
    char *workload = !test->emulate && test->source == RECORD_SAMPLE ? "phases" : "calls";
    self_test_workload(workload);
    test->expected_calls = account.count;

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
