#include "image/mark/sites.h"

#include "base/memory.h"
#include "image/go/go_image.h"

/* Values of g.atomicstatus. */
enum {
    STATUS_RUNNABLE = 1,
    STATUS_WAITING = 4,
    STATUS_DEAD = 6,
};

enum {
    MAX_FIELD_OFFSET = 4095,
    MAX_FUNCTION_SIZE = 1 << 20,
    MAX_INLINING = 64,
    ARGUMENT_WINDOW = 6,      /* instructions before a call in which its constants are loaded */
    ID_BEFORE_STATUS_GO = 24, /* from this release, newproc1 stores the id before the status */
    LABEL_SLICE_GO = 24,
};

struct search {
    const struct image *image;
    const struct go_image *go;
    const struct mark_machine *machine;
    struct sites *sites;
    struct error *error;
    const struct go_function *casgstatus;
    VECTOR(struct step) steps; /* of the function last read */

    /* What the functions that change a status or create a goroutine have shown. */
    VECTOR(struct site) creations, id_stores;
    size_t callbacks;
    bool saw_wake, saw_revival;
};

static bool unrecognised(struct search *search, const char *function, const char *cause)
{
    error_format(search->error, "%s: cannot mark this Go runtime: %s %s", image_path(search->image),
                 function, cause);
    return error_hint(search->error,
                      "mark knows the standard runtime of Go 1.18 to 1.%d; an "
                      "unmarked binary can still be traced, with inferred ids",
                      GO_NEWEST_TESTED);
}

static const struct go_function *find(struct search *search, const char *name)
{
    const struct go_function *function = go_image_function_named(search->go, name);
    if (!function)
        unrecognised(search, name, "is missing");
    return function;
}

static struct cursor code_of(const struct search *search, const struct go_function *function)
{
    return cursor_slice(image_bytes_at(search->image, function->start), 0,
                        function->end - function->start);
}

/* Go keeps no data among its instructions, so decoding from the entry finds them all. */
static bool read_steps(struct search *search, const struct go_function *function)
{
    if (!function)
        return false;
    struct cursor code = code_of(search, function);
    if (!code.left || code.left > MAX_FUNCTION_SIZE)
        return unrecognised(search, function->name, "has no code of a likely size");
    search->steps.count = 0;
    for (size_t at = 0; at < code.left;) {
        struct step step;
        if (!search->machine->decode(code, at, function->start + at, &step))
            return unrecognised(search, function->name, "holds an invalid instruction");
        vector_push(&search->steps, step);
        at += step.size;
    }
    return true;
}

static bool branches_to(const struct step *step, const struct go_function *target)
{
    return (step->kind == STEP_CALL || step->kind == STEP_JUMP) && step->value == target->start;
}

/* Whether a constant is put in a register shortly before `later`. */
static bool holds(const struct search *search, const struct step *later, uint8_t in_register,
                  uint64_t value)
{
    size_t earlier = (size_t)(later - search->steps.items);
    size_t window = later->kind == STEP_SWAP ? earlier : LESSER(earlier, ARGUMENT_WINDOW);
    for (size_t back = 1; back <= window; back++) {
        const struct step *step = later - back;
        if (step->kind == STEP_CONSTANT && step->data == in_register)
            return step->value == value;
    }
    return false;
}

/* Whether a call of casgstatus, or its inlined swap, is between these. A `to` of 0 is any. */
static bool changes_status(const struct search *search, const struct step *step, uint64_t from,
                           uint64_t to)
{
    const uint8_t *arguments = search->machine->arguments;
    bool is_swap = step->kind == STEP_SWAP;
    return holds(search, step, is_swap ? step->expected : arguments[1], from) &&
           (!to || holds(search, step, is_swap ? step->data : arguments[2], to));
}

/* The functions that an instruction belongs to, the innermost inlined one first. */
struct owners {
    struct source_frame frames[MAX_INLINING];
    size_t count;
};

