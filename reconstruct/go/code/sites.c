#include "reconstruct/go/code/sites.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/go/code/inlined_anchors.h"

enum {
    MAX_INLINED = 32
};

enum operation {
    OPERATION_OTHER,
    OPERATION_SWAP_POINTER, /* a compare-and-swap: of runnext */
    OPERATION_SWAP_INDEX,   /* the same: of the ring's head */
    OPERATION_STORE_INDEX,  /* an atomic store: of the ring's tail */
    OPERATION_LOAD_LINK,    /* of g.schedlink */
    OPERATION_STORE_LINK,
    OPERATION_STORE_COUNT,   /* a plain one, of 32 bits */
    OPERATION_STORE_ELEMENT, /* of an array of pointers */
    OPERATION_STORE_STOP_COUNT,
    OPERATION_CHANGE_STATUS, /* a call of casgstatus */
    OPERATION_UNWIND,        /* a call that moves the runtime's unwinder to a frame */
};

/* Offsets in runtime.g; UINT64_MAX if unknown. */
struct fields {
    uint64_t link, stop_count;
};

static enum operation x86_operation(struct cursor bytes, struct fields fields)
{
    uint8_t opcode = cursor_u8(&bytes);
    bool is_locked = opcode == 0xf0;
    if (is_locked)
        opcode = cursor_u8(&bytes);
    bool is_wide = (opcode & 0xf8) == 0x48;
    if ((opcode & 0xf0) == 0x40)
        opcode = cursor_u8(&bytes);
    uint8_t modrm = cursor_u8(&bytes);
    if (is_locked && opcode == 0x0f && modrm == 0xb1)
        return is_wide ? OPERATION_SWAP_POINTER : OPERATION_SWAP_INDEX;
    if (opcode == 0x87 && !is_wide && modrm >> 6 != 3)
        return OPERATION_STORE_INDEX;
    if (!is_wide && modrm >> 6 == 1 && (opcode == 0x89 || (opcode == 0xff && !(modrm & 0x38))))
        return OPERATION_STORE_COUNT;
    uint8_t index = (modrm & 7) == 4 && modrm >> 6 != 3 ? cursor_u8(&bytes) : 0x24;
    if (opcode == 0x89 && is_wide && index >> 6 == 3)
        return OPERATION_STORE_ELEMENT;
    if (modrm >> 6 != 2 || index != 0x24)
        return OPERATION_OTHER;
    uint32_t offset = cursor_u32(&bytes);
    if (offset == fields.stop_count && (opcode == 0x88 || opcode == 0xfe))
        return OPERATION_STORE_STOP_COUNT;
    if (!is_wide || offset != fields.link)
        return OPERATION_OTHER;
    return opcode == 0x8b                     ? OPERATION_LOAD_LINK
           : opcode == 0xc7 || opcode == 0x89 ? OPERATION_STORE_LINK
                                              : OPERATION_OTHER;
}

static enum operation arm_operation(struct cursor bytes, struct fields fields)
{
    uint32_t word = cursor_u32(&bytes);
    bool is_casal = (word & 0xbfe0fc00) == 0x88e0fc00, is_stlxr = (word & 0xbfe0fc00) == 0x8800fc00;
    if (is_casal || is_stlxr)
        return word >> 30 & 1 ? OPERATION_SWAP_POINTER : OPERATION_SWAP_INDEX;
    if ((word & 0xfffffc00) == 0x889ffc00)
        return OPERATION_STORE_INDEX;
    if ((word & 0xffc00000) == 0xb9000000)
        return OPERATION_STORE_COUNT;
    if ((word & 0xffe0ec00) == 0xf8206800) /* the index is scaled here from Go 1.26 */
        return OPERATION_STORE_ELEMENT;
    if ((word & 0xffc00000) == 0x39000000 && (word >> 10 & 0xfff) == fields.stop_count)
        return OPERATION_STORE_STOP_COUNT;
    if ((word & 0xff800000) == 0xf9000000 && (word >> 10 & 0xfff) * 8 == fields.link)
        return word >> 22 & 1 ? OPERATION_LOAD_LINK : OPERATION_STORE_LINK;
    return OPERATION_OTHER;
}

