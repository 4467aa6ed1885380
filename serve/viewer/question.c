#include "base/memory.h"
#include "base/text.h"
#include "serve/viewer/answers.h"

#include <inttypes.h>

bool question_number(struct question *question, const char *name, uint64_t most, uint64_t *value)
{
    const char *text = question->argument(question, name);
    return (text && text_parse_number(text, value) && *value <= most) ||
           error_set(&question->error, "'%s' must be a number up to %" PRIu64, name, most);
}

bool question_time(struct question *question, const char *name, uint64_t *time)
{
    const struct timeline *timeline = question->subject->timeline;
    if (!question_number(question, name, GREATER(timeline->end - timeline->start, 1), time))
        return false;
    *time += timeline->start;
    return true;
}

bool question_track(struct question *question, uint32_t *track)
{
    uint64_t number;
    if (!question_number(question, "track", question->subject->timeline->tracks.count - 1, &number))
        return false;
    *track = (uint32_t)number;
    return number || error_set(&question->error, "there is no track 0");
}

bool question_window(struct question *question, struct view *view)
{
    return question_time(question, "from", &view->from) &&
           question_time(question, "until", &view->until) &&
           (view->until > view->from ||
            error_set(&question->error, "'until' must come after 'from'"));
}

struct view question_view(const struct question *question)
{
    return (struct view){.shows_runtime = question->subject->whole.view.shows_runtime};
}

bool question_call(struct question *question, struct call *call)
{
    uint64_t function = 0;
    *call = (struct call){.has_unseen_entry = true};
    bool is_read = question_track(question, &call->track) &&
                   question_time(question, "start", &call->time) &&
                   question_number(question, "duration",
                                   question->subject->timeline->end -
                                       LESSER(call->time, question->subject->timeline->end),
                                   &call->duration) &&
                   question_number(question, "function",
                                   question->store->traits.by_function.count - 1, &function);
    call->function = (uint32_t)function;
    return is_read;
}

void answer_with_call(struct question *question, const char *key, const struct call *call)
{
    json_begin_object(&question->json, key);
    json_number(&question->json, "track", call->track);
    json_number(&question->json, "start", call->time - question->subject->timeline->start);
    json_number(&question->json, "duration", call->duration);
    json_number(&question->json, "function", call->function);
    json_end_object(&question->json);
}
