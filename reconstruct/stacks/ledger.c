#include "reconstruct/stacks/ledger.h"

#include "base/memory.h"
#include "base/text.h"
#include "image/go/go_image.h"
#include "image/symbols/name_match.h"

enum {
    BUDGET_CHECK_INTERVAL = 4096
};

void ledger_init(struct ledger *ledger, struct timeline *timeline,
                 const struct reconstruct_options *options, struct totals *totals)
{
    const struct view *view = options->view;
    *ledger = (struct ledger){
        .timeline = timeline,
        .log = timeline_log_new(timeline),
        .totals = totals,
        .options = options,
        .has_ids = view_has_ids(view),
        .from = view->from,
        .until = view->until ? view->until : UINT64_MAX,
        .min_duration = view->min_duration,
        .filters_totals = options->want_totals && (view->from || view->until || view_has_ids(view)),
    };
}

void ledger_release(struct ledger *ledger)
{
    histogram_free(&ledger->logged);
    vector_free(&ledger->traits);
    map_free(&ledger->last_guesses);
    vector_free(&ledger->scratch.by_depth);
}

void ledger_begin(struct ledger *ledger, uint64_t time)
{
    ledger->has_begun = true;
    ledger->timeline->start = ledger->timeline->end = time;
    if (ledger->options->from_is_offset)
        ledger->from += time;
    if (ledger->options->until_is_offset && ledger->until < UINT64_MAX - time)
        ledger->until += time;
}

bool ledger_takes_bundles(const struct ledger *ledger)
{
    const struct reconstruct_options *options = ledger->options;
    /* Merging a Go trace moves frames one by one. */
    return options->want_frames && options->want_bundles && !options->only_function &&
           !options->ids_follow && !ledger->filters_totals && !reconstruct_follows_inlined(options);
}

uint64_t ledger_fold_limit(void *context, uint64_t from, uint64_t until)
{
    const struct ledger *ledger = context;
    const struct reconstruct_options *options = ledger->options;
    /* A folded call would take the edges of inlined calls with it. */
    if (reconstruct_follows_inlined(options))
        return 0;
    bool is_placed = ledger->has_begun || !(options->from_is_offset || options->until_is_offset);
    if (is_placed && (until < ledger->from || from > ledger->until))
        return UINT64_MAX;
    if (ledger->filters_totals)
        return 0;
    /* A wanted symbol is pinned; code with no symbol can only be found among all calls. */
    bool is_pinned = options->only_function && !strstr(options->only_function, "0x") &&
                     options->only_function[0] != '[';
    return options->want_frames && !is_pinned && !options->defers_durations ? ledger->min_duration
                                                                            : UINT64_MAX;
}

static bool is_trampoline(const char *name)
{
    return strcmp(name, "runtime.mcall") == 0 || text_starts_with(name, "runtime.morestack");
}

unsigned ledger_learn_traits(struct ledger *ledger, uint32_t id)
{
    const struct reconstruct_options *options = ledger->options;
    const struct function *function = functions_get(ledger->timeline->functions, id);
    const struct go_image *go = function->image ? image_go(function->image) : NULL;
    bool is_go = go && go_image_function_at(go, function->address);
    unsigned traits = TRAIT_KNOWN;
    if (is_go && is_trampoline(function->name))
        traits |= TRAIT_TRAMPOLINE;
    if (is_go && function->image != ledger->last_go_image) {
        ledger->last_go_image = function->image;
        ledger->last_has_anchors = go_image_has_scheduler(image_go(function->image));
    }
    if (is_go && ledger->last_has_anchors)
        traits |= TRAIT_GO;
    bool is_plumbing = function->flags & FUNCTION_WRAPPER || traits & TRAIT_TRAMPOLINE ||
                       (is_go && strcmp(function->name, "runtime.goexit") == 0);
    if (!options->want_frames || (is_plumbing && !options->show_runtime) ||
        (options->only_function && !reconstruct_wants_function(options, function->name)))
        traits |= TRAIT_UNWANTED;
    else if (options->meet_function)
        options->meet_function(options->meeting_context, function);
    vector_cover(&ledger->traits, id);
    ledger->traits.items[id] = (uint8_t)traits;
    return traits;
}

bool reconstruct_wants_function(const struct reconstruct_options *options, const char *name)
{
    return name_fit(options->only_function, name) != NAME_FITS_NOT;
}

