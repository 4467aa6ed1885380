/* What is shown of a call or a wait that was clicked. */
#include "base/files/file.h"
#include "base/memory.h"
#include "export/names.h"
#include "export/path/path_names.h"
#include "export/stack_json.h"
#include "query/calls/open_frames.h"
#include "serve/viewer/answers.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    MAX_FRAMES = 500,
    MAX_SEGMENTS = 5000,
    MAX_SOURCE_SIZE = 16 << 20,
    LINES_BEFORE = 12,
    LINES_AFTER = 60,
    MAX_LINE = 400,
};

/* A caller stands at the line of its call, and the innermost frame at its own first line. */
static void put_frame(struct question *question, const struct open_frames *open, size_t index)
{
    const struct timeline_event *frame = &open->frames.items[index];
    const struct function *function = functions_get(open->timeline->functions, frame->function);
    struct json *json = &question->json;
    struct call_site site = open_frames_call_site(open, index);
    uint64_t offset = site.address - function->address;
    bool has_site = site.address && offset <= UINT32_MAX && !(frame->flags & TIMELINE_INLINED);
    struct source_frame place = has_site ? site.place : function_source(function);
    json_begin_object(json, NULL);
    json_string(json, "name", function->name);
    json_string(json, "file", place.file);
    json_number(json, "line", place.line);
    json_number(json, "offset", has_site ? offset : 0);
    json_bool(json, "guessed", frame->certainty == CERTAINTY_GUESSED);
    json_bool(json, "unseen", frame->flags & TIMELINE_UNSEEN_ENTRY);
    answer_with_call(
        question, "call",
        &(struct call){frame->function, frame->track, frame->time, .duration = frame->duration});
    json_end_object(json);
}

bool answer_call(struct question *question)
{
    struct call call;
    if (!question_call(question, &call))
        return false;
    struct open_frames open;
    bool is_found = open_frames_of(&open, &question->subject->whole, question->store, &call);
    json_begin_array(&question->json, "stack");
    for (size_t i = open.frames.count; i-- && open.frames.count - i <= MAX_FRAMES;)
        put_frame(question, &open, i);
    json_end_array(&question->json);
    vector_free(&open.frames);
    return is_found || error_set(&question->error, "the recording has no such call");
}

static FILE *open_source(const char *path, struct error *error)
{
    struct stat status;
    bool is_there = stat(path, &status) == 0;
    FILE *file = is_there && S_ISREG(status.st_mode) && status.st_size <= MAX_SOURCE_SIZE
                     ? fopen(path, "re")
                     : NULL;
    if (!file)
        error_format(error, "cannot show %s: %s", path,
                     is_there && status.st_size > MAX_SOURCE_SIZE ? "it is larger than 16 MiB"
                     : is_there && !S_ISREG(status.st_mode)       ? "it is no file"
                                                                  : strerror(errno));
    return file;
}

/* The page names a place in the code, and the debug information names the file. */
bool answer_source(struct question *question)
{
    uint64_t id, offset;
    if (!question_number(question, "function", question->store->traits.by_function.count - 1,
                         &id) ||
        !question_number(question, "offset", UINT32_MAX, &offset))
        return false;
    const struct function *function =
        functions_get(question->subject->timeline->functions, (uint32_t)id);
    struct source_frame places[WATCH_MAX_INLINED];
    size_t count = offset && function->image
                       ? source_frames_at(function->image, function->address + offset, places,
                                          COUNT_OF(places))
                       : 0;
    struct source_frame place = count ? places[count - 1] : function_source(function);
    if (!*place.file || !place.line)
        return error_set(&question->error, "%s has no line information", function->name);
    FILE *file = open_source(place.file, &question->error);
    if (!file)
        return false;
    uint32_t first = place.line - LESSER(place.line - 1, LINES_BEFORE), number = 0;
    json_string(&question->json, "file", place.file);
    json_number(&question->json, "line", place.line);
    json_number(&question->json, "first", first);
    json_begin_array(&question->json, "lines");
    char *line = NULL;
    for (size_t size = 0;
         number < (uint64_t)place.line + LINES_AFTER && getline(&line, &size, file) >= 0;) {
        if (++number < first)
            continue;
        struct buffer text = {0};
        for (const char *at = line; *at && *at != '\r' && *at != '\n' && text.size < MAX_LINE; at++)
            buffer_append(&text, *at == '\t' ? "    " : at, *at == '\t' ? 4 - text.size % 4 : 1);
        json_string(&question->json, NULL, buffer_string(&text));
        buffer_free(&text);
    }
    json_end_array(&question->json);
    free(line);
    fclose(file);
    return number >= place.line ||
           error_set(&question->error, "%s has no line %u: it has changed since it was built",
                     place.file, place.line);
}

struct wait_search {
    struct timeline_sink sink;
    uint32_t track;
    uint64_t start, end;
    struct timeline_event wait, wake;
};

static void find_wake(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct wait_search *search = (struct wait_search *)sink;
    for (const struct timeline_event *event = events; event < events + count && !search->wake.track;
         event++) {
        if (event->track != search->track ||
            (!is_goroutine_state(event) && event->kind != TIMELINE_THREAD_STATE))
            continue;
        if (search->wait.track)
            search->wake = *event;
        else if (event->time == search->start && event->time + event->duration == search->end)
            search->wait = *event;
    }
}

bool answer_wait(struct question *question)
{
    const struct timeline *timeline = question->subject->timeline;
    struct json *json = &question->json;
    struct wait_search search = {.sink = {find_wake}};
    if (!question_track(question, &search.track) ||
        !question_time(question, "start", &search.start) ||
        !question_time(question, "end", &search.end))
        return false;
    VECTOR_EACH (log, &timeline->logs)
        log_play(*log, (struct log_selection){LOG_STATES, search.end, .until = search.end},
                 &search.sink);
    if (!search.wait.track)
        return error_set(&question->error, "the recording has no such wait");
    bool is_woken =
        search.wake.kind == TIMELINE_GO_WAKE ||
        (search.wake.kind == TIMELINE_THREAD_STATE && search.wake.detail == THREAD_WOKEN);
    stack_json_write(json, timeline, search.wait.stack);
    json_bool(json, "woken", is_woken);
    if (is_woken && search.wake.other) {
        json_begin_object(json, "waker");
        json_number(json, "track", search.wake.other);
        json_string(json, "link", certainty_name(search.wake.certainty));
        stack_json_write(json, timeline, search.wake.stack);
        json_end_object(json);
    }
    return true;
}

bool answer_path(struct question *question)
{
    struct call call;
    if (!question_call(question, &call))
        return false;
    struct critical_path path;
    struct json *json = &question->json;
    struct buffer place = {0};
    bool is_found = critical_path_find(&path, question->store, &call, &question->error);
    json_number(json, "count", path.segments.count);
    /* Of a very long path, the parts that can matter. */
    uint64_t least = path.segments.count > MAX_SEGMENTS ? call.duration / MAX_SEGMENTS : 0;
    json_begin_array(json, "segments");
    VECTOR_EACH (segment, &path.segments) {
        if (!is_found || segment->duration < least)
            continue;
        place.size = 0;
        path_append_place(&place, &path, segment);
        json_begin_object(json, NULL);
        json_number(json, "track", segment->track);
        json_number(json, "start", segment->time - path.timeline.start);
        json_number(json, "duration", segment->duration);
        json_string(json, "place", buffer_string(&place));
        json_bool(json, "guessed", segment->link == CERTAINTY_GUESSED);
        json_end_object(json);
    }
    json_end_array(json);
    buffer_free(&place);
    critical_path_free(&path);
    return is_found;
}
