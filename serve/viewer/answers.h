/* The questions that the page asks, apart from HTTP. Times are offsets from the timeline's start.
 */
#ifndef SERVE_VIEWER_ANSWERS_H
#define SERVE_VIEWER_ANSWERS_H

#include "base/json.h"
#include "query/calls/call_finder.h"
#include "query/picture/outline.h"

/* What every answer reads. */
struct subject {
    const struct timeline *timeline;
    struct query whole;
    struct outline outline;
};

struct question {
    const struct subject *subject;
    const struct store *store; /* this question has its spans and workers to itself */
    /* NULL if the request lacks it. */
    const char *(*argument)(const struct question *question, const char *name);
    void *request;

    struct buffer body;
    struct json json; /* an object is open */
    int file;         /* to send in place of the body; or -1 */
    struct error error;
};

/* These fail with a message that names the argument. */
bool question_number(struct question *question, const char *name, uint64_t most, uint64_t *value);
bool question_time(struct question *question, const char *name, uint64_t *time);
bool question_track(struct question *question, uint32_t *track);
/* "from" and "until" */
bool question_window(struct question *question, struct view *view);
/* The whole's view, with nothing else set. */
struct view question_view(const struct question *question);

/* "track", "start", "duration" and "function": the arguments that name a call, and its keys. */
bool question_call(struct question *question, struct call *call);
void answer_with_call(struct question *question, const char *key, const struct call *call);

typedef bool answer(struct question *question);

answer answer_recording, answer_picture;                     /* overview.c */
answer answer_call, answer_source, answer_wait, answer_path; /* selection.c */
answer answer_functions, answer_spread, answer_example;      /* search.c */
answer answer_flames, answer_export;                         /* range.c */

#endif