static void find_owners(const struct search *search, const struct step *step, struct owners *owners)
{
    owners->count = go_image_frames_at(search->go, step->address, owners->frames, MAX_INLINING);
}

static bool is_within(const struct owners *owners, const char *function)
{
    for (size_t i = 0; i < owners->count; i++)
        if (strcmp(owners->frames[i].function, function) == 0)
            return true;
    return false;
}

static bool is_directly_in(const struct owners *owners, const char *function)
{
    size_t i = 0;
    while (i < owners->count && strstr(owners->frames[i].function, "/atomic."))
        i++;
    return i < owners->count && strcmp(owners->frames[i].function, function) == 0;
}

static uint64_t find_optional_field(const struct go_image *go, const char *name)
{
    uint64_t offset;
    return go_image_g_field(go, name, &offset) && offset <= MAX_FIELD_OFFSET ? offset : 0;
}

/* runtime.gogo loads the buffer, then its goroutine, reads through that, and jumps. */
static bool find_resume(struct search *search)
{
    const struct go_function *gogo = find(search, "gogo");
    if (!gogo || !read_steps(search, find(search, "runtime.gogo")))
        return false;
    const struct step *steps = search->steps.items;
    uint8_t g = search->machine->gogo_g;
    if (search->steps.count < 4 || steps[0].kind != STEP_LOAD || steps[1].kind != STEP_LOAD ||
        steps[1].base != steps[0].data || steps[1].data != g || steps[2].kind != STEP_LOAD ||
        steps[2].base != g || steps[2].data == g || steps[3].kind != STEP_JUMP ||
        steps[3].value != gogo->start)
        return unrecognised(search, "runtime.gogo", "has unexpected instructions");
    vector_push(&search->sites->list, (struct site){steps[3], MARKING_RESUME});
    search->sites->plans[MARKING_RESUME] = (struct stub_plan){.target = gogo->start, .g = g};
    return true;
}

static bool may_change_status(const struct search *search, const struct go_function *function)
{
    const struct mark_machine *machine = search->machine;
    struct cursor code = code_of(search, function);
    for (size_t at = 0; at + machine->branch_size <= code.left;
         at += machine->instruction_alignment)
        if (machine->may_branch_to(code.at + at, function->start + at, search->casgstatus->start))
            return true;
    return false;
}

static void note_status_change(struct search *search, const struct step *step,
                               const struct owners *owners)
{
    if (is_within(owners, "runtime.newproc1")) {
        search->saw_revival |= changes_status(search, step, STATUS_DEAD, 0);
        vector_push(&search->creations, (struct site){*step, MARKING_CREATE});
    } else if (is_within(owners, "runtime.needm")) {
        search->callbacks++;
        vector_push(&search->sites->list, (struct site){*step, MARKING_CALLBACK});
    } else {
        search->saw_wake |= is_within(owners, "runtime.ready") &&
                            changes_status(search, step, STATUS_WAITING, STATUS_RUNNABLE);
        vector_push(&search->sites->list, (struct site){*step, MARKING_WAKE});
    }
}

/* On arm64 the base holds the address of the status itself. */
static bool swaps_status(const struct search *search, const struct step *step)
{
    uint64_t status = search->sites->fields.status;
    return step->kind == STEP_SWAP && status && (step->value == status || !step->value);
}

/* Returns how many inlined swaps of casgstatus the function last read has. */
static size_t note_steps(struct search *search)
{
    size_t swaps = 0;
    VECTOR_EACH (step, &search->steps) {
        bool is_call = branches_to(step, search->casgstatus);
        bool may_store_id = step->kind == STEP_STORE && step->value == search->sites->fields.id &&
                            step->base != search->machine->stack_pointer;
        if (!is_call && !may_store_id && !swaps_status(search, step))
            continue;
        struct owners owners;
        find_owners(search, step, &owners);
        bool is_swap = step->kind == STEP_SWAP && is_directly_in(&owners, "runtime.casgstatus");
        swaps += is_swap;
        if (is_call || is_swap)
            note_status_change(search, step, &owners);
        else if (may_store_id && is_directly_in(&owners, "runtime.newproc1"))
            vector_push(&search->id_stores, (struct site){*step, MARKING_CREATE});
    }
    return swaps;
}

