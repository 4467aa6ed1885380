#include "decode/perfdata/tracepoints.h"

#include "base/fatal.h"
#include "base/memory.h"

#include <regex.h>
#include <traceevent/event-parse.h>

enum {
    MAX_FORMAT_SIZE = 16 * 1024,
    /* In prev_state, the bits below 0x100 are the reasons to wait; 0x100 marks a preemption. */
    STATE_WAITING = 0xff,
    STATE_DEAD = 0x30,
    FLAGS_INTERRUPT = 0x18, /* hard or soft */
};

#define WORD "[a-z_][a-z0-9_]*"
#define PLAIN_LINE                                                                                 \
    "^(name: " WORD "|ID: [0-9]+|format:|\tfield:(" WORD " )+" WORD                                \
    ";\toffset:[0-9]+;\tsize:[1248];(\tsigned:[01];)?)?$"

struct field {
    uint32_t offset, size; /* `size` is 0 if the tracepoint lacks it */
};

struct tracepoint {
    enum tracepoint_kind kind;
    char *syscall;
    struct field own_tid, flags, other_tid, state, number, result;
};

struct tracepoints {
    regex_t plain_line;
    VECTOR(struct tracepoint) list;
    struct map by_id; /* an index, plus 1 */
    struct map tids;  /* from the kernel's own to the recorder's, where those differ */
};

static struct field field_of(struct tep_event *event, const char *name)
{
    const struct tep_format_field *field = tep_find_any_field(event, name);
    if (!field || field->offset < 0 || field->size < 1 || field->size > 8)
        return (struct field){0};
    return (struct field){(uint32_t)field->offset, (uint32_t)field->size};
}

static struct tracepoint classify(struct tep_event *event)
{
    const char *name = event->name;
    struct tracepoint point = {.own_tid = field_of(event, "common_pid"),
                               .flags = field_of(event, "common_flags")};
    if (strcmp(name, "sched_switch") == 0) {
        point.kind = TRACEPOINT_SWITCH;
        point.other_tid = field_of(event, "next_pid");
        point.state = field_of(event, "prev_state");
    } else if (text_starts_with(name, "sched_wakeup") || strcmp(name, "sched_waking") == 0) {
        point.kind = TRACEPOINT_WAKEUP;
        point.other_tid = field_of(event, "pid");
    } else if (text_starts_with(name, "sys_enter") || text_starts_with(name, "sys_exit")) {
        bool enters = text_starts_with(name, "sys_enter");
        const char *rest = name + strlen(enters ? "sys_enter" : "sys_exit");
        point.kind = enters ? TRACEPOINT_SYSCALL_ENTER : TRACEPOINT_SYSCALL_EXIT;
        point.syscall = *rest ? xstrdup(rest + 1) : NULL;
        point.number = field_of(event, *rest ? "__syscall_nr" : "id");
        point.result = field_of(event, "ret");
    }
    return point;
}

/* libtraceevent does not parse damaged expressions safely. Only plain numeric fields matter here,
 * so it is given no arrays and an empty print format. The caller frees the result. */
static char *plain_format(const regex_t *plain_line, struct cursor format)
{
    char *copy = xstrndup((const char *)format.at, format.left);
    struct buffer text = {0};
    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n");
        if (regexec(plain_line, line, 0, NULL, 0) == 0)
            buffer_printf(&text, "%s\n", line);
    }
    free(copy);
    buffer_text(&text, "print fmt: \"\"\n");
    return buffer_string(&text);
}

static void read_format(struct tracepoints *tracepoints, const char *system, struct cursor format)
{
    if (!format.left || format.left > MAX_FORMAT_SIZE)
        return;
    char *text = plain_format(&tracepoints->plain_line, format);
    struct tep_handle *parser = tep_alloc();
    struct tep_event *event = NULL;
    if (parser && tep_parse_format(parser, &event, text, strlen(text), system) == 0) {
        struct tracepoint point = classify(event);
        if (point.kind != TRACEPOINT_OTHER) {
            vector_push(&tracepoints->list, point);
            map_set(&tracepoints->by_id, (uint64_t)event->id, 0, tracepoints->list.count);
        }
    }
    tep_free(parser);
    free(text);
}

static struct cursor take_file(struct cursor *data)
{
    return cursor_take(data, cursor_u64(data));
}

/* The layout is that of trace.dat version 6. Returns false if the data is missing or cut. */
static bool read_formats(struct tracepoints *tracepoints, struct cursor data)
{
    cursor_bytes(&data, 10); /* magic */
    cursor_string(&data);    /* version */
    cursor_bytes(&data, 6);  /* byte order, size of a long, size of a page */
    for (int headers = 2; headers--;) {
        cursor_string(&data);
        take_file(&data);
    }
    for (uint32_t ftrace_formats = cursor_u32(&data); ftrace_formats-- && !data.overrun;)
        take_file(&data);
    for (uint32_t systems = cursor_u32(&data); systems-- && !data.overrun;) {
        const char *system = cursor_string(&data);
        bool wanted = strcmp(system, "sched") == 0 || strcmp(system, "syscalls") == 0 ||
                      strcmp(system, "raw_syscalls") == 0;
        for (uint32_t formats = cursor_u32(&data); formats-- && !data.overrun;) {
            struct cursor format = take_file(&data);
            if (wanted)
                read_format(tracepoints, system, format);
        }
    }
    return !data.overrun;
}

