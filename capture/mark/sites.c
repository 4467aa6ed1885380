#include "capture/mark/sites.h"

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
    ARGUMENT_WINDOW = 6,      /* instructions before a call in which its constants are loaded */
    ID_BEFORE_STATUS_GO = 24, /* from this release, newproc1 stores the id before the status */
};

struct search {
    const struct image *image;
    const struct go_image *go;
    const struct mark_machine *machine;
    struct sites *sites;
    struct error *error;
    const struct go_function *casgstatus;
    VECTOR(struct step) steps; /* of the function last read */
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

static bool was_inlined(struct search *search, const char *function, const char *caller)
{
    error_format(search->error, "%s: cannot mark this Go runtime: %s is inlined in %s",
                 image_path(search->image), function, caller);
    return error_hint(search->error, "profile-guided optimisation does that; keep it out of the "
                                     "runtime with -gcflags=runtime=-d=pgoinline=0");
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
    for (uint64_t address = function->start; code.left;) {
        struct step step;
        if (!search->machine->decode(code, address, &step))
            return unrecognised(search, function->name, "holds an invalid instruction");
        vector_push(&search->steps, step);
        cursor_bytes(&code, step.size);
        address += step.size;
    }
    return true;
}

static bool branches_to(const struct step *step, const struct go_function *target)
{
    return (step->kind == STEP_CALL || step->kind == STEP_JUMP) && step->value == target->start;
}

/* Returns how many branches to `target` the function last read has. */
static size_t add_sites(struct search *search, const struct go_function *target,
                        enum marking_event event)
{
    size_t before = search->sites->list.count;
    VECTOR_EACH (step, &search->steps)
        if (branches_to(step, target))
            vector_push(&search->sites->list, (struct site){step->address, event});
    return search->sites->list.count - before;
}

static bool passes(const struct search *search, const struct step *call, size_t argument,
                   uint64_t value)
{
    size_t earlier = (size_t)(call - search->steps.items);
    for (size_t back = 1; back <= LESSER(earlier, ARGUMENT_WINDOW); back++) {
        const struct step *step = call - back;
        if (step->kind == STEP_CONSTANT && step->data == search->machine->arguments[argument])
            return step->value == value;
    }
    return false;
}

/* Whether the function last read calls casgstatus(g, from, to). A `to` of 0 stands for any. */
static bool changes_status(const struct search *search, uint64_t from, uint64_t to)
{
    VECTOR_EACH (step, &search->steps)
        if (branches_to(step, search->casgstatus) && passes(search, step, 1, from) &&
            (!to || passes(search, step, 2, to)))
            return true;
    return false;
}

/* The type data gives the offset, and the code that numbers a new goroutine must agree. */
static bool find_id(struct search *search)
{
    uint64_t *offset = &search->sites->fields.id;
    if (!go_image_g_word(search->go, "goid", offset) || *offset > MAX_FIELD_OFFSET)
        return unrecognised(search, "runtime.g", "has no 64-bit field goid");
    if (!read_steps(search, find(search, "runtime.newproc1")))
        return false;
    VECTOR_EACH (step, &search->steps)
        if (step->kind == STEP_STORE && step->value == *offset &&
            step->base != search->machine->stack_pointer)
            return true;
    return unrecognised(search, "runtime.newproc1", "stores no id where the type data puts it");
}

/* Reading it is harmless, and a decoder only trusts it once it has seen casgstatus raise it. */
static uint64_t find_stop_count(const struct go_image *go)
{
    uint64_t offset;
    bool is_found = go_image_g_field(go, MARKING_STOP_COUNT_FIELD, &offset);
    return is_found && offset <= MAX_FIELD_OFFSET ? offset : 0;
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
    vector_push(&search->sites->list, (struct site){steps[3].address, MARKING_RESUME});
    search->sites->plans[MARKING_RESUME] = (struct stub_plan){.target = gogo->start, .g = g};
    return true;
}

static bool find_creation_by_status(struct search *search)
{
    if (!read_steps(search, find(search, "runtime.newproc1")))
        return false;
    if (!changes_status(search, STATUS_DEAD, 0))
        return unrecognised(search, "runtime.newproc1", "does not revive a dead goroutine");
    add_sites(search, search->casgstatus, MARKING_CREATE);
    const uint8_t *arguments = search->machine->arguments;
    search->sites->plans[MARKING_CREATE] = (struct stub_plan){
        search->casgstatus->start, arguments[0], 1, {{arguments[1], STATUS_DEAD}}};
    return true;
}

static bool find_creation_by_queue(struct search *search)
{
    const struct go_function *runqput = find(search, "runtime.runqput");
    if (!runqput || !read_steps(search, find(search, "runtime.newproc.func1")))
        return false;
    if (add_sites(search, runqput, MARKING_CREATE) != 1)
        return unrecognised(search, "runtime.newproc", "does not call runqput once");
    search->sites->plans[MARKING_CREATE] =
        (struct stub_plan){.target = runqput->start, .g = search->machine->arguments[1]};
    return true;
}

static bool find_callback(struct search *search)
{
    /* The linker drops it from a program that can have no foreign threads. */
    const struct go_function *needm = go_image_function_named(search->go, "runtime.needm");
    search->sites->plans[MARKING_CALLBACK] =
        (struct stub_plan){.target = search->casgstatus->start, .g = search->machine->arguments[0]};
    if (!needm)
        return true;
    return read_steps(search, needm) &&
           (add_sites(search, search->casgstatus, MARKING_CALLBACK) == 1 ||
            unrecognised(search, needm->name, "does not call casgstatus once"));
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

/* These wake nothing, and their calls may belong to another stub. */
static bool needs_no_wake_sites(const struct go_function *function)
{
    return strcmp(function->name, "runtime.needm") == 0 ||
           strcmp(function->name, "runtime.newproc1") == 0;
}

static bool find_wakes(struct search *search)
{
    if (!read_steps(search, find(search, "runtime.ready")))
        return false;
    if (!changes_status(search, STATUS_WAITING, STATUS_RUNNABLE))
        return unrecognised(search, "runtime.ready", "does not call casgstatus as expected");
    size_t count;
    const struct go_function *functions = go_image_functions(search->go, &count);
    for (const struct go_function *function = functions; function < functions + count; function++) {
        if (!may_change_status(search, function) || needs_no_wake_sites(function))
            continue;
        if (!read_steps(search, function))
            return false;
        add_sites(search, search->casgstatus, MARKING_WAKE);
    }
    const uint8_t *arguments = search->machine->arguments;
    search->sites->plans[MARKING_WAKE] =
        (struct stub_plan){search->casgstatus->start,
                           arguments[0],
                           2,
                           {{arguments[1], STATUS_WAITING}, {arguments[2], STATUS_RUNNABLE}}};
    return true;
}

/* An inlined copy has no call to retarget, so its events would silently go missing. */
static bool check_not_inlined(struct search *search)
{
    static const char *const names[] = {"runtime.casgstatus", "runtime.newproc1", "runtime.needm"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct go_function *inliner = go_image_inliner_of(search->go, names[i]);
        if (inliner)
            return was_inlined(search, names[i], inliner->name);
    }
    return true;
}

bool sites_find(struct sites *sites, const struct image *image, const struct mark_machine *machine,
                struct error *error)
{
    *sites = (struct sites){0};
    struct search search = {
        .image = image, .go = image_go(image), .machine = machine, .sites = sites, .error = error};
    sites->fields.stop_count = find_stop_count(search.go);
    bool by_status = go_image_version(search.go) >= ID_BEFORE_STATUS_GO;
    search.casgstatus = find(&search, "runtime.casgstatus");
    bool found = search.casgstatus && check_not_inlined(&search) && find_id(&search) &&
                 find_resume(&search) &&
                 (by_status ? find_creation_by_status : find_creation_by_queue)(&search) &&
                 find_callback(&search) && find_wakes(&search);
    vector_free(&search.steps);
    return found;
}
