/* go-edit TRACE NAME=NUMBER...: prints a Go trace with a few changes, still a possible history.
 *
 *   shift=SECONDS  move its clock on          drift=PPM     make its clock run faster
 *   tids=MASK      xor thread ids with this   drop=G        leave out the creation of a goroutine
 *   reason=N       alter the Nth block's      swap=G with=H exchange two goroutines' ids */
#include "base/buffer.h"
#include "base/files/file.h"
#include "base/memory.h"
#include "decode/gotrace/event.h"

#include <stdio.h>

enum {
    TICKS_PER_SECOND = 1000000000 / 64
};

static uint64_t shift, drift, tids, drop, reason, swap, with;

static bool parse(const char *argument)
{
    static const struct {
        const char *prefix;
        uint64_t *value;
    } settings[] = {{"shift=", &shift},   {"drift=", &drift}, {"tids=", &tids}, {"drop=", &drop},
                    {"reason=", &reason}, {"swap=", &swap},   {"with=", &with}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        size_t length = strlen(settings[i].prefix);
        if (strncmp(argument, settings[i].prefix, length) == 0) {
            *settings[i].value = strtoull(argument + length, NULL, 0);
            return true;
        }
    }
    return false;
}

static uint64_t moved_thread(uint64_t thread)
{
    return thread == GO_TRACE_NO_THREAD ? thread : thread ^ tids;
}

static void edit_event(struct gotrace_event *event)
{
    enum go_event kind = event->kind;
    uint64_t *args = event->args;
    bool is_status = kind == GO_EVENT_STATUS || kind == GO_EVENT_STATUS_STACK;
    if (is_status || kind == GO_EVENT_PROC_STEAL)
        args[2 - is_status] = moved_thread(args[2 - is_status]);
    if (kind == GO_EVENT_BLOCK && reason && !--reason)
        args[0]++;
    if (kind == GO_EVENT_CREATE && args[0] == drop)
        *event = (struct gotrace_event){.kind = GO_EVENT_STATUS,
                                        .args = {drop, GO_TRACE_NO_THREAD, GO_STATUS_RUNNABLE}};
    bool is_swapped = kind == GO_EVENT_CREATE || is_status || kind == GO_EVENT_START ||
                      kind == GO_EVENT_UNBLOCK || kind == GO_EVENT_ASSIST_ACTIVE;
    if (is_swapped && (args[0] == swap || args[0] == with))
        args[0] ^= swap ^ with;
}

static void edit_batch(struct cursor batch, struct buffer *out)
{
    struct cursor rest = batch;
    uint8_t first = cursor_u8(&rest);
    if (first == GO_EVENT_SYNC) {
        buffer_u8(out, first);
        first = cursor_u8(&rest);
    }
    if (first == GO_EVENT_FREQUENCY) {
        uint64_t frequency = cursor_varint(&rest);
        buffer_u8(out, first);
        buffer_varint(out, frequency - frequency * drift / 1000000);
        batch = rest;
    }
    for (struct gotrace_event event; batch.left && gotrace_event_layout(first);) {
        uint64_t ticks = 0;
        if (!gotrace_event_read(&batch, &ticks, &event))
            abort();
        edit_event(&event);
        buffer_u8(out, event.kind);
        buffer_varint(out, ticks);
        for (size_t i = 0; gotrace_event_layout(event.kind)[i]; i++)
            buffer_varint(out, event.args[i]);
    }
    buffer_append(out, batch.at, batch.left);
}

int main(int argc, char **argv)
{
    struct mapped_file file;
    struct error error;
    bool is_understood = argc > 2;
    for (int i = 2; i < argc; i++)
        is_understood &= parse(argv[i]);
    if (!is_understood || !file_map(&file, argv[1], &error)) {
        fprintf(stderr, "usage: go-edit TRACE NAME=NUMBER...\n");
        return 2;
    }
    struct cursor in = cursor_of(file.bytes, file.size);
    struct buffer out = {0}, batch = {0};
    buffer_append(&out, cursor_bytes(&in, GO_TRACE_HEADER_SIZE), GO_TRACE_HEADER_SIZE);
    while (in.left) {
        uint8_t kind = cursor_u8(&in);
        buffer_u8(&out, kind);
        if (kind != GO_EVENT_BATCH)
            continue;
        buffer_varint(&out, cursor_varint(&in));
        buffer_varint(&out, moved_thread(cursor_varint(&in)));
        buffer_varint(&out, cursor_varint(&in) + shift * TICKS_PER_SECOND);
        batch.size = 0;
        edit_batch(cursor_take(&in, cursor_varint(&in)), &batch);
        buffer_varint(&out, batch.size);
        buffer_append(&out, batch.bytes, batch.size);
    }
    bool written = file_write_all(1, out.bytes, out.size);
    buffer_free(&out);
    buffer_free(&batch);
    return !written;
}