static bool is_casgstatus(void *context, const char *name)
{
    (void)context;
    return strcmp(name, "runtime.casgstatus") == 0;
}

static bool is_runqput(void *context, const char *name)
{
    (void)context;
    return strcmp(name, "runtime.runqput") == 0;
}

/* Profile-guided optimisation can inline any of these functions in any other. */
static bool find_status_changes(struct search *search)
{
    size_t count;
    const struct go_function *functions = go_image_functions(search->go, &count);
    for (const struct go_function *function = functions; function < functions + count; function++) {
        bool inlines = go_image_inlines(search->go, function, is_casgstatus, NULL);
        if (function == search->casgstatus || (!inlines && !may_change_status(search, function)))
            continue;
        if (!read_steps(search, function))
            return false;
        /* Its events would silently go missing. */
        if (!note_steps(search) && inlines)
            return unrecognised(search, function->name, "inlines casgstatus in an unknown way");
    }
    return true;
}

/* The type data gives the offset, and the code that numbers a new goroutine must agree. */
static bool check_id(struct search *search)
{
    return search->id_stores.count ||
           unrecognised(search, "runtime.newproc1", "stores no id where the type data puts it");
}

static bool plan_wakes(struct search *search)
{
    const uint8_t *arguments = search->machine->arguments;
    search->sites->plans[MARKING_WAKE] = (struct stub_plan){
        .target = search->casgstatus->start,
        .g = arguments[0],
        .condition_count = 2,
        .conditions = {{arguments[1], STATUS_WAITING}, {arguments[2], STATUS_RUNNABLE}}};
    return search->saw_wake ||
           unrecognised(search, "runtime.ready", "does not call casgstatus as expected");
}

static bool plan_callbacks(struct search *search)
{
    search->sites->plans[MARKING_CALLBACK] =
        (struct stub_plan){.target = search->casgstatus->start, .g = search->machine->arguments[0]};
    /* The linker drops it from a program that can have no foreign threads. */
    return search->callbacks || !go_image_function_named(search->go, "runtime.needm") ||
           unrecognised(search, "runtime.needm", "does not call casgstatus");
}

static bool plan_creations_by_status(struct search *search)
{
    if (!search->saw_revival)
        return unrecognised(search, "runtime.newproc1", "does not revive a dead goroutine");
    VECTOR_EACH (site, &search->creations)
        vector_push(&search->sites->list, *site);
    const uint8_t *arguments = search->machine->arguments;
    search->sites->plans[MARKING_CREATE] =
        (struct stub_plan){.target = search->casgstatus->start,
                           .g = arguments[0],
                           .condition_count = 1,
                           .conditions = {{arguments[1], STATUS_DEAD}}};
    return true;
}

/* Each copy of newproc1 has one such store, and so has no other field at that offset. */
static bool plan_creations_by_store(struct search *search)
{
    const struct go_function *last = NULL;
    VECTOR_EACH (site, &search->id_stores) {
        const struct go_function *function = go_image_function_at(search->go, site->step.address);
        if (function == last)
            return unrecognised(search, "runtime.newproc1", "has no single store of the id");
        last = function;
        vector_push(&search->sites->list, *site);
    }
    search->sites->plans[MARKING_CREATE] =
        (struct stub_plan){.target = search->casgstatus->start, .g = search->machine->arguments[0]};
    return true;
}

