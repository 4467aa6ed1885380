#include "export/gotrace/wire.h"

#include "base/memory.h"
#include "export/names.h"

#include <inttypes.h>

enum {
    MAX_VARINT = 10,
    MAX_EVENT = 1 + 5 * MAX_VARINT,
    FIRST_PC = 0x1000,
};

/* What each argument is: a number, a text or a stack. */
static const char argument_kinds[][5] = {
    [GO_EVENT_PROCS_CHANGE] = "ns",  [GO_EVENT_PROC_START] = "nn",
    [GO_EVENT_PROC_STATUS] = "nn",   [GO_EVENT_CREATE] = "nss",
    [GO_EVENT_START] = "nn",         [GO_EVENT_STOP] = "ts",
    [GO_EVENT_BLOCK] = "ts",         [GO_EVENT_UNBLOCK] = "nns",
    [GO_EVENT_SYSCALL_BEGIN] = "ns", [GO_EVENT_STATUS] = "nnn",
    [GO_EVENT_STW_BEGIN] = "ts",     [GO_EVENT_GC_BEGIN] = "ns",
    [GO_EVENT_GC_END] = "n",         [GO_EVENT_ASSIST_BEGIN] = "s",
    [GO_EVENT_HEAP_ALLOC] = "n",     [GO_EVENT_HEAP_GOAL] = "n",
    [GO_EVENT_LABEL] = "t",          [GO_EVENT_TASK_BEGIN] = "nnts",
    [GO_EVENT_TASK_END] = "ns",      [GO_EVENT_REGION_BEGIN] = "nts",
    [GO_EVENT_REGION_END] = "nts",   [GO_EVENT_LOG] = "ntts",
};

struct frame {
    uint32_t function, file, line;
};

struct stack {
    size_t first; /* in `stack_pcs` */
    uint32_t count;
    uint64_t generation; /* the last whose table has it */
};

struct go_wire {
    struct stream *stream;
    struct go_rules *rules;
    uint64_t generation, event_count;
    uint64_t time; /* of the last event; a reader dates a generation by its earliest batch */
    VECTOR(struct go_batch *) batches; /* those used in this generation */
    struct buffer string_batch, stack_batch, scratch;

    struct string_table strings;
    VECTOR(uint64_t) string_generations;
    /* The reader knows a frame by its PC, and inlined frames share a real one. So each frame has a
     * made-up PC: its place here. */
    VECTOR(struct frame) frames;
    struct map pcs;
    VECTOR(uint32_t) stack_pcs;
    VECTOR(struct stack) stacks;

    bool is_broken;
    struct error breach;
};

struct go_wire *go_wire_new(struct stream *stream)
{
    struct go_wire *wire = xcalloc(1, sizeof *wire);
    wire->stream = stream;
    wire->rules = go_rules_new();
    wire->generation = 1;
    buffer_append(&stream->chunk, "go 1.22 trace\0\0", GO_TRACE_HEADER_SIZE);
    return wire;
}

uint64_t go_wire_string(struct go_wire *wire, const char *text)
{
    wire->scratch.size = 0;
    name_append(&wire->scratch, text, GO_TRACE_MAX_STRING);
    return string_table_intern(&wire->strings, buffer_string(&wire->scratch));
}

uint64_t go_wire_stack(struct go_wire *wire, const struct source_frame *frames, size_t count)
{
    if (!count)
        return 0;
    struct stack stack = {wire->stack_pcs.count, (uint32_t)LESSER(count, GO_TRACE_MAX_FRAMES), 0};
    for (size_t i = 0; i < stack.count; i++) {
        struct frame frame = {.function = (uint32_t)go_wire_string(wire, frames[i].function)};
        frame.file = (uint32_t)go_wire_string(wire, frames[i].file);
        frame.line = frames[i].line;
        uint64_t names = (uint64_t)frame.function << 32 | frame.file;
        uint64_t pc = map_get(&wire->pcs, names, frame.line);
        if (!pc) {
            vector_push(&wire->frames, frame);
            pc = wire->frames.count;
            map_set(&wire->pcs, names, frame.line, pc);
        }
        vector_push(&wire->stack_pcs, (uint32_t)pc);
    }
    vector_push(&wire->stacks, stack);
    return wire->stacks.count;
}

static void write_batch(struct go_wire *wire, uint64_t thread, uint64_t time, struct buffer *bytes)
{
    struct buffer *out = &wire->stream->chunk;
    if (!bytes->size)
        return;
    buffer_u8(out, GO_EVENT_BATCH);
    buffer_varint(out, wire->generation);
    buffer_varint(out, thread);
    buffer_varint(out, time);
    buffer_varint(out, bytes->size);
    buffer_append(out, bytes->bytes, bytes->size);
    bytes->size = 0;
    stream_flush_if_full(wire->stream);
}

static void make_table_room(struct go_wire *wire, struct buffer *table, enum go_event kind,
                            size_t size)
{
    if (table->size + size > GO_TRACE_MAX_BATCH)
        write_batch(wire, GO_TRACE_NO_THREAD, wire->time, table);
    if (!table->size)
        buffer_u8(table, kind);
}

