/* The command's input and decoding options, by name. */
#include "base/memory.h"
#include "base/text.h"
#include "library/trace.h"

#define AT(field) offsetof(struct trace_options, field)

enum value_kind {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_TEXTS,
    VALUE_NUMBER,
};

static const struct named_option {
    const char *name;
    enum value_kind kind;
    size_t offset;
} named_options[] = {
    {"input", VALUE_TEXT, AT(input.path)},
    {"image", VALUE_TEXTS, AT(input.images)},
    {"symfs", VALUE_TEXT, AT(input.symfs)},
    {"event", VALUE_TEXT, AT(input.event)},
    {"etm", VALUE_TEXTS, AT(input.etm)},
    {"core", VALUE_TEXT, AT(input.core)},
    {"address-filter", VALUE_TEXT, AT(input.address_filter)},
    {"write-pointer", VALUE_TEXT, AT(input.write_pointer)},
    {"protocol", VALUE_TEXT, AT(input.protocol)},
    {"fault", VALUE_TEXT, AT(input.fault)},
    {"task-watch", VALUE_TEXT, AT(input.task_watch)},
    {"clock-hz", VALUE_NUMBER, AT(input.clock_hz)},
    {"go-trace", VALUE_TEXT, AT(go_trace)},
    {"decoder", VALUE_TEXT, AT(decoder)},
    {"jobs", VALUE_NUMBER, AT(jobs)},
    {"no-index", VALUE_NONE, AT(no_index)},
    {"inline", VALUE_NONE, AT(has_inlined)},
    {"show-runtime", VALUE_NONE, AT(shows_runtime)},
};

static enum bt_status keep_text(struct bt_trace *trace)
{
    const struct named_option *option = &named_options[trace->number];
    void *member = (char *)&trace->options + option->offset;
    const char *text =
        string_table_text(&trace->texts, string_table_intern(&trace->texts, trace->text));
    free(trace->text);
    if (option->kind == VALUE_TEXT)
        *(const char **)member = text;
    else
        vector_push((__typeof__(trace->options.input.images) *)member, text);
    return BT_OK;
}

static enum bt_status set(struct bt_trace *trace, const struct named_option *option,
                          const char *value)
{
    void *member = (char *)&trace->options + option->offset;
    uint64_t number = 0;
    if (!value != (option->kind == VALUE_NONE))
        return trace_fail(trace, BT_BAD_ARGUMENT, "'%s' takes %s value", option->name,
                          value ? "no" : "a");
    if (!value) {
        *(bool *)member = true;
        return BT_OK;
    }
    if ((option->kind == VALUE_NUMBER && !text_parse_number(value, &number)) ||
        (option->offset == AT(jobs) && number > WORKERS_MAX) ||
        (option->offset == AT(decoder) && strcmp(value, "auto") != 0 &&
         strcmp(value, "reference") != 0))
        return trace_fail(trace, BT_BAD_ARGUMENT, "'%s' cannot be '%s'", option->name, value);
    if (option->kind == VALUE_NUMBER) {
        *(uint64_t *)member = number;
        return BT_OK;
    }
    trace->number = (uint32_t)(option - named_options);
    trace->text = strdup(value);
    return trace->text ? trace_run(trace, keep_text)
                       : trace_fail(trace, BT_BROKEN, "out of memory");
}

enum bt_status bt_trace_set(struct bt_trace *trace, const char *option, const char *value)
{
    if (trace->crew.is_broken)
        return trace_outcome(trace, false);
    if (trace->recording)
        return trace_fail(trace, BT_BAD_ARGUMENT, "the trace is already open");
    for (size_t i = 0; i < COUNT_OF(named_options); i++)
        if (strcmp(option, named_options[i].name) == 0)
            return set(trace, &named_options[i], value);
    return trace_fail(trace, BT_BAD_ARGUMENT, "there is no option '%s'", option);
}
