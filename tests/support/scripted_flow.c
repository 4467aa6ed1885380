#include "tests/support/scripted_flow.h"

#include "base/memory.h"
#include "query/calls/call_tree.h"
#include "query/totals/view_totals.h"
#include "tests/support/stores.h"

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
    script->recording = made_up_open(&script->file);
    script->functions = functions_new();
    script->image = image_from_bytes("script", "", 1);
    for (size_t i = 0; i < COUNT_OF(script->ids); i++) {
        const char name[] = {(char)('a' + i), 0};
        script->ids[i] = functions_of_symbol(script->functions, script->image,
                                             &(struct symbol){.start = i, .name = name});
    }
}

void script_free(struct script *script)
{
    vector_free(&script->events);
    slices_release(&script->slices);
    store_free(script->store);
    functions_free(script->functions);
    image_close(script->image);
    made_up_free(&script->file);
}

uint32_t script_name(struct script *script, const char *name)
{
    return functions_of_name(script->functions, name);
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
    script_add(script,
               (struct flow_event){.kind = FLOW_THREAD, .thread = {1, (uint64_t)tid, 0, 0}});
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
                               digest->has_instructions ? event->instructions << 8 | event->flags
                                                        : 0};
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
                                   .function = call->function};
    add_event(digest, &event);
    const struct bundled_call *next = call + 1;
    while (next < bundle->calls + bundle->call_count && next->depth > call->depth)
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
            for (const struct bundled_call *call = event->calls;
                 call < event->calls + event->call_count;)
                call = add_call(digest, event, call);
}

static uint64_t digest_of(const struct store *store, struct view view, enum view_folding folding,
                          bool has_instructions)
{
    struct digest digest = {.sink = {add_to_digest}, .has_instructions = has_instructions};
    view.folding = folding;
    play_view(store, &view, &digest.sink);
    uint64_t sum = 0;
    for (size_t i = 0; i < digest.sums.count; i++)
        sum += digest.sums.items[i] * (2 * store->timeline->tracks.items[i].id + 1);
    vector_free(&digest.sums);
    return sum;
}

/* Of the paths in a call tree and their figures, in any order. */
static uint64_t tree_digest_of(const struct store *store, struct view view)
{
    struct query query;
    struct call_tree tree;
    call_tree_adapt_view(&view, (struct call_tree_options){0});
    open_view(&query, store, &view);
    call_tree_make(&tree, &query, (struct call_tree_options){0});
    uint64_t *paths = xcalloc(tree.nodes.count, sizeof *paths), sum = 0;
    for (size_t i = 1; i < tree.nodes.count; i++) {
        const struct call_node *node = &tree.nodes.items[i];
        paths[i] = (paths[node->parent] + node->what * 8 + node->kind + 1) * 0x100000001b3u;
        if (node->kind != NODE_TRACK)
            sum += paths[i] * (node->count + 1000003 * node->self +
                               (view_is_filtered(&view) ? 0 : 1009 * node->instructions));
    }
    free(paths);
    call_tree_free(&tree);
    query_close(&query);
    return sum;
}

static char *compare_totals(const struct script *script, const char *what,
                            const struct totals *totals, const struct totals *wanted)
{
    char *problem = slices_compare_totals(script->store->timeline->functions, totals, wanted);
    if (!problem &&
        (totals->repairs != wanted->repairs || totals->calls != wanted->calls ||
         totals->returns != wanted->returns || totals->exceptions != wanted->exceptions ||
         totals->instructions != wanted->instructions))
        problem = xstrdup("counts differ");
    char *named = problem ? xasprintf("%s: %s", what, problem) : NULL;
    free(problem);
    return named;
}

/* A window around everything makes the query count for itself. */
static char *compare_recounted(const struct script *script, const struct store *folded)
{
    struct query query;
    struct totals scratch = {0};
    open_view(&query, folded, &(struct view){.from = 1, .calls = VIEW_NO_CALLS});
    char *problem =
        compare_totals(script, "recounted", view_totals(&query, &scratch), &script->store->totals);
    totals_free(&scratch);
    query_close(&query);
    return problem;
}

static char *compare_views(const struct store *unfolded, const struct store *folded)
{
    uint64_t start = unfolded->timeline->start, length = unfolded->timeline->end - start;
    const struct view views[] = {
        {0},
        {.min_duration = LONG_CALL},
        {.min_duration = LONG_CALL, .max_depth = 3},
        {.from = start + length / 3, .until = start + length / 2, .min_duration = length % 2},
        {.max_slices = 10},
    };
    for (const struct view *view = views; view < views + COUNT_OF(views); view++) {
        if (digest_of(folded, *view, FOLDED_AS_FRAMES, true) !=
            digest_of(unfolded, *view, FOLDED_AS_FRAMES, true))
            return xasprintf("folding changes the calls of view %td", view - views);
        if (digest_of(folded, *view, FOLDED_AS_BUNDLES, false) !=
            digest_of(unfolded, *view, FOLDED_AS_FRAMES, false))
            return xasprintf("bundles change the calls of view %td", view - views);
        if (!view->max_slices && tree_digest_of(folded, *view) != tree_digest_of(unfolded, *view))
            return xasprintf("folding changes the call tree of view %td", view - views);
    }
    return NULL;
}

static struct store *build(const struct script *script, bool is_unfolded, struct workers *workers)
{
    struct store *store =
        store_new(script->recording, &(struct store_options){.is_unfolded = is_unfolded}, workers);
    copy_functions(store, script->store ? script->store->timeline->functions : script->functions);
    fill_store(store);
    return store;
}

char *script_run(struct script *script)
{
    script_add(script, (struct flow_event){.kind = FLOW_END});
    playing = script;
    script->store = build(script, true, NULL);
    const struct totals *totals = &script->store->totals;
    slices_read(&script->slices, script->store);
    char *problem = script->slices.problem
                        ? xstrdup(script->slices.problem)
                        : slices_compare_totals(script->store->timeline->functions, totals,
                                                &script->slices.totals);
    struct workers *workers = workers_new(3);
    struct store *folded = build(script, false, workers);
    if (!problem)
        problem = compare_totals(script, "folded", &folded->totals, totals);
    if (!problem)
        problem = compare_recounted(script, folded);
    if (!problem)
        problem = compare_views(script->store, folded);
    store_free(folded);
    workers_free(workers);
    playing = NULL;
    return problem;
}