static uint64_t use_string(struct go_wire *wire, uint64_t id)
{
    vector_cover(&wire->string_generations, id);
    if (!id || wire->string_generations.items[id] == wire->generation)
        return id;
    wire->string_generations.items[id] = wire->generation;
    const char *text = string_table_text(&wire->strings, (uint32_t)id);
    struct buffer *table = &wire->string_batch;
    make_table_room(wire, table, GO_EVENT_STRINGS, MAX_EVENT + strlen(text));
    buffer_u8(table, GO_EVENT_STRING);
    buffer_varint(table, id);
    buffer_varint(table, strlen(text));
    buffer_text(table, text);
    return id;
}

static void use_stack(struct go_wire *wire, uint64_t id)
{
    if (!id || wire->stacks.items[id - 1].generation == wire->generation)
        return;
    struct stack *stack = &wire->stacks.items[id - 1];
    stack->generation = wire->generation;
    struct buffer *table = &wire->stack_batch;
    make_table_room(wire, table, GO_EVENT_STACKS, MAX_EVENT + stack->count * 4 * MAX_VARINT);
    buffer_u8(table, GO_EVENT_STACK);
    buffer_varint(table, id);
    buffer_varint(table, stack->count);
    for (size_t i = 0; i < stack->count; i++) {
        uint32_t pc = wire->stack_pcs.items[stack->first + i];
        const struct frame *frame = &wire->frames.items[pc - 1];
        buffer_varint(table, FIRST_PC + pc);
        buffer_varint(table, use_string(wire, frame->function));
        buffer_varint(table, use_string(wire, frame->file));
        buffer_varint(table, frame->line);
    }
}

static void check(struct go_wire *wire, const struct go_batch *batch, uint64_t time,
                  const struct go_record *record)
{
    const char *rule = go_rules_check(wire->rules, wire->generation, batch->thread, record);
    if (!rule)
        return;
    wire->is_broken = true;
    error_format(&wire->breach,
                 "Go's reader would reject this trace: %s (event type %d on thread %" PRIu64
                 " at %" PRIu64 ")",
                 rule, record->event, batch->thread, time);
    error_add_hint(&wire->breach, "this is a bug in backtrail, not in your recording: please "
                                  "report it. The other formats are not affected");
}

void go_wire_event(struct go_wire *wire, struct go_batch *batch, uint64_t time,
                   const struct go_record *record)
{
    if (!wire->is_broken)
        check(wire, batch, time, record);
    if (!batch->is_listed)
        vector_push(&wire->batches, batch);
    batch->is_listed = true;
    if (batch->bytes.size + MAX_EVENT > GO_TRACE_MAX_BATCH)
        write_batch(wire, batch->thread, batch->base_time, &batch->bytes);
    time = GREATER(time, batch->time);
    if (!batch->bytes.size)
        batch->base_time = batch->time = time;

    buffer_u8(&batch->bytes, record->event);
    buffer_varint(&batch->bytes, time - batch->time);
    wire->time = batch->time = time;
    /* The reader looks a pause's kind up again in the generation where it ends. */
    if (record->event == GO_EVENT_STW_END)
        use_string(wire, record->arguments[0]);
    const char *kinds = argument_kinds[record->event];
    for (size_t i = 0; kinds[i]; i++) {
        buffer_varint(&batch->bytes, record->arguments[i]);
        if (kinds[i] == 't')
            use_string(wire, record->arguments[i]);
        else if (kinds[i] == 's')
            use_stack(wire, record->arguments[i]);
    }
    wire->event_count++;
}

uint64_t go_wire_generation(const struct go_wire *wire)
{
    return wire->generation;
}

uint64_t go_wire_event_count(const struct go_wire *wire)
{
    return wire->event_count;
}

void go_wire_next_generation(struct go_wire *wire)
{
    VECTOR_EACH (entry, &wire->batches) {
        struct go_batch *batch = *entry;
        write_batch(wire, batch->thread, batch->base_time, &batch->bytes);
        buffer_free(&batch->bytes);
        batch->is_listed = false;
    }
    wire->scratch.size = 0;
    buffer_u8(&wire->scratch, GO_EVENT_FREQUENCY);
    buffer_varint(&wire->scratch, 1000000000);
    write_batch(wire, GO_TRACE_NO_THREAD, wire->time, &wire->scratch);
    write_batch(wire, GO_TRACE_NO_THREAD, wire->time, &wire->stack_batch);
    write_batch(wire, GO_TRACE_NO_THREAD, wire->time, &wire->string_batch);
    wire->batches.count = wire->event_count = 0;
    wire->generation++;
}

bool go_wire_close(struct go_wire *wire, struct error *error)
{
    if (wire->event_count)
        go_wire_next_generation(wire);
    bool is_whole = !wire->is_broken;
    if (!is_whole)
        *error = wire->breach;
    go_rules_free(wire->rules);
    vector_free(&wire->batches);
    buffer_free(&wire->string_batch);
    buffer_free(&wire->stack_batch);
    buffer_free(&wire->scratch);
    string_table_free(&wire->strings);
    vector_free(&wire->string_generations);
    vector_free(&wire->frames);
    map_free(&wire->pcs);
    vector_free(&wire->stack_pcs);
    vector_free(&wire->stacks);
    free(wire);
    return is_whole;
}
