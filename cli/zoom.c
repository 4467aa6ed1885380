#include "cli/zoom.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

static void append_word(struct buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "-_./,=@:+";
    bool needs_quotes = !*word || word[strspn(word, plain)];
    buffer_text(out, needs_quotes ? " '" : " ");
    for (; *word; word++)
        if (*word == '\'')
            buffer_text(out, "'\\''");
        else
            buffer_u8(out, (uint8_t)*word);
    buffer_text(out, needs_quotes ? "'" : "");
}

/* How many words an option that the zoom replaces takes here; 0 for any other word. */
static size_t replaced_words(char *const *words)
{
    static const char *const replaced[] = {"--time", "--around", "--call", "--max-slices"};
    for (size_t i = 0; i < COUNT_OF(replaced); i++) {
        if (strcmp(words[0], replaced[i]) == 0)
            return words[1] ? 2 : 1;
        if (text_starts_with(words[0], replaced[i]) && words[0][strlen(replaced[i])] == '=')
            return 1;
    }
    return 0;
}

static void append_offset(struct buffer *out, const struct recording *recording, uint64_t offset)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    bool is_time = recording->clock == TRACE_CLOCK_NS;
    for (; is_time && offset % 1000 == 0 && unit + 1 < COUNT_OF(units); unit++)
        offset /= 1000;
    buffer_printf(out, "%" PRIu64 "%s", offset, is_time ? units[unit] : "");
}

char *zoom_hint(const struct query *query, char *const *arguments)
{
    /* Half of what an even spread of calls would allow, in round numbers, in the middle. */
    const struct view_plan *plan = &query->plan;
    uint64_t max_slices = query->view.max_slices;
    uint64_t span = plan->until - plan->from, step = 1;
    const struct timeline *timeline = query->timeline;
    uint64_t calls = (uint64_t)((double)query->store->totals.calls * (double)span /
                                (double)GREATER(timeline->end - timeline->start, 1));
    double share = (double)max_slices / (double)GREATER(calls, max_slices);
    uint64_t length = GREATER((uint64_t)((double)span * share / 2), 1);
    while (step <= length / 10)
        step *= 10;
    uint64_t from = (plan->from - query->timeline->start + (span - LESSER(length, span)) / 2);
    from -= from % step;

    struct buffer hint = {0};
    buffer_text(&hint, "for every call in one part (move the window as you like), run\n"
                       "backtrail ");
    buffer_printf(&hint, "%s --max-slices 0 --time ", arguments[0]);
    append_offset(&hint, query->timeline->recording, from);
    buffer_u8(&hint, ',');
    append_offset(&hint, query->timeline->recording, from + length - length % step);
    for (char *const *word = arguments + 1; *word;) {
        size_t skipped = replaced_words(word);
        if (!skipped)
            append_word(&hint, *word);
        word += skipped ? skipped : 1;
    }
    return buffer_string(&hint);
}
