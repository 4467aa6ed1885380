#include "reconstruct/go/labels.h"

#include "base/memory.h"
#include "reconstruct/store/label_set.h"

enum {
    MAX_SPELLED = 1 + 2 * MARKING_MAX_LABELS * (1 + MARKING_MAX_LABEL_BYTES)
};

void labels_set(struct goroutine *goroutine, uint32_t labels)
{
    if (!goroutine || goroutine->stack.labels == labels)
        return;
    struct ledger *ledger = goroutine->process->scheduler->ledger;
    struct open_range *range = &goroutine->labelled;
    struct timeline_event event = {
        .kind = TIMELINE_RANGE_END,
        .detail = RANGE_LABELS,
        .time = GREATER(GREATER(ledger->now, goroutine->since), range->start),
        .track = goroutine->stack.track,
        .thread = ledger->thread,
        .instructions = goroutine->stack.instructions,
        .name = range->name};
    if (range->position) {
        event.duration = event.time - range->start;
        timeline_log_set_duration(ledger->log, range->position, event.duration);
        timeline_log_append(ledger->log, &event);
    }
    event.kind = TIMELINE_RANGE_BEGIN;
    event.duration = 0;
    ledger->timeline->has_labels = true;
    event.name = goroutine->stack.labels = labels;
    *range = (struct open_range){event.time, labels ? timeline_log_append(ledger->log, &event) : 0,
                                 labels};
}

static void take_string(struct cursor *spelled, struct buffer *text)
{
    uint8_t length = cursor_u8(spelled);
    label_set_append(text, cursor_take(spelled, LESSER(length, MARKING_MAX_LABEL_BYTES)),
                     length > MARKING_MAX_LABEL_BYTES);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A map keeps labels in any order, so they are sorted. */
static uint32_t intern_spelled(struct ledger *ledger, struct cursor spelled)
{
    static const char more[] = "[more labels]", left_out[] = "left out";
    size_t count = cursor_u8(&spelled);
    VECTOR(char *) labels = {0};
    while (spelled.left) {
        struct buffer label = {0};
        take_string(&spelled, &label);
        take_string(&spelled, &label);
        vector_push(&labels, buffer_string(&label));
    }
    vector_sort(&labels, compare_texts);
    struct buffer set = {0};
    VECTOR_EACH (label, &labels) {
        buffer_text(&set, *label);
        free(*label);
    }
    if (count > labels.count) {
        label_set_append(&set, cursor_of(more, strlen(more)), false);
        label_set_append(&set, cursor_of(left_out, strlen(left_out)), false);
    }
    uint32_t id = spelled.overrun ? 0 : ledger_string(ledger, buffer_string(&set));
    buffer_free(&set);
    vector_free(&labels);
    return id;
}

/* The buffer is empty unless every byte since the first has been seen. */
void labels_hear(struct go_thread *thread, struct marking_byte byte)
{
    struct buffer *spelled = &thread->spelled.labels;
    if (byte.is_last) {
        labels_set(go_thread_actor(thread),
                   intern_spelled(thread->process->scheduler->ledger,
                                  cursor_of(spelled->bytes, spelled->size)));
        spelled->size = 0;
        return;
    }
    if (byte.is_first || spelled->size == MAX_SPELLED)
        spelled->size = 0;
    if (byte.is_first || spelled->size)
        buffer_u8(spelled, byte.value);
}
