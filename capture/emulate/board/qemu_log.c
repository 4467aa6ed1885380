#include "capture/emulate/board/qemu_log.h"

#include "base/memory.h"

#include <stdio.h>
#include <unistd.h>

enum {
    READ_SIZE = 65536,
    /* An entry that is further back than this has not come through the trampoline. */
    HELD_STEPS = 65536,
};

static void write_held(struct qemu_log *log, size_t count)
{
    log->has_failed = log->has_failed || !spool_append(log->steps, log->held.items,
                                                       count * sizeof(struct step), log->error);
    log->written += count;
    log->held.count -= count;
    memmove(log->held.items, log->held.items + count, log->held.count * sizeof(struct step));
}

static void hold(struct qemu_log *log, struct step step)
{
    if (log->held.count == 2 * (size_t)HELD_STEPS)
        write_held(log, HELD_STEPS);
    if (step.kind == STEP_RETURN)
        log->entries.count -= log->entries.count > 0;
    else if (step.kind == STEP_ENTRY || step.kind == STEP_CHAIN)
        vector_push(&log->entries,
                    (struct open_entry){log->written + log->held.count, .exception = step.detail});
    vector_push(&log->held, step);
}

static void hold_waiting(struct qemu_log *log)
{
    VECTOR_EACH (step, &log->waiting)
        hold(log, *step);
    log->waiting.count = 0;
}

void qemu_log_complete_entry(struct qemu_log *log, uint32_t value)
{
    struct open_entry *entry = log->entries.count ? vector_last(&log->entries) : NULL;
    if (!entry || entry->step < log->written)
        return;
    struct step *step = &log->held.items[entry->step - log->written];
    /* An exception that comes in the trampoline comes before the handler's first instruction. */
    if (!entry->values && trampoline_holds(log->trampoline, value))
        value = log->entries.count > 1 ? log->vectors->handlers[entry[-1].exception] : 0;
    *(entry->values++ ? &step->task : &step->address) = value;
}

static uint32_t hex_after(const char *line, const char *words)
{
    return (uint32_t)strtoul(strstr(line, words) + strlen(words), NULL, 16);
}

static void take_line(struct qemu_log *log, const char *line)
{
    if (*line == '@' && strchr(line, ' ')) {
        if (!trampoline_holds(log->trampoline, hex_after(line, "@")))
            hold(log,
                 (struct step){STEP_RUN, hex_after(line, "@"), .detail = hex_after(line, " ")});
        hold_waiting(log);
    } else if (strstr(line, TRAMPOLINE_WRITE)) {
        qemu_log_complete_entry(log, hex_after(line, TRAMPOLINE_WRITE));
    } else if (text_starts_with(line, "Exception return: magic PC ")) {
        vector_push(&log->waiting, (struct step){STEP_RETURN, .address = hex_after(line, "PC ")});
        log->is_returning = true;
    } else if (text_starts_with(line, "...successful exception return")) {
        log->is_returning = false;
    } else if (text_starts_with(line, "...taking pending ")) {
        uint32_t number = (uint32_t)strtoul(strrchr(line, ' '), NULL, 10) % CORTEX_M_EXCEPTIONS;
        vector_push(&log->waiting,
                    (struct step){log->is_returning ? STEP_CHAIN : STEP_ENTRY, .detail = number});
        log->is_returning = false;
    } else if (text_starts_with(line, "qemu") && !strstr(line, "warning: ") &&
               !strstr(line, "Terminated via")) {
        snprintf(log->complaint, sizeof log->complaint, "%s", line);
    }
}

bool qemu_log_read(struct qemu_log *log)
{
    struct buffer *text = &log->text;
    ssize_t size = read(log->descriptor, buffer_room(text, READ_SIZE), READ_SIZE);
    log->has_ended |= !size;
    if (size <= 0)
        return false;
    text->size += (size_t)size;
    char *line = buffer_string(text);
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        take_line(log, line);
    }
    text->size = strlen(line);
    memmove(text->bytes, line, text->size);
    return true;
}

void qemu_log_finish(struct qemu_log *log, struct step end)
{
    hold_waiting(log);
    hold(log, end);
    write_held(log, log->held.count);
    close(log->descriptor);
    buffer_free(&log->text);
    vector_free(&log->waiting);
    vector_free(&log->held);
    vector_free(&log->entries);
}
