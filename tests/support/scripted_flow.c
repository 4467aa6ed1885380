#include "tests/support/scripted_flow.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "reconstruct/timeline_log.h"

enum {
    LONG_CALL = 20
};

static const struct script *playing;

static bool plan(const struct decoder_options *options, struct span_list *list,
                 struct warnings *warnings, struct error *error)
{
    (void)options;
    (void)warnings;
    (void)error;
    for (size_t i = 0; i < playing->events.count; i++)
        if (playing->events.items[i].kind == FLOW_THREAD)
            vector_push(&list->spans,
                        (struct span){.start = i, .start_time = playing->events.items[i].time});
    return true;
}

static void *decoder_new(const struct decoder_options *options)
{
    (void)options;
    return xmalloc(1);
}

static uint64_t decode(void *decoder, const struct span *span, struct flow_buffer *out)
{
    (void)decoder;
    const struct flow_event *event = &playing->events.items[span->start];
    do
        *flow_buffer_claim(out) = *event;
    while (event++->kind != FLOW_END);
    return 0;
}

const struct protocol scripted_protocol = {plan, decoder_new, decode, free};

void script_begin(struct script *script)
{
    *script = (struct script){.time = 1000};
    made_up_begin_pt(&script->file, false);
    script->timeline = timeline_new(made_up_open(&script->file));
    script->image = image_from_bytes("script", "", 1);
    for (size_t i = 0; i < COUNT_OF(script->ids); i++) {
        const char name[] = {(char)('a' + i), 0};
        script->ids[i] = functions_of_symbol(script->timeline->functions, script->image,
                                             &(struct symbol){.start = i, .name = name});
    }
}

void script_free(struct script *script)
{
    vector_free(&script->events);
    slices_release(&script->slices);
    totals_free(&script->totals);
    timeline_free(script->timeline);
    image_close(script->image);
    made_up_free(&script->file);
}

uint32_t script_name(struct script *script, const char *name)
{
    return functions_of_name(script->timeline->functions, name);
}

static uint32_t function_at(const struct script *script, uint64_t address)
{
    uint64_t letter = (address & ~SCRIPT_KERNEL) >> 8;
    return letter >= 'a' && letter <= 'z' ? script->ids[letter - 'a'] : 0;
}

void script_add(struct script *script, struct flow_event event)
{
    event.time = script->time;
    event.instructions = script->instructions++;
    event.from_function = function_at(script, event.from);
    if (!event.to_function && (event.to_function = function_at(script, event.to)))
        event.flags |= event.to & 0xff ? 0 : FLOW_TO_ENTRY;
    vector_push(&script->events, event);
}

void script_begin_span(struct script *script, int32_t tid)
{
    if (script->events.count && vector_last(&script->events)->kind != FLOW_END)
        script_add(script, (struct flow_event){.kind = FLOW_END});
    script->instructions = 0;
    script_add(script, (struct flow_event){.kind = FLOW_THREAD, .from = 1, .to = (uint64_t)tid});
}

struct digest {
    struct timeline_sink sink;
    const struct timeline *timeline;
    uint64_t sum;
};

static void add_to_digest(struct timeline_sink *sink, const struct timeline_event *events,
                          size_t count)
{
    struct digest *digest = (struct digest *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        const uint64_t fields[] = {event->time,
                                   event->value,
                                   event->duration,
                                   event->name,
                                   event->kind,
                                   event->flags,
                                   digest->timeline->tracks.items[event->track].id};
        for (size_t i = 0; i < COUNT_OF(fields) && event->kind <= TIMELINE_GAP; i++)
            digest->sum = (digest->sum ^ fields[i]) * 0x100000001b3u;
    }
}

static uint64_t digest_of_long_calls(struct timeline *timeline)
{
    struct digest digest = {{add_to_digest}, timeline, 0};
    struct timeline_sink *sink = &digest.sink;
    struct view view = {.min_duration = LONG_CALL};
    struct view_plan plan;
    struct error error;
    if (!view_plan(timeline, &view, &plan, &error) ||
        !view_play(timeline, &view, &plan, &sink, 1, &error))
        BUG("%s", error.message);
    return digest.sum;
}

/* Replaces the timeline's log. */
static void run(struct script *script, struct reconstruct_options options, struct totals *totals)
{
    VECTOR_EACH (log, &script->timeline->logs)
        timeline_log_free(*log);
    script->timeline->logs.count = 0;
    script->timeline->start = 0;
    struct warnings warnings = {0};
    struct error error;
    options.want_totals = true;
    playing = script;
    if (!reconstruct_flow(script->timeline, &options, totals, &warnings, &error))
        BUG("%s", error.message);
    playing = NULL;
    warnings_free(&warnings);
}

static char *compare_folded(struct script *script, struct reconstruct_options options)
{
    struct totals totals = {0}, *whole = &script->totals;
    run(script, options, &totals);
    char *problem = slices_compare_totals(script->timeline->functions, &totals, whole);
    if (!problem && (totals.repairs != whole->repairs || totals.calls != whole->calls ||
                     totals.returns != whole->returns || totals.exceptions != whole->exceptions ||
                     totals.instructions != whole->instructions))
        problem = xstrdup("counts differ");
    char *folded = problem ? xasprintf("folded: %s", problem) : NULL;
    free(problem);
    totals_free(&totals);
    return folded;
}

char *script_run(struct script *script)
{
    script_add(script, (struct flow_event){.kind = FLOW_END});
    struct view all = {0}, long_calls = {.min_duration = LONG_CALL};
    run(script, (struct reconstruct_options){.view = &all, .want_frames = true}, &script->totals);
    slices_read(&script->slices, script->timeline);
    if (script->slices.problem)
        return xstrdup(script->slices.problem);
    uint64_t digest = digest_of_long_calls(script->timeline);
    char *problem =
        slices_compare_totals(script->timeline->functions, &script->totals, &script->slices.totals);
    if (!problem)
        problem = compare_folded(script, (struct reconstruct_options){.view = &all, .jobs = 3});
    if (!problem)
        problem = compare_folded(
            script, (struct reconstruct_options){.view = &long_calls, .want_frames = true});
    if (!problem && digest_of_long_calls(script->timeline) != digest)
        problem = xstrdup("folding changes the long calls");
    return problem;
}
