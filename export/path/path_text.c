#include "base/memory.h"
#include "export/names.h"
#include "export/path/path_names.h"
#include "export/path/path_report.h"

enum {
    MAX_STEPS = 10,
    MAX_PLACES = 6,
    STEPS_PER_CALL = 100, /* a shorter step gets no line of its own */
};

/* The segments at one place while the path stays on one track; or all that are at one place. */
struct step {
    uint64_t time, duration, count;
    uint32_t track, place;
    enum path_state state;
    size_t last_step; /* of a place, plus 1 */
    bool is_guessed, is_shown;
};

struct outline {
    const struct critical_path *path;
    struct string_table texts;
    VECTOR(struct step) steps, places;
    size_t first_on_track; /* the first step since the path came to its present track */
    uint64_t times[PATH_STATES], guessed_time;
};

static void add_segment(struct outline *outline, const struct path_segment *segment, uint32_t place)
{
    bool is_guessed = segment->link == CERTAINTY_GUESSED;
    if (outline->steps.count && vector_last(&outline->steps)->track != segment->track)
        outline->first_on_track = outline->steps.count;
    vector_cover(&outline->places, place);
    struct step *total = &outline->places.items[place];
    bool is_new = total->last_step <= outline->first_on_track;
    if (is_new) {
        vector_push(&outline->steps, (struct step){.time = segment->time, .track = segment->track});
        total->last_step = outline->steps.count;
    }
    struct step *sums[] = {&outline->steps.items[total->last_step - 1], total};
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        sums[i]->place = place;
        sums[i]->state = segment->state;
        sums[i]->duration += segment->duration;
        sums[i]->count += is_new;
        sums[i]->is_guessed |= is_guessed;
    }
    outline->times[segment->state] += segment->duration;
    outline->guessed_time += is_guessed ? segment->duration : 0;
}

static int compare_durations(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    int order = COMPARE(b->duration, a->duration);
    return order                ? order
           : a->time != b->time ? COMPARE(a->time, b->time)
                                : COMPARE(a->place, b->place);
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(((const struct step *)left)->time, ((const struct step *)right)->time);
}

static void make_outline(struct outline *outline, const struct critical_path *path)
{
    *outline = (struct outline){.path = path};
    struct buffer text = {0};
    VECTOR_EACH (segment, &path->segments) {
        text.size = 0;
        path_append_place(&text, path, segment);
        add_segment(outline, segment, string_table_intern(&outline->texts, buffer_string(&text)));
    }
    buffer_free(&text);
    vector_sort(&outline->places, compare_durations);
    vector_sort(&outline->steps, compare_durations);
    for (size_t i = 0; i < LESSER(outline->steps.count, MAX_STEPS); i++)
        outline->steps.items[i].is_shown =
            outline->steps.items[i].duration >= path->call.duration / STEPS_PER_CALL;
    vector_sort(&outline->steps, compare_times);
}

static double percent_of(const struct outline *outline, uint64_t time)
{
    return 100 * (double)time / (double)outline->path->call.duration;
}

static void put_amounts(struct page *page, const struct outline *outline, const char *first,
                        uint64_t duration)
{
    const struct timeline *timeline = &outline->path->timeline;
    int width = amount_width(timeline, false);
    buffer_printf(&page->text, "%*s %*s %5.1f%%  ", width, first, width,
                  amount_text(timeline, duration).text, percent_of(outline, duration));
}

static void put_place(struct page *page, const struct outline *outline, const struct step *step)
{
    page_ink(page, step->state == PATH_UNSEEN    ? INK_ALARM
                   : step->state == PATH_RUNNING ? INK_PLAIN
                                                 : INK_WAIT);
    buffer_text(&page->text, string_table_text(&outline->texts, step->place));
    page_ink(page, INK_ALARM);
    buffer_text(&page->text, step->is_guessed ? "  (by a guessed link)" : "");
    page_end_line(page);
}

static void put_heading(struct page *page, const struct outline *outline, const char *first,
                        const char *last)
{
    int width = amount_width(&outline->path->timeline, false);
    page_end_line(page);
    page_ink(page, INK_HEADING);
    buffer_printf(&page->text, "%*s %*s  share  %s", width, first, width, "took", last);
    page_end_line(page);
}

static void put_steps(struct page *page, const struct outline *outline)
{
    const struct critical_path *path = outline->path;
    put_heading(page, outline, "from", "who, and what");
    const struct step *end = outline->steps.items + outline->steps.count;
    for (const struct step *step = outline->steps.items; step < end;) {
        if (step->is_shown) {
            struct short_text at = amount_text(&path->timeline, step->time - path->call.time);
            put_amounts(page, outline, at.text, step->duration);
            page_ink(page, INK_LINK);
            name_append_track_id(&page->text, &path->timeline, step->track);
            buffer_u8(&page->text, ' ');
            put_place(page, outline, step++);
            continue;
        }
        uint64_t count = 0, duration = 0;
        for (; step < end && !step->is_shown; step++, count++)
            duration += step->duration;
        page_ink(page, INK_FAINT);
        put_amounts(page, outline, "", duration);
        buffer_text(&page->text, counted(count, "shorter step").text);
        page_end_line(page);
    }
}

static void put_totals(struct page *page, const struct outline *outline)
{
    put_heading(page, outline, "steps", "in all");
    for (size_t i = 0; i < LESSER(outline->places.count, MAX_PLACES); i++) {
        const struct step *place = &outline->places.items[i];
        if (!place->duration)
            break;
        put_amounts(page, outline, text_count(place->count).text, place->duration);
        put_place(page, outline, place);
    }
    page_end_line(page);
    const char *separator = "By state: ";
    for (enum path_state state = 0; state < PATH_STATES; state++) {
        if (!outline->times[state])
            continue;
        buffer_printf(&page->text, "%s%s %s", separator, path_state_name(state),
                      amount_text(&outline->path->timeline, outline->times[state]).text);
        separator = ", ";
    }
    page_end_line(page);
    if (!outline->guessed_time)
        return;
    page_ink(page, INK_ALARM);
    buffer_printf(&page->text,
                  "%.1f%% of this path is reached by a guessed link; a marked program has none",
                  percent_of(outline, outline->guessed_time));
    page_end_line(page);
}

void path_text_write(struct page *page, const struct critical_path *path)
{
    const struct timeline *timeline = &path->timeline;
    page_end_line(page);
    name_append(&page->text, path->title, NAME_LIMIT);
    buffer_printf(&page->text, " took %s, at %s on ",
                  amount_text(timeline, path->call.duration).text,
                  amount_text(timeline, path->call.time - timeline->start).text);
    name_append_track_id(&page->text, timeline, path->call.track);
    page_end_line(page);
    if (!path->segments.count)
        return;
    struct outline outline;
    make_outline(&outline, path);
    put_steps(page, &outline);
    put_totals(page, &outline);
    string_table_free(&outline.texts);
    vector_free(&outline.steps);
    vector_free(&outline.places);
}