/* An instruction goes by the innermost function that holds it and is an anchor or has a rule. */
static const struct rule {
    enum operation operation;
    enum site site;
    const char *within;
} rules[] = {
    {OPERATION_STORE_COUNT, SITE_REGAIN_PROC, "runtime.exitsyscallfast_reacquired"},
    {OPERATION_STORE_STOP_COUNT, SITE_COUNT_STOP, "runtime.casgstatus"},
    {OPERATION_UNWIND, SITE_UNWIND, "runtime.(*_panic).nextFrame.func1"},
    {OPERATION_SWAP_POINTER, SITE_PUT_NEXT, "runtime.runqput"},
    {OPERATION_STORE_INDEX, SITE_PUT_RING, "runtime.runqput"},
    {OPERATION_SWAP_POINTER, SITE_GET_NEXT, "runtime.runqget"},
    {OPERATION_SWAP_INDEX, SITE_GET_RING, "runtime.runqget"},
    {OPERATION_SWAP_POINTER, SITE_STEAL_NEXT, "runtime.runqgrab"},
    {OPERATION_SWAP_INDEX, SITE_STEAL_RING, "runtime.runqgrab"},
    {OPERATION_STORE_ELEMENT, SITE_STEAL_COPY, "runtime.runqgrab"},
    {OPERATION_STORE_LINK, SITE_PUT_GLOBAL, "runtime.globrunqput"},
    {OPERATION_STORE_LINK, SITE_PUT_BATCH, "runtime.globrunqputbatch"},
    {OPERATION_LOAD_LINK, SITE_GET_GLOBAL, "runtime.globrunqget"},
    {OPERATION_LOAD_LINK, SITE_GET_GLOBAL, "runtime.globrunqgetbatch"},
    {OPERATION_LOAD_LINK, SITE_GET_ASSIST, "runtime.gcFlushBgCredit"},
    {OPERATION_STORE_LINK, SITE_PUT_ASSIST, "runtime.gcFlushBgCredit"},
    {OPERATION_CHANGE_STATUS, SITE_WAKE_TO_BATCH, "runtime.injectglist"},
    {OPERATION_LOAD_LINK, SITE_BATCH_TO_GLOBAL, "runtime.injectglist"},
    {OPERATION_CHANGE_STATUS, SITE_WAKE_TO_RUN,
     "runtime.(*gcControllerState).findRunnableGCWorker"},
    {OPERATION_CHANGE_STATUS, SITE_WAKE_TO_RUN, "runtime.findRunnable"},
    {OPERATION_CHANGE_STATUS, SITE_WAKE_TO_RUN, "runtime.findrunnable"},
    {OPERATION_CHANGE_STATUS, SITE_WAKE_TO_RUN, "runtime.schedule"},
};

/* What the sites of one image are declared from. */
struct declaration {
    const struct image *image;
    struct fields fields;
    bool wants_queues;
    struct map verdicts; /* by the address of a name: 1 if it is of no interest, 2 if it is */
    struct watch_list *list;
};

static enum operation operation_of_call(const char *callee)
{
    if (strcmp(callee, "runtime.(*unwinder).initAt") == 0 ||
        strcmp(callee, "runtime.(*unwinder).next") == 0)
        return OPERATION_UNWIND;
    return strcmp(callee, "runtime.casgstatus") == 0 ? OPERATION_CHANGE_STATUS : OPERATION_OTHER;
}

static bool has_rule(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (strcmp(function, rules[i].within) == 0)
            return true;
    return false;
}

static enum site site_within(const struct declaration *declaration, const char *function,
                             enum operation operation)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->operation == operation && strcmp(function, rule->within) == 0 &&
            (rule->site < SITE_PUT_NEXT || rule->site == SITE_GET_GLOBAL ||
             declaration->wants_queues))
            return rule->site;
    return SITE_NONE;
}

