#include "export/names.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "reconstruct/store/label_set.h"

#include <inttypes.h>
#include <stdio.h>

const char *track_kind_name(enum track_kind kind)
{
    static const char *const names[] = {"thread", "goroutine", "core", "task", "runtime"};
    return names[kind];
}

const char *certainty_name(enum certainty certainty)
{
    static const char *const names[] = {"exact", "certain", "guessed"};
    return names[certainty];
}

const char *gap_cause_name(enum gap_cause cause)
{
    static const char *const names[GAP_CAUSES] = {"overflow", "lost", "no_code", "mismatch"};
    return names[cause];
}

const char *range_kind_name(enum range_kind kind)
{
    static const char *const names[] = {"cycle",  "pause",   "task",  "assist",
                                        "region", "syscall", "labels"};
    return names[kind];
}

const char *clock_name(enum trace_clock clock)
{
    static const char *const names[] = {"ns", "ticks", "cycles", "instructions"};
    return names[clock];
}

const char *name_without_import_path(const char *name)
{
    /* A slash can also be in a type argument, a C++ operator or the name of a script. */
    const char *slash = memrchr(name, '/', strcspn(name, "[(<: "));
    return slash && strchr(slash, '.') ? slash + 1 : name;
}

const char *name_in_brief(const char *name)
{
    const char *brief = name_without_import_path(name);
    return memchr(name, '.', strcspn(name, "/")) ? brief : name;
}

void name_append(struct buffer *out, const char *name, size_t limit)
{
    size_t start = out->size;
    text_append_harmless(out, name);
    if (out->size - start <= limit)
        return;
    out->size = start + limit - strlen("...");
    while ((out->bytes[out->size] & 0xc0) == 0x80) /* the middle of a character */
        out->size--;
    buffer_text(out, "...");
}

static void append_string(struct buffer *out, const struct timeline *timeline, uint32_t string)
{
    name_append(out, string_table_text(&timeline->strings, string), NAME_LIMIT);
}

void name_append_track_id(struct buffer *out, const struct timeline *timeline, uint32_t track)
{
    const struct track *named = &timeline->tracks.items[track];
    if (named->kind == TRACK_RUNTIME) {
        buffer_text(out, "runtime");
    } else if (named->kind == TRACK_TASK && named->name) {
        append_string(out, timeline, named->name);
    } else if (named->kind == TRACK_THREAD && named->name) {
        append_string(out, timeline, named->name);
        buffer_printf(out, " %" PRIu64, named->id);
    } else if (named->kind == TRACK_GOROUTINE) {
        buffer_printf(out, "G%" PRIu64, named->id);
    } else {
        buffer_printf(out, "%s %" PRIu64, track_kind_name(named->kind), named->id);
    }
}

void name_append_track_details(struct buffer *out, const struct timeline *timeline, uint32_t track)
{
    const struct track *named = &timeline->tracks.items[track];
    if (named->name && (named->kind == TRACK_GOROUTINE || named->kind == TRACK_CORE)) {
        buffer_u8(out, ' ');
        name_append(out, name_in_brief(string_table_text(&timeline->strings, track_title(named))),
                    NAME_LIMIT);
    }
    if (track_is_scheduled(named))
        buffer_printf(out, " [%s]", certainty_name(named->identity));
}

void name_append_track(struct buffer *out, const struct timeline *timeline, uint32_t track)
{
    name_append_track_id(out, timeline, track);
    name_append_track_details(out, timeline, track);
}

void name_append_activity(struct buffer *out, const struct timeline *timeline,
                          enum activity activity, uint32_t reason)
{
    static const char *const names[ACTIVITIES] = {"exited",  "running", "system call", "runnable",
                                                  "waiting", "unseen",  "interrupted"};
    bool is_firmware = timeline->recording->coresight && !timeline->recording->perfdata;
    buffer_text(out, is_firmware && activity == ACTIVITY_RUNNABLE ? "ready" : names[activity]);
    if (reason) {
        buffer_text(out, ": ");
        append_string(out, timeline, reason);
    }
}

void name_append_labels(struct buffer *out, const struct timeline *timeline, uint32_t labels)
{
    const char *set = string_table_text(&timeline->strings, labels), *separator = "";
    for (struct pprof_label label = {0}; label_set_next(&set, &label); separator = ", ") {
        buffer_text(out, separator);
        name_append(out, buffer_string(&label.key), NAME_LIMIT);
        buffer_u8(out, '=');
        name_append(out, buffer_string(&label.value), NAME_LIMIT);
    }
}

void name_append_gap(struct buffer *out, const struct timeline *timeline, enum gap_cause cause,
                     uint32_t description)
{
    if (text_starts_with(string_table_text(&timeline->strings, description), "[gap")) {
        append_string(out, timeline, description);
        return;
    }
    buffer_printf(out, "[gap: %s]", gap_cause_name(cause));
    if (description) {
        buffer_u8(out, ' ');
        append_string(out, timeline, description);
    }
}

void name_append_position(struct buffer *out, const struct source_frame *frame)
{
    if (!frame->line)
        return;
    buffer_text(out, "  ");
    name_append(out, file_base_name(frame->file), NAME_LIMIT);
    buffer_printf(out, ":%u", frame->line);
}

struct short_text amount_text(const struct timeline *timeline, uint64_t amount)
{
    return timeline->recording->clock == TRACE_CLOCK_NS ? text_duration(amount)
                                                        : text_count(amount);
}

struct short_text cost_text(const struct timeline *timeline, uint64_t cost)
{
    return timeline->counted_event ? text_count(cost) : amount_text(timeline, cost);
}

const char *cost_unit(const struct timeline *timeline)
{
    return timeline->counted_event ? string_table_text(&timeline->strings, timeline->counted_event)
                                   : clock_name(timeline->recording->clock);
}

int amount_width(const struct timeline *timeline, bool is_count)
{
    is_count |= timeline->counted_event || timeline->recording->clock != TRACE_CLOCK_NS;
    return is_count ? 11 : 8;
}

struct phrase counted(uint64_t count, const char *noun)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s %s%s", text_count(count).text, noun,
             count == 1 ? "" : "s");
    return phrase;
}

struct source_frame function_source(const struct function *function)
{
    struct source_frame frames[16];
    size_t count = function->image ? source_frames_at(function->image, function->address, frames,
                                                      COUNT_OF(frames))
                                   : 0;
    return count ? frames[count - 1] : (struct source_frame){function->name, .file = ""};
}

size_t stack_frames_in_brief(const struct timeline *timeline, uint32_t stack,
                             struct source_frame *frames, size_t capacity)
{
    struct source_frame all[32];
    size_t count = stack_frames(timeline, stack, all, COUNT_OF(all)), inside = 0;
    while (inside < count && text_starts_with(all[inside].function, "runtime."))
        inside++;
    size_t first = inside && inside < count ? inside - 1 : 0;
    count = LESSER(count - first, capacity);
    memcpy(frames, all + first, count * sizeof *frames);
    return count;
}
