/* A node knows where its parent called it. So a frame's line is only known from the node above it,
 * and the innermost frame of a branch trace has the line of its function's start. */
#include "export/profile/profile.h"

#include "base/memory.h"
#include "export/names.h"
#include "export/profile/node_name.h"
#include "export/protobuf.h"
#include "query/totals/allocation_types.h"
#include "reconstruct/store/label_set.h"

#include <inttypes.h>

enum {
    MAX_INLINED = 64
};

struct placed_node {
    uint32_t root;    /* its track's node */
    uint32_t callers; /* a stack of the profile */
};

struct maker {
    struct profile *profile;
    const struct call_tree *tree;
    const struct timeline *timeline;
    const struct call_node *nodes;
    struct placed_node *placed;
    struct buffer text;
    struct map node_functions, functions, locations;
    struct map call_locations; /* by a function and a link address in it */
    struct map root_labels;
    struct type_reader type_reader;
    struct map site_types, site_sizes;
};

/* The string for `maker->text`, which is emptied. */
static uint32_t take_text(struct maker *maker)
{
    uint32_t id = string_table_intern(&maker->profile->strings, buffer_string(&maker->text));
    maker->text.size = 0;
    return id;
}

static uint32_t string_of(struct maker *maker, const char *text)
{
    name_append(&maker->text, text, NAME_LIMIT);
    return take_text(maker);
}

static uint32_t add_function(struct maker *maker, struct profile_function function)
{
    uint64_t key = (uint64_t)function.name << 32 | function.file;
    if (!map_get(&maker->functions, key, function.start_line)) {
        vector_push(&maker->profile->functions, function);
        map_set(&maker->functions, key, function.start_line, maker->profile->functions.count);
    }
    return (uint32_t)map_get(&maker->functions, key, function.start_line);
}

static const struct function *function_of(const struct maker *maker, const struct call_node *node)
{
    return functions_get(maker->timeline->functions, node->kind == NODE_CALL ? node->what : 0);
}

/* With no line in `position`, it is that of the function's start. */
static uint32_t location_of(struct maker *maker, const struct call_node *node,
                            struct source_frame position)
{
    struct profile *profile = maker->profile;
    uint64_t kind = (uint64_t)node->kind << 8 | node->detail;
    uint32_t id = (uint32_t)map_get(&maker->node_functions, node->what, kind);
    if (!id) {
        struct source_frame start = function_source(function_of(maker, node));
        node_name_append(&maker->text, maker->tree, node);
        uint32_t name = take_text(maker);
        id = add_function(
            maker, (struct profile_function){name, string_of(maker, start.file), start.line});
        map_set(&maker->node_functions, node->what, kind, id);
    }
    struct profile_function function = profile->functions.items[id - 1];
    if (position.line && string_of(maker, position.file) != function.file)
        id = add_function(
            maker, (struct profile_function){function.name, string_of(maker, position.file), 0});
    uint32_t line = position.line ? position.line : function.start_line;
    if (!map_get(&maker->locations, id, line)) {
        vector_push(&profile->locations, (struct profile_location){id, line});
        map_set(&maker->locations, id, line, profile->locations.count);
    }
    return (uint32_t)map_get(&maker->locations, id, line);
}

/* `address` is a link address, or 0. Returns 0 unless it is in the function. */
static size_t frames_at(const struct function *function, uint64_t address,
                        struct source_frame *frames)
{
    const struct symbol *symbol =
        function->image && address ? symbols_at(function->image, address) : NULL;
    if (!symbol || (symbol->owner ? symbol->owner : symbol)->start != function->address)
        return 0;
    return source_frames_at(function->image, address, frames, MAX_INLINED);
}