static enum site site_of_call(void *declaration, const char *callee, const char *caller)
{
    return site_within(declaration, caller, operation_of_call(callee));
}

static enum site site_of(struct declaration *declaration, const struct go_listing *listing,
                         const struct listed *listed)
{
    const struct go_function *callee = listing_callee(listing, listed);
    enum operation operation = callee ? operation_of_call(callee->name)
                                      : (listing->is_arm ? arm_operation : x86_operation)(
                                            listing_bytes(listing, listed), declaration->fields);
    if (operation == OPERATION_OTHER)
        return SITE_NONE;
    struct source_frame frames[MAX_INLINED];
    size_t depth =
        go_image_frames_at(image_go(listing->image), listed->address, frames, MAX_INLINED);
    /* The link is also read to walk a list, which takes nothing from it. */
    if (operation == OPERATION_LOAD_LINK && (!depth || !text_ends_with(frames[0].function, ".pop")))
        return SITE_NONE;
    for (size_t i = 0; i < depth; i++)
        if (callee || has_rule(frames[i].function) || anchors_role_named(frames[i].function))
            return site_within(declaration, frames[i].function, operation);
    return SITE_NONE;
}

static void declare_in(struct declaration *declaration, const struct go_function *function)
{
    struct go_listing listing = listing_of(declaration->image, function);
    VECTOR_EACH (listed, &listing.code) {
        enum site site = site_of(declaration, &listing, listed);
        if (site)
            watch_list_add(declaration->list, WATCH_BRANCHES, listed->address, listed->address + 1,
                           site);
    }
    inlined_anchors_declare(&listing, site_of_call, declaration, declaration->list);
    listing_free(&listing);
}

static bool matters_inlined(void *context, const char *name)
{
    struct declaration *declaration = context;
    uint64_t verdict = map_get(&declaration->verdicts, (uintptr_t)name, 0);
    if (!verdict) {
        verdict = 1 + (has_rule(name) || role_is_watched(anchors_role_named(name)));
        map_set(&declaration->verdicts, (uintptr_t)name, 0, verdict);
    }
    return verdict == 2;
}

static uint64_t offset_of(const struct image *image, const char *field)
{
    uint64_t offset;
    return go_image_g_field(image_go(image), field, &offset) ? offset : UINT64_MAX;
}

void sites_declare(const struct image *image, const struct marking *marking,
                   struct watch_list *list)
{
    const struct go_image *go = image_go(image);
    struct declaration declaration = {.image = image,
                                      .fields = {offset_of(image, "schedlink"), UINT64_MAX},
                                      .wants_queues = !marking,
                                      .list = list};
    if (marking && marking->spells_stop_counts)
        declaration.fields.stop_count = offset_of(image, MARKING_STOP_COUNT_FIELD);
    /* The linker keeps the runtime together, with the functions that it lends to other packages. */
    size_t end, first = 0;
    const struct go_function *functions = go_image_functions(go, &end);
    while (first < end && !text_starts_with(functions[first].name, "runtime."))
        first++;
    while (end > first && !text_starts_with(functions[end - 1].name, "runtime."))
        end--;
    for (const struct go_function *function = &functions[first]; function < &functions[end];
         function++)
        if (has_rule(function->name) ||
            go_image_inlines(go, function, matters_inlined, &declaration))
            declare_in(&declaration, function);
    map_free(&declaration.verdicts);
}

bool sites_is_unreachable(const struct image *image, uint64_t address)
{
    const struct go_function *function = go_image_function_at(image_go(image), address);
    if (!function)
        return false;
    struct go_listing listing = listing_of(image, function);
    size_t at = listing_find(&listing, address);
    while (at < listing.code.count && listing.code.items[at].instruction.branch == BRANCH_NONE)
        at++;
    const struct go_function *callee =
        at < listing.code.count ? listing_callee(&listing, &listing.code.items[at]) : NULL;
    listing_free(&listing);
    return callee && strcmp(callee->name, "runtime.throw") == 0;
}