static int64_t read_field(struct cursor raw, struct field field, int64_t fallback)
{
    struct cursor bytes = cursor_slice(raw, field.offset, field.size);
    if (!bytes.left)
        return fallback;
    unsigned spare_bits = 64 - 8 * field.size;
    return (int64_t)(cursor_number(&bytes, field.size) << spare_bits) >> spare_bits;
}

static const struct tracepoint *tracepoint_of(const struct tracepoints *tracepoints,
                                              const struct perf_sample *sample)
{
    if (!tracepoints || !sample->raw.left || sample->event->attr.type != PERF_TYPE_TRACEPOINT)
        return NULL;
    uint64_t number = map_get(&tracepoints->by_id, sample->event->attr.config, 0);
    return number ? &tracepoints->list.items[number - 1] : NULL;
}

/* A recorder in a PID namespace numbers threads in its own way, but the fields of a tracepoint do
 * not. Each hit gives both numbers for the thread that made it. */
static void learn_tids(struct tracepoints *tracepoints, const struct perfdata *perfdata)
{
    struct perf_record record;
    struct perf_sample sample;
    for (struct record_iterator at = {.perfdata = perfdata}; record_next(&at, &record);) {
        if (record.type != PERF_RECORD_SAMPLE || !record_sample(perfdata, &record, &sample))
            continue;
        const struct tracepoint *point = tracepoint_of(tracepoints, &sample);
        int64_t kernel_tid = point ? read_field(sample.raw, point->own_tid, 0) : 0;
        if (kernel_tid > 0 && sample.tid > 0 && kernel_tid != sample.tid)
            map_set(&tracepoints->tids, (uint64_t)kernel_tid, 0, (uint64_t)sample.tid);
    }
}

static int32_t recorded_tid(const struct tracepoints *tracepoints, int64_t kernel_tid)
{
    if (!tracepoints->tids.count || kernel_tid <= 0)
        return (int32_t)kernel_tid;
    uint64_t tid = map_get(&tracepoints->tids, (uint64_t)kernel_tid, 0);
    return tid ? (int32_t)tid : -1;
}

struct tracepoints *tracepoints_read(const struct perfdata *perfdata, struct warnings *warnings)
{
    bool has_any = false;
    VECTOR_EACH (event, &perfdata->events)
        has_any |= event->attr.type == PERF_TYPE_TRACEPOINT;
    if (!has_any)
        return NULL;
    tep_set_loglevel(TEP_LOG_NONE);
    struct tracepoints *tracepoints = xcalloc(1, sizeof *tracepoints);
    if (regcomp(&tracepoints->plain_line, PLAIN_LINE, REG_EXTENDED | REG_NOSUB) != 0)
        fatal_out_of_memory();
    if (!read_formats(tracepoints, perfdata->features[PERF_FEATURE_TRACING_DATA]))
        warnings_add(warnings, NULL,
                     "%s lacks the formats of its tracepoints, so kernel events are left out",
                     perfdata->name);
    if (tracepoints->list.count) {
        learn_tids(tracepoints, perfdata);
        return tracepoints;
    }
    tracepoints_free(tracepoints);
    return NULL;
}

void tracepoints_free(struct tracepoints *tracepoints)
{
    if (!tracepoints)
        return;
    VECTOR_EACH (point, &tracepoints->list)
        free(point->syscall);
    vector_free(&tracepoints->list);
    regfree(&tracepoints->plain_line);
    map_free(&tracepoints->by_id);
    map_free(&tracepoints->tids);
    free(tracepoints);
}

struct tracepoint_hit tracepoints_decode(const struct tracepoints *tracepoints,
                                         const struct perf_sample *sample)
{
    const struct tracepoint *point = tracepoint_of(tracepoints, sample);
    if (!point)
        return (struct tracepoint_hit){0};
    int64_t state = read_field(sample->raw, point->state, 1);
    return (struct tracepoint_hit){
        .kind = point->kind,
        .other_tid = recorded_tid(tracepoints, read_field(sample->raw, point->other_tid, -1)),
        .preempted = !(state & STATE_WAITING),
        .exited = state & STATE_DEAD,
        .in_interrupt = read_field(sample->raw, point->flags, 0) & FLAGS_INTERRUPT,
        .syscall = point->syscall,
        .syscall_number = read_field(sample->raw, point->number, -1),
        .result = read_field(sample->raw, point->result, 0),
    };
}