static uint32_t location_at(struct maker *maker, const struct call_node *node, uint64_t address)
{
    uint32_t id = address ? (uint32_t)map_get(&maker->call_locations, node->what, address) : 0;
    if (id)
        return id;
    struct source_frame frames[MAX_INLINED];
    size_t count = frames_at(function_of(maker, node), address, frames);
    id = location_of(maker, node, count ? frames[count - 1] : (struct source_frame){0});
    if (address)
        map_set(&maker->call_locations, node->what, address, id);
    return id;
}

static uint32_t push(struct maker *maker, uint32_t callers, uint32_t location)
{
    return stack_table_intern(&maker->profile->stacks,
                              (struct stack_node){.caller = callers, .function = location});
}

static bool has_own_position(const struct maker *maker)
{
    return maker->tree->weighs_samples || maker->tree->is_of_states;
}

/* The stack whose innermost frame is this node. */
static uint32_t stack_of(struct maker *maker, uint32_t id)
{
    const struct call_node *node = &maker->nodes[id];
    if (node->kind == NODE_TRACK)
        return 0;
    const struct timeline *timeline = maker->timeline;
    struct stack_node own = {0};
    if (has_own_position(maker) && node->position.place)
        own = *stack_table_node(&timeline->stacks, (uint32_t)node->position.place);
    return push(maker, maker->placed[id].callers,
                own.address ? location_at(maker, node, own.address - 1)
                            : location_of(maker, node,
                                          (struct source_frame){.file = string_table_text(
                                                                    &timeline->strings, own.file),
                                                                .line = own.line}));
}

static bool is_inlined(const struct maker *maker, uint32_t id)
{
    return maker->nodes[id].position.place == CALL_IS_INLINED;
}

/* The nearest node outside this one that is no inlined call. */
static uint32_t host_of(const struct maker *maker, uint32_t id)
{
    do
        id = maker->nodes[id].parent;
    while (is_inlined(maker, id));
    return id;
}

/* The link address that a real call returns to, or 0. */
static uint64_t return_address_of(const struct maker *maker, uint32_t id)
{
    const struct call_node *node = &maker->nodes[id], *host = &maker->nodes[host_of(maker, id)];
    if (has_own_position(maker) || is_inlined(maker, id) || host->kind != NODE_CALL)
        return 0;
    return timeline_link_address(maker->timeline, maker->nodes[maker->placed[id].root].what,
                                 node->position.time, host->what, node->position.place);
}

/* The stack of `id`, an inlined call or their host, when the host is at `frames`. */
static uint32_t stack_within(struct maker *maker, uint32_t id, const struct source_frame *frames,
                             size_t *count)
{
    const struct call_node *node = &maker->nodes[id];
    uint32_t callers = maker->placed[id].callers;
    if (is_inlined(maker, id)) {
        callers = stack_within(maker, node->parent, frames, count);
        while (*count && strcmp(frames[*count - 1].function, function_of(maker, node)->name) != 0)
            --*count;
    }
    return push(maker, callers,
                location_of(maker, node, *count ? frames[--*count] : (struct source_frame){0}));
}

static uint32_t callers_of(struct maker *maker, uint32_t id)
{
    const struct call_node *node = &maker->nodes[id];
    uint64_t address = return_address_of(maker, id);
    if (!address)
        return stack_of(maker, node->parent);
    /* Flow resumes after a call, but at the instruction that an interrupt or a fault stopped. */
    const struct function *callee = function_of(maker, node);
    address -= !(callee->flags & FUNCTION_SYNTHETIC) || text_starts_with(callee->name, "[syscall");
    if (!is_inlined(maker, node->parent))
        return push(maker, maker->placed[node->parent].callers,
                    location_at(maker, &maker->nodes[node->parent], address));
    struct source_frame frames[MAX_INLINED];
    size_t count =
        frames_at(function_of(maker, &maker->nodes[host_of(maker, id)]), address, frames);
    return stack_within(maker, node->parent, frames, &count);
}

static void add_label(struct maker *maker, const char *key)
{
    uint32_t value = take_text(maker);
    vector_push(&maker->profile->labels, (struct string_pair){string_of(maker, key), value});
}

