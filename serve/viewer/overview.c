/* What the recording is, and pictures of its rows. */
#include "base/memory.h"
#include "export/description.h"
#include "export/durations.h"
#include "export/names.h"
#include "query/picture/picture.h"
#include "serve/viewer/answers.h"

#include <inttypes.h>

enum {
    MAX_WIDTH = 4096,
    MAX_ROWS = 200,
    QUICK_SPANS = 8,
    PATIENT_SPANS = 600,
    MAX_NAME = 300,
};

/* Only an identity that is in doubt is worth the room. */
static void append_track(struct buffer *out, const struct timeline *timeline, uint32_t number)
{
    const struct track *track = &timeline->tracks.items[number];
    name_append_track(out, timeline, number);
    if (track_is_scheduled(track) && track->identity == CERTAINTY_EXACT)
        out->size -= strlen(" [exact]");
}

static void put_tracks(struct question *question)
{
    const struct timeline *timeline = question->subject->timeline;
    struct json *json = &question->json;
    struct buffer name = {0};
    json_begin_array(json, "tracks");
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        const struct track *track = &timeline->tracks.items[i];
        const struct track_outline *outline = &question->subject->outline.tracks[i];
        name.size = 0;
        append_track(&name, timeline, i);
        json_begin_array(json, NULL);
        json_string(json, NULL, track_kind_name(track->kind));
        json_string(json, NULL, buffer_string(&name));
        json_number(json, NULL, outline->own_time);
        json_bool(json, NULL,
                  outline->intervals.count || outline->instants.count ||
                      track->kind != TRACK_RUNTIME);
        json_end_array(json);
    }
    json_end_array(json);
    buffer_free(&name);
}

/* The call that fired a trigger is the last one; or with --slower-than, the slowest. */
static bool find_trigger(struct question *question, struct call *call)
{
    const struct recording *recording = question->subject->timeline->recording;
    struct view view = question_view(question);
    struct call_finder finder;
    struct error ignored;
    bool is_found =
        call_finder_run(&finder, question->store, &view, recording->trigger, 0, &ignored) &&
        finder.has_call;
    *call = finder.call;
    if (is_found && !recording->is_slow_trigger)
        is_found = call_finder_nth(&finder, finder.spread.count, call, &ignored);
    call_finder_free(&finder);
    return is_found;
}

static void put_focus(struct question *question)
{
    const struct timeline *timeline = question->subject->timeline;
    const struct recording *recording = timeline->recording;
    const struct timeline_event *fault = &question->subject->outline.fault;
    struct call call = {fault->kind == TIMELINE_ENTER ? fault->function : 0, fault->track,
                        fault->time, .duration = fault->duration};
    char *title = NULL;
    if (fault->track)
        title = xasprintf("Fault: %s", recording->fault ? recording->fault
                                       : call.function
                                           ? functions_get(timeline->functions, call.function)->name
                                           : string_table_text(&timeline->strings, fault->name));
    else if (recording->trigger)
        title = xasprintf("Trigger: %s", recording->trigger);
    if (title && !fault->track && !find_trigger(question, &call))
        call = (struct call){.time = timeline->end};
    json_string(&question->json, "focus_title", title);
    if (title)
        answer_with_call(question, "focus", &call);
    free(title);
}

bool answer_recording(struct question *question)
{
    const struct timeline *timeline = question->subject->timeline;
    const struct store *store = question->store;
    struct json *json = &question->json;
    description_json(json, timeline);
    json_string(json, "title", trace_source_title(timeline->recording->source));
    json_number(json, "duration", GREATER(timeline->end - timeline->start, 1));
    json_number(json, "calls", store->totals.calls);
    json_number(json, "gaps", totals_gap_count(&store->totals));
    json_bool(json, "has_durations", timeline_has_durations(timeline));
    json_begin_array(json, "warnings");
    VECTOR_EACH (warning, &store->warnings.list)
        json_string(json, NULL, warning->message);
    bool has_guesses = false;
    VECTOR_EACH (function, &store->totals.functions)
        has_guesses |= function->guessed > 0;
    if (has_guesses)
        json_string(json, NULL, durations_guessed_caveat);
    if (question->subject->outline.lacks_instants)
        json_string(json, NULL,
                    "there are over a million notes, gaps and values: some that crowd each other "
                    "are not drawn");
    json_end_array(json);
    put_focus(question);
    put_tracks(question);
    return true;
}

/* Each text is sent once, and the rows refer to it by its place. */
struct picture_writer {
    struct question *question;
    struct string_table texts;
    struct map function_texts;
    struct buffer text;
};

static uint32_t take_text(struct picture_writer *writer)
{
    uint32_t text = string_table_intern(&writer->texts, buffer_string(&writer->text));
    writer->text.size = 0;
    return text;
}

static uint32_t function_text(struct picture_writer *writer, uint32_t function)
{
    if (!map_get(&writer->function_texts, function, 0)) {
        name_append(
            &writer->text,
            name_in_brief(
                functions_get(writer->question->subject->timeline->functions, function)->name),
            MAX_NAME);
        map_set(&writer->function_texts, function, 0, take_text(writer));
    }
    return (uint32_t)map_get(&writer->function_texts, function, 0);
}

static uint32_t slice_text(struct picture_writer *writer, const struct slice *slice)
{
    const struct timeline *timeline = writer->question->subject->timeline;
    if (slice->kind == SLICE_CALL)
        return function_text(writer, slice->what);
    if (slice->kind == SLICE_STATE)
        name_append_activity(&writer->text, timeline, slice->detail, slice->what);
    else if (slice->kind == SLICE_GUEST)
        append_track(&writer->text, timeline, slice->what);
    else if (slice->detail == RANGE_LABELS)
        name_append_labels(&writer->text, timeline, slice->what);
    else
        name_append(&writer->text,
                    slice->what ? string_table_text(&timeline->strings, slice->what)
                                : range_kind_name(slice->detail),
                    MAX_NAME);
    return take_text(writer);
}