bool ledger_selects_by_id(const struct ledger *ledger, uint32_t track)
{
    const struct view *view = ledger->options->view;
    const struct track *tracks = ledger->timeline->tracks.items;
    /* A goroutine's id may only be learnt later. */
    bool is_pending = tracks[track].kind == TRACK_GOROUTINE && !tracks[track].id;
    return (is_pending || view_selects_track(view, &tracks[track])) &&
           view_selects_place(view, &tracks[ledger->thread], ledger->cpu);
}

bool ledger_clip(const struct ledger *ledger, uint64_t start, uint64_t end, uint64_t *duration)
{
    if (!view_overlaps(ledger->from, ledger->until, start, end))
        return false;
    *duration = LESSER(end, ledger->until) - GREATER(start, ledger->from);
    return true;
}

/* Takes note of frames that were just added to `logged`, and raises the least duration to suit. */
static void charge_budget(struct ledger *ledger, size_t count)
{
    ledger->logged_since_check += count;
    if (ledger->logged_since_check < BUDGET_CHECK_INTERVAL)
        return;
    ledger->logged_since_check = 0;
    uint64_t threshold = histogram_threshold(&ledger->logged, ledger->options->view->max_slices);
    if (threshold > ledger->min_duration)
        ledger->timeline->min_duration = ledger->min_duration = threshold;
}

bool ledger_admits(struct ledger *ledger, uint64_t start, uint64_t end)
{
    uint64_t duration;
    if (!ledger_clip(ledger, start, end, &duration) || duration < ledger->min_duration)
        return false;
    if (ledger->options->view->max_slices) {
        histogram_add(&ledger->logged, duration);
        charge_budget(ledger, 1);
    }
    return true;
}

void ledger_log_bundle(struct ledger *ledger, uint32_t track, uint64_t time,
                       const struct bundled_call *entry, size_t count, bool hides_scheduler)
{
    struct timeline *timeline = ledger->timeline;
    for (uint32_t end = functions_count(timeline->functions); ledger->traits_known < end;)
        ledger_traits(ledger, ledger->traits_known++);
    struct bundle_filter filter = {.time = time,
                                   .origin = entry->start,
                                   .floor = ledger->now,
                                   .from = ledger->from,
                                   .until = ledger->until,
                                   .min_duration = ledger->min_duration,
                                   .max_depth = UINT64_MAX,
                                   .traits = ledger->traits.items,
                                   .drops_call = TRAIT_UNWANTED,
                                   .drops_all = hides_scheduler ? TRAIT_GO : 0};
    struct bundled_call *kept = bundle_store_room(timeline->bundles, count);
    count = bundle_filter(entry + 1, count, &filter, kept, &ledger->scratch);
    if (!count)
        return;
    uint64_t position;
    *timeline_log_claim(ledger->log, &position) =
        (struct timeline_event){.kind = TIMELINE_BUNDLE,
                                .time = ledger->now,
                                .value = bundle_store_keep(timeline->bundles, count),
                                .track = track,
                                .thread = ledger->thread,
                                .other = (uint32_t)(ledger->cpu + 1),
                                .name = (uint32_t)count};
    if (ledger->options->view->max_slices) {
        bundle_count_durations(kept, count, &ledger->logged);
        charge_budget(ledger, count);
    }
}

const struct mapped_code *ledger_code_at(struct ledger *ledger, uint64_t address)
{
    struct mapped_code *code = &ledger->last_code;
    const struct recording *recording = ledger->timeline->recording;
    uint64_t time = recording_code_time(recording, ledger->fragment, ledger->now);
    if (address >= code->start && address < code->end && ledger->pid == ledger->last_code_pid &&
        time >= ledger->last_code_since && time < ledger->last_code_until)
        return code;
    const struct address_space *space = recording_space(recording, ledger->pid, time);
    const struct mapping *mapping = address_space_find(space, address, time);
    *code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    ledger->last_code_pid = ledger->pid;
    ledger->last_code_since = time;
    ledger->last_code_until = address_space_epoch(space, time).until;
    return code;
}

uint32_t ledger_function_at(struct ledger *ledger, uint32_t function, uint64_t address)
{
    if (function || !address)
        return function;
    const struct mapped_code *code = ledger_code_at(ledger, address);
    struct functions *functions = ledger->timeline->functions;
    if (code->image)
        return functions_of_address(functions, code->image, address - code->bias);
    return code->name ? functions_of_name(functions, code->name) : 0;
}

uint64_t ledger_log(struct ledger *ledger, struct timeline_event event)
{
    event.time = ledger->now;
    event.thread = ledger->thread;
    return timeline_log_append(ledger->log, &event);
}

uint32_t ledger_string(struct ledger *ledger, const char *text)
{
    return string_table_intern(&ledger->timeline->strings, text);
}