static bool is_own_key(const char *key)
{
    return !strcmp(key, "goroutine") || !strcmp(key, "process") || !strcmp(key, "identity") ||
           !strcmp(key, "type");
}

static void add_labels(struct maker *maker, uint32_t root)
{
    size_t first = maker->profile->labels.count;
    const struct track *track = &maker->timeline->tracks.items[maker->nodes[root].what];
    buffer_printf(&maker->text, "%" PRIu64, track->id);
    add_label(maker, track_kind_name(track->kind));
    buffer_printf(&maker->text, "%d", track->pid);
    add_label(maker, "process");
    if (track_is_scheduled(track)) {
        buffer_text(&maker->text, certainty_name(track->identity));
        add_label(maker, "identity");
    }
    const char *set =
        string_table_text(&maker->timeline->strings, (uint32_t)maker->nodes[root].position.place);
    for (struct pprof_label label = {0}; label_set_next(&set, &label);) {
        char *key = xasprintf("%s%s", is_own_key(buffer_string(&label.key)) ? "label." : "",
                              buffer_string(&label.key));
        name_append(&maker->text, buffer_string(&label.value), NAME_LIMIT);
        add_label(maker, key);
        free(key);
    }
    map_set(&maker->root_labels, root, 0, first << 32 | (maker->profile->labels.count - first));
}

static void add_sample(struct maker *maker, uint32_t id, struct profile_sample sample)
{
    uint64_t labels = map_get(&maker->root_labels, maker->placed[id].root, 0);
    sample.first_label = (uint32_t)(labels >> 32);
    sample.label_count = (uint32_t)labels;
    vector_push(&maker->profile->samples, sample);
}

static void add_costs(struct maker *maker, uint32_t id)
{
    const struct call_node *nodes = maker->nodes, *node = &nodes[id];
    uint64_t waiting = 0, calls = node->kind == NODE_CALL ? node->count : 0;
    for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
        waiting += nodes[child].kind == NODE_AWAY ? nodes[child].self : 0;
    if (calls || node->instructions || node->self || waiting || node->kind == NODE_GAP)
        add_sample(
            maker, id,
            (struct profile_sample){.stack = stack_of(maker, id),
                                    .values = {calls, node->instructions, node->self, waiting}});
}

/* As in Go's own profile, the runtime's frames are left off the stack. */
static void add_allocations(struct maker *maker, const uint8_t *traits, uint32_t id)
{
    const struct call_node *nodes = maker->nodes;
    uint32_t call = id, host = host_of(maker, id);
    if (nodes[host].kind == NODE_CALL && traits[nodes[host].what] & TRAIT_ALLOCATOR)
        return;
    for (; nodes[host].kind == NODE_CALL && traits[nodes[host].what] & TRAIT_RUNTIME;
         host = host_of(maker, host))
        call = host;
    struct allocation_site site = {0};
    if (nodes[host].kind == NODE_CALL)
        site = (struct allocation_site){nodes[host].what, nodes[call].what,
                                        return_address_of(maker, call), 0};
    else
        call = id;
    uint64_t key = (uint64_t)site.function << 32 | site.callee;
    if (!map_get(&maker->site_types, key, site.address)) {
        struct allocated_type type =
            type_reader_read(&maker->type_reader, maker->timeline->functions, &site);
        map_set(&maker->site_types, key, site.address, string_of(maker, type.name));
        map_set(&maker->site_sizes, key, site.address, type.size);
    }
    uint64_t size = map_get(&maker->site_sizes, key, site.address), count = nodes[id].count;
    if (size)
        add_sample(maker, id,
                   (struct profile_sample){
                       .stack = maker->placed[call].callers ? maker->placed[call].callers
                                                            : stack_of(maker, id),
                       .type = (uint32_t)map_get(&maker->site_types, key, site.address),
                       .values = {[VALUE_ALLOCATIONS] = count,
                                  [VALUE_BYTES] = size == SIZE_UNKNOWN ? 0 : size * count}});
}

