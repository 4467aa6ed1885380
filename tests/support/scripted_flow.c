#include "tests/support/scripted_flow.h"

#include "base/fatal.h"
#include "base/memory.h"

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

/* Of each track's frames and gaps. Bundles change the order between tracks. */
struct digest {
    struct timeline_sink sink;
    bool has_instructions; /* which bundles lack */
    VECTOR(uint64_t) sums; /* by track */
};

static void add_event(struct digest *digest, const struct timeline_event *event)
{
    const uint64_t fields[] = {event->time, event->name, event->kind, event->duration,
                               digest->has_instructions ? event->value << 8 | event->flags : 0};
    vector_cover(&digest->sums, event->track);
    uint64_t *sum = &digest->sums.items[event->track];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *sum = (*sum ^ fields[i]) * 0x100000001b3u;
}

/* It does without bundle_edges, which the exports' tests judge. Returns the next call. */
static const struct bundled_call *add_call(struct digest *digest,
                                           const struct timeline_event *bundle,
                                           const struct bundled_call *call)
{
    struct timeline_event event = {.kind = TIMELINE_ENTER,
                                   .time = bundle->time + call->start,
                                   .duration = call->duration,
                                   .track = bundle->track,
                                   .name = call->function};
    add_event(digest, &event);
    const struct bundled_call *next = call + 1;
    while (next < bundle->calls + bundle->name && next->depth > call->depth)
        next = add_call(digest, bundle, next);
    event.kind = TIMELINE_LEAVE;
    event.time += event.duration;
    event.duration = 0;
    add_event(digest, &event);
    return next;
}

static void add_to_digest(struct timeline_sink *sink, const struct timeline_event *events,
                          size_t count)
{
    struct digest *digest = (struct digest *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (event->kind <= TIMELINE_GAP)
            add_event(digest, event);
        else if (event->kind == TIMELINE_BUNDLE)
            for (const struct bundled_call *call = event->calls; call < event->calls + event->name;)
                call = add_call(digest, event, call);
}

static uint64_t digest_of(struct timeline *timeline, const struct view *view, bool has_instructions)
{
    struct digest digest = {.sink = {add_to_digest}, .has_instructions = has_instructions};
    struct timeline_sink *sink = &digest.sink;
    struct view_plan plan;
    struct error error;
    if (!view_plan(timeline, view, &plan, &error) ||
        !view_play(timeline, view, &plan, &sink, 1, &error))
        BUG("%s", error.message);
    uint64_t sum = 0;
    for (size_t i = 0; i < digest.sums.count; i++)
        sum += digest.sums.items[i] * (2 * timeline->tracks.items[i].id + 1);
    vector_free(&digest.sums);
    return sum;
}

/* Fills the timeline afresh. */
static void run(struct script *script, struct reconstruct_options options, struct totals *totals)
{
    timeline_clear(script->timeline);
    struct warnings warnings = {0};
    struct error error;
    options.want_totals = !options.view->from;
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

static char *compare_bundled(struct script *script)
{
    uint64_t start = script->timeline->start, length = script->timeline->end - start;
    const struct view views[] = {
        {0},
        {.min_duration = LONG_CALL, .max_depth = 3},
        {.from = start + length / 3, .until = start + length / 2, .min_duration = length % 2},
        {.max_slices = 10},
    };
    for (const struct view *view = views; view < views + COUNT_OF(views); view++) {
        uint64_t digests[2];
        for (int bundles = 0; bundles <= 1; bundles++) {
            struct totals totals = {0};
            run(script,
                (struct reconstruct_options){
                    .view = view, .want_frames = true, .want_bundles = bundles},
                &totals);
            totals_free(&totals);
            digests[bundles] = digest_of(script->timeline, view, false);
        }
        if (digests[0] != digests[1])
            return xasprintf("bundles change the calls of view %td", view - views);
    }
    return compare_folded(script, (struct reconstruct_options){
                                      .view = views, .want_frames = true, .want_bundles = true});
}

char *script_run(struct script *script)
{
    script_add(script, (struct flow_event){.kind = FLOW_END});
    struct view all = {0}, long_calls = {.min_duration = LONG_CALL};
    run(script, (struct reconstruct_options){.view = &all, .want_frames = true}, &script->totals);
    slices_read(&script->slices, script->timeline);
    if (script->slices.problem)
        return xstrdup(script->slices.problem);
    uint64_t digest = digest_of(script->timeline, &long_calls, true);
    char *problem =
        slices_compare_totals(script->timeline->functions, &script->totals, &script->slices.totals);
    if (!problem)
        problem = compare_folded(script, (struct reconstruct_options){.view = &all, .jobs = 3});
    if (!problem)
        problem = compare_folded(
            script, (struct reconstruct_options){.view = &long_calls, .want_frames = true});
    if (!problem && digest_of(script->timeline, &long_calls, true) != digest)
        problem = xstrdup("folding changes the long calls");
    return problem ? problem : compare_bundled(script);
}