static bool plan_creations_by_queue(struct search *search)
{
    const struct go_function *runqput = go_image_function_named(search->go, "runtime.runqput");
    const struct go_function *caller = go_image_function_named(search->go, "runtime.newproc.func1");
    if (!runqput || !caller || go_image_inlines(search->go, caller, is_runqput, NULL))
        return plan_creations_by_store(search);
    if (!read_steps(search, caller))
        return false;
    size_t before = search->sites->list.count;
    VECTOR_EACH (step, &search->steps)
        if (branches_to(step, runqput))
            vector_push(&search->sites->list, (struct site){*step, MARKING_CREATE});
    search->sites->plans[MARKING_CREATE] =
        (struct stub_plan){.target = runqput->start, .g = search->machine->arguments[1]};
    return search->sites->list.count == before + 1 ||
           unrecognised(search, "runtime.newproc", "does not call runqput once");
}

static bool plan_detours(struct search *search)
{
    struct sites *sites = search->sites;
    VECTOR_EACH (site, &sites->list) {
        if (!site_needs_detour(site))
            continue;
        if (site->step.size < search->machine->branch_size || !sites->fields.stop_count)
            return unrecognised(search, "runtime.casgstatus", "is inlined in an unknown way");
        sites->plans[site->event].has_detours = true;
    }
    return true;
}

static bool is_label_setter(void *context, const char *name)
{
    (void)context;
    return strcmp(name, "runtime/pprof.SetGoroutineLabels") == 0;
}

/* The stub follows pointers, so it must know what they lead to. Other packages reach the runtime's
 * function by linkname and pass what they like, and a later Go may lay labels out anew. */
static bool plan_labels(struct search *search)
{
    static const struct label_layout in_map = {true, 8, 0, 128, 240};
    static const struct label_layout in_slice = {false, MARKING_MAX_LABELS, MARKING_MAX_LABELS, 16,
                                                 0};
    struct sites *sites = search->sites;
    unsigned version = go_image_version(search->go);
    const struct go_function *target =
        go_image_function_named(search->go, "runtime/pprof.runtime_setProfLabel");
    if (!target || version > GO_NEWEST_TESTED || !sites->fields.stop_count)
        return true;
    size_t count;
    const struct go_function *functions = go_image_functions(search->go, &count);
    for (const struct go_function *function = functions; function < functions + count; function++) {
        if (!is_label_setter(NULL, function->name) &&
            !go_image_inlines(search->go, function, is_label_setter, NULL))
            continue;
        if (!read_steps(search, function))
            return false;
        VECTOR_EACH (step, &search->steps) {
            if (!branches_to(step, target))
                continue;
            struct owners owners;
            find_owners(search, step, &owners);
            if (!owners.count || !is_label_setter(NULL, owners.frames[0].function))
                continue;
            vector_push(&sites->list, (struct site){*step, MARKING_LABELS});
            sites->plans[MARKING_LABELS].target = target->start;
            sites->labels = version >= LABEL_SLICE_GO ? &in_slice : &in_map;
        }
    }
    return true;
}

static bool find_fields(struct search *search)
{
    struct g_fields *fields = &search->sites->fields;
    fields->stop_count = find_optional_field(search->go, MARKING_STOP_COUNT_FIELD);
    fields->status = find_optional_field(search->go, "atomicstatus");
    return (go_image_g_word(search->go, "goid", &fields->id) && fields->id <= MAX_FIELD_OFFSET) ||
           unrecognised(search, "runtime.g", "has no 64-bit field goid");
}

bool sites_find(struct sites *sites, const struct image *image, const struct mark_machine *machine,
                struct error *error)
{
    *sites = (struct sites){0};
    struct search search = {
        .image = image, .go = image_go(image), .machine = machine, .sites = sites, .error = error};
    bool by_status = go_image_version(search.go) >= ID_BEFORE_STATUS_GO;
    search.casgstatus = find(&search, "runtime.casgstatus");
    bool found = search.casgstatus && find_fields(&search) && find_resume(&search) &&
                 find_status_changes(&search) && check_id(&search) &&
                 (by_status ? plan_creations_by_status : plan_creations_by_queue)(&search) &&
                 plan_callbacks(&search) && plan_wakes(&search) && plan_detours(&search) &&
                 plan_labels(&search);
    vector_free(&search.steps);
    vector_free(&search.creations);
    vector_free(&search.id_stores);
    return found;
}