static void add_samples(struct maker *maker, const uint8_t *traits)
{
    for (uint32_t id = 1; id < maker->tree->nodes.count; id++) {
        const struct call_node *node = &maker->nodes[id];
        maker->placed[id].root = node->kind == NODE_TRACK ? id : maker->placed[node->parent].root;
        if (node->kind == NODE_TRACK)
            add_labels(maker, id);
        if (node->kind != NODE_CALL && node->kind != NODE_GAP)
            continue;
        maker->placed[id].callers = callers_of(maker, id);
        add_costs(maker, id);
        if (traits && node->kind == NODE_CALL && node->count && !is_inlined(maker, id) &&
            traits[node->what] & TRAIT_ALLOCATOR)
            add_allocations(maker, traits, id);
    }
}

static void add_value_type(struct maker *maker, const char *name, const char *unit)
{
    uint32_t name_id = string_of(maker, name);
    vector_push(&maker->profile->value_types,
                (struct string_pair){name_id, string_of(maker, unit)});
}

static void describe(struct maker *maker, const struct export_settings *settings)
{
    struct profile *profile = maker->profile;
    const struct timeline *timeline = maker->timeline;
    enum trace_clock clock = timeline->recording->clock;
    const char *unit = clock == TRACE_CLOCK_NS ? "nanoseconds" : clock_name(clock);
    add_value_type(maker, "calls", "count");
    add_value_type(maker, "instructions", "count");
    add_value_type(maker, timeline->counted_event ? cost_unit(timeline) : "time",
                   timeline->counted_event ? "count" : unit);
    add_value_type(maker, "waiting", unit);
    if (maker->site_types.count) {
        add_value_type(maker, "alloc_objects", "count");
        add_value_type(maker, "alloc_space", "bytes");
        profile->type_key = string_of(maker, "type");
    }
    profile->date = recording_date(timeline->recording, settings->plan->from);
    profile->duration = clock == TRACE_CLOCK_NS ? settings->plan->until - settings->plan->from : 0;
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(settings, i)); i++)
        vector_push(&profile->comments, string_of(maker, caveat));
    if (maker->tree->is_flattened)
        vector_push(&profile->comments, string_of(maker, call_tree_flattened_caveat));
    if (maker->site_types.count)
        vector_push(
            &profile->comments,
            string_of(maker, "alloc_space has only the allocations whose size the code fixes"));
}

void profile_make(struct profile *profile, const struct export_settings *settings,
                  const struct call_tree *tree)
{
    *profile = (struct profile){0};
    struct maker maker = {profile, tree, tree->timeline, tree->nodes.items,
                          .placed = xcalloc(tree->nodes.count, sizeof *maker.placed)};
    add_samples(&maker, has_own_position(&maker) ? NULL : tree->traits);
    describe(&maker, settings);
    free(maker.placed);
    buffer_free(&maker.text);
    type_reader_free(&maker.type_reader);
    struct map *maps[] = {&maker.node_functions, &maker.functions,   &maker.locations,
                          &maker.call_locations, &maker.root_labels, &maker.site_types,
                          &maker.site_sizes};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
}

void profile_free(struct profile *profile)
{
    string_table_free(&profile->strings);
    stack_table_free(&profile->stacks);
    vector_free(&profile->functions);
    vector_free(&profile->locations);
    vector_free(&profile->labels);
    vector_free(&profile->samples);
    vector_free(&profile->value_types);
    vector_free(&profile->comments);
}

void profile_put_stack(struct buffer *out, unsigned field, const struct profile *profile,
                       uint32_t stack)
{
    size_t list = protobuf_begin(out, field);
    for (; stack; stack = stack_table_node(&profile->stacks, stack)->caller)
        buffer_varint(out, stack_table_node(&profile->stacks, stack)->function);
    protobuf_end(out, list);
}