static uint32_t mark_text(struct picture_writer *writer, const struct instant *instant)
{
    const struct timeline *timeline = writer->question->subject->timeline;
    if (instant->kind == TIMELINE_ENTER)
        return function_text(writer, instant->name);
    if (instant->kind == TIMELINE_GAP)
        name_append_gap(&writer->text, timeline, instant->detail, instant->name);
    else
        name_append(&writer->text, string_table_text(&timeline->strings, instant->name), MAX_NAME);
    if (instant->kind == TIMELINE_NOTE && instant->value) {
        buffer_text(&writer->text, ": ");
        name_append(&writer->text, string_table_text(&timeline->strings, (uint32_t)instant->value),
                    MAX_NAME);
    }
    return take_text(writer);
}

/* printf would take most of the time of a picture. */
static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char digits[24], *end = digits + sizeof digits, *at = end;
        for (uint64_t rest = numbers[i]; at == end || rest; rest /= 10)
            *--at = (char)('0' + rest % 10);
        if (out->bytes[out->size - 1] != '[')
            *--at = ',';
        buffer_append(out, at, (size_t)(end - at));
    }
}

/* Each list is flat; serve/viewer/page/api.js reads them. */
static void put_row(struct picture_writer *writer, const struct picture_row *row, uint32_t width)
{
    struct buffer *out = &writer->question->body;
    uint64_t start = writer->question->subject->timeline->start;
    buffer_printf(out, "{\"track\":%u,\"too_deep\":%s,\"busy\":\"", row->track,
                  row->is_too_deep ? "true" : "false");
    for (uint32_t pixel = 0; pixel < width; pixel++)
        buffer_u8(out, (uint8_t)('0' + row->busy[pixel]));
    buffer_text(out, "\",\"slices\":[");
    VECTOR_EACH (slice, &row->slices) {
        unsigned flags = slice->is_guessed | (slice->flags & TIMELINE_UNSEEN_ENTRY ? 2 : 0) |
                         (slice->flags & TIMELINE_FAULT ? 4 : 0);
        put_numbers(out,
                    (uint64_t[]){slice->kind, slice->time - LESSER(start, slice->time),
                                 slice->duration, slice->depth, slice_text(writer, slice),
                                 slice->kind % 2 ? slice->detail : slice->what, flags},
                    7);
    }
    buffer_text(out, "],\"dense\":[");
    VECTOR_EACH (run, &row->dense)
        put_numbers(
            out,
            (uint64_t[]){run->first, run->end, run->depth, function_text(writer, run->function)},
            4);
    buffer_text(out, "],\"marks\":[");
    VECTOR_EACH (mark, &row->marks) {
        const struct instant *instant = mark->instant;
        unsigned kind = instant->flags & TIMELINE_FAULT  ? 3
                        : instant->kind == TIMELINE_GAP  ? 0
                        : instant->kind == TIMELINE_NOTE ? 1
                                                         : 2;
        put_numbers(out,
                    (uint64_t[]){kind, instant->time - LESSER(start, instant->time),
                                 kind % 2 ? 0 : instant->value, mark_text(writer, instant),
                                 mark->count},
                    5);
    }
    buffer_text(out, "]}");
}

/* "3,17c,4": a c asks for the track's calls. */
static bool read_rows(struct question *question, struct picture_request *request)
{
    const char *text = question->argument(question, "rows");
    for (char *rest = (char *)(text ? text : ""); *rest; rest += *rest == ',') {
        uint64_t track = strtoull(rest, &rest, 10);
        if (!track || track >= question->subject->timeline->tracks.count ||
            request->tracks.count == MAX_ROWS)
            return error_set(&question->error, "'rows' must list up to %d tracks", MAX_ROWS);
        vector_push(&request->tracks, (uint32_t)track);
        vector_push(&request->shows_calls, *rest == 'c');
        rest += *rest == 'c';
    }
    return true;
}

static void put_picture(struct question *question, const struct picture_request *request)
{
    struct picture picture;
    struct picture_writer writer = {.question = question};
    picture_make(&picture, &question->subject->whole, question->store, &question->subject->outline,
                 request);
    json_bool(&question->json, "rough", picture.is_rough);
    json_bool(&question->json, "can_refine", picture.is_rough && picture.spans <= PATIENT_SPANS);
    json_begin_array(&question->json, "rows");
    VECTOR_EACH (row, &picture.rows) {
        buffer_text(&question->body, row == picture.rows.items ? "" : ",");
        put_row(&writer, row, request->width);
    }
    json_end_array(&question->json);
    json_begin_array(&question->json, "texts");
    json_string(&question->json, NULL, "");
    VECTOR_EACH (text, &writer.texts.texts)
        json_string(&question->json, NULL, *text);
    json_end_array(&question->json);
    string_table_free(&writer.texts);
    map_free(&writer.function_texts);
    buffer_free(&writer.text);
    picture_free(&picture);
}

bool answer_picture(struct question *question)
{
    struct view window = {0};
    uint64_t width;
    struct picture_request request = {
        .max_spans = question->argument(question, "patient") ? PATIENT_SPANS : QUICK_SPANS};
    bool is_read = question_window(question, &window) &&
                   question_number(question, "width", MAX_WIDTH, &width) &&
                   read_rows(question, &request);
    if (is_read) {
        request.from = window.from;
        request.until = window.until;
        request.width = (uint32_t)GREATER(width, 1);
        put_picture(question, &request);
    }
    vector_free(&request.tracks);
    vector_free(&request.shows_calls);
    return is_read;
}
