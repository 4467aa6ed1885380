#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "capture/live/checkup.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/self_test.h"
#include "cli/workload.h"

struct doctor_arguments {
    bool json, self_test;
    const char *source, *workload;
};

#define AT(field) offsetof(struct doctor_arguments, field)

static const struct option option_table[] = {
    {"json", 0, OPTION_FLAG, AT(json), NULL, "print for scripts"},
    {"self-test", 0, OPTION_FLAG, AT(self_test), NULL,
     "record a built-in workload, and check its decoded calls"},
    {"source", 0, OPTION_TEXT, AT(source), "NAME", "test this source, not the best one"},
    {"workload", 0, OPTION_TEXT, AT(workload), "calls|phases",
     "only run what the self-test records"},
    {0},
};

static const char *const status_names[] = {
    [FINDING_OK] = "ok",
    [FINDING_LIMITED] = "limited",
    [FINDING_MISSING] = "missing",
};

static const struct tested_source {
    const char *name, *title;
    struct self_test test;
} sources[] = {
    {"pt", "Intel PT hardware", {.source = RECORD_PT}},
    {"coresight", "CoreSight hardware", {.source = RECORD_CORESIGHT}},
    {"emulate", "emulation, not hardware", {.emulate = true}},
    {"sample", "timer samples, not a branch trace", {.source = RECORD_SAMPLE}},
};

/* NULL if nothing works. */
static const char *best_source(const struct checkup *checkup)
{
    if (checkup->can_trace)
        return checkup->hardware == RECORD_PT ? "pt" : "coresight";
    return checkup->can_emulate ? "emulate" : checkup->can_sample ? "sample" : NULL;
}

static void print_text(const struct checkup *checkup, struct buffer *out)
{
    VECTOR_EACH (finding, &checkup->findings) {
        size_t start = out->size;
        buffer_printf(out, "%-14s %-8s ", finding->key, status_names[finding->status]);
        for (uint8_t *at = out->bytes + start; at < out->bytes + out->size; at++)
            *at = *at == '_' ? ' ' : *at;
        text_append_harmless(out, finding->text.message);
        for (char *rest = finding->text.hint; rest && *rest;) {
            buffer_printf(out, "\n%24s- ", "");
            text_append_harmless(out, strsep(&rest, "\n"));
        }
        buffer_u8(out, '\n');
    }
    if (best_source(checkup))
        buffer_printf(out, "\nThe best source here is --source=%s. Try it with --self-test.\n",
                      best_source(checkup));
    else
        buffer_text(out, "\nNothing can be recorded here yet.\n");
}

static void print_json(const struct checkup *checkup, struct buffer *out)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_string(&json, "best_source", best_source(checkup));
    json_begin_object(&json, "checks");
    VECTOR_EACH (finding, &checkup->findings) {
        json_begin_object(&json, finding->key);
        json_string(&json, "status", status_names[finding->status]);
        json_string(&json, "detail", finding->text.message);
        json_begin_array(&json, "hints");
        for (char *rest = finding->text.hint; rest && *rest;)
            json_string(&json, NULL, strsep(&rest, "\n"));
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_object(&json);
    json_end_object(&json);
}

static int test_source(const struct command *command, const char *name, bool as_json)
{
    const struct tested_source *source = sources;
    while (source < sources + COUNT_OF(sources) && strcmp(source->name, name) != 0)
        source++;
    if (source == sources + COUNT_OF(sources))
        return options_mistake(command, "--source takes pt, coresight, emulate or sample, not '%s'",
                               name);
    struct self_test test = source->test;
    int exit_code = self_test_run(command, &test);
    struct buffer out = {0};
    if (as_json) {
        struct json json = {.out = &out};
        json_begin_object(&json, NULL);
        json_string(&json, "source", name);
        json_bool(&json, "passed", exit_code == EXIT_DONE);
        json_number(&json, "expected_calls", test.expected_calls);
        json_number(&json, "matched_calls", test.matched_calls);
        json_end_object(&json);
    } else if (exit_code == EXIT_DONE) {
        buffer_printf(&out, "Self-test passed on %s: all %s calls came back in order.\n",
                      source->title, text_count(test.matched_calls).text);
    }
    return message_result(&out) == EXIT_DONE ? exit_code : EXIT_FAILED;
}

/* Trace hardware that cannot be opened must fail the test, not give way to another source. */
static const char *source_to_test(const struct checkup *checkup)
{
    if (checkup->hardware != RECORD_SAMPLE)
        return checkup->hardware == RECORD_PT ? "pt" : "coresight";
    return checkup->can_emulate ? "emulate" : "sample";
}

static int run(const struct command *command, int argc, char **argv)
{
    struct doctor_arguments arguments = {0};
    const struct option_group groups[] = {{"Options", option_table, &arguments}, {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, 0, &operands, &exit_code))
        return exit_code;
    if (arguments.workload)
        return workload_run(arguments.workload)
                   ? EXIT_DONE
                   : options_mistake(command, "--workload takes calls or phases, not '%s'",
                                     arguments.workload);
    if (arguments.source)
        return arguments.self_test ? test_source(command, arguments.source, arguments.json)
                                   : options_mistake(command, "--source needs --self-test");
    struct checkup checkup;
    checkup_run(&checkup);
    if (arguments.self_test) {
        exit_code = test_source(command, source_to_test(&checkup), arguments.json);
    } else {
        struct buffer out = {0};
        (arguments.json ? print_json : print_text)(&checkup, &out);
        exit_code = message_result(&out);
    }
    vector_free(&checkup.findings);
    return exit_code;
}

COMMAND("doctor", "[OPTIONS]", "Show what this machine can record, and how to fix the rest", run);
