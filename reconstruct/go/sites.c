#include "reconstruct/go/sites.h"

#include "base/memory.h"
#include "base/text.h"
#include "image/instruction.h"
#include "reconstruct/go/anchors.h"

enum {
    MAX_INLINED = 16,
    MAX_SCANNED = 1 << 16, /* instructions of one function */
};

/* Steps through a function's instructions. Start with scan_from. */
struct scan {
    const struct image *image;
    bool is_arm;
    uint64_t address, end;
    size_t steps;
    struct instruction instruction;
    struct cursor bytes; /* of the instruction */
};

static struct scan scan_from(const struct image *image, uint64_t start, uint64_t end)
{
    return (struct scan){image, image_machine(image) == MACHINE_ARM64, start, end, 0, {0}, {0}};
}

static bool scan_next(struct scan *scan)
{
    scan->address += scan->instruction.size;
    struct cursor code = image_bytes_at(scan->image, scan->address);
    if (scan->address >= scan->end || scan->steps++ == MAX_SCANNED ||
        !instruction_decode(scan->is_arm ? ISA_A64 : ISA_X86_64, code, scan->address,
                            &scan->instruction))
        return false;
    scan->bytes = cursor_take(&code, scan->instruction.size);
    return true;
}

static const struct go_function *callee_of(const struct scan *scan)
{
    return scan->instruction.branch == BRANCH_CALL && !scan->instruction.indirect
               ? go_image_function_at(image_go(scan->image), scan->instruction.target)
               : NULL;
}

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

/* The first rule that fits an instruction, inlined or not, gives its site. */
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

/* Where those can be inlined. */
static const char *const hosts[] = {"runtime.goschedImpl", "runtime.exitsyscall0",
                                    "runtime.exitsyscallNoP", "runtime.stealWork",
                                    "runtime.exitsyscallfast"};

static enum operation operation_of(const struct scan *scan, struct fields fields)
{
    const struct go_function *callee = callee_of(scan);
    if (!callee)
        return (scan->is_arm ? arm_operation : x86_operation)(scan->bytes, fields);
    if (strcmp(callee->name, "runtime.(*unwinder).initAt") == 0 ||
        strcmp(callee->name, "runtime.(*unwinder).next") == 0)
        return OPERATION_UNWIND;
    return strcmp(callee->name, "runtime.casgstatus") == 0 ? OPERATION_CHANGE_STATUS
                                                           : OPERATION_OTHER;
}

static enum site site_of(const struct scan *scan, struct fields fields)
{
    enum operation operation = operation_of(scan, fields);
    if (operation == OPERATION_OTHER)
        return SITE_NONE;
    struct source_frame frames[MAX_INLINED];
    size_t depth = go_image_frames_at(image_go(scan->image), scan->address, frames, MAX_INLINED);
    /* The link is also read to walk a list, which takes nothing from it. */
    if (operation == OPERATION_LOAD_LINK && (!depth || !text_ends_with(frames[0].function, ".pop")))
        return SITE_NONE;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        for (size_t j = 0; j < depth && rules[i].operation == operation; j++)
            if (strcmp(frames[j].function, rules[i].within) == 0)
                return rules[i].site;
    return SITE_NONE;
}

static void declare_in(const struct image *image, const char *name, struct fields fields,
                       bool wants_queues, struct watch_list *list)
{
    const struct go_function *function = go_image_function_named(image_go(image), name);
    if (!function)
        return;
    for (struct scan scan = scan_from(image, function->start, function->end); scan_next(&scan);) {
        enum site site = site_of(&scan, fields);
        if (site && (site < SITE_PUT_NEXT || site == SITE_GET_GLOBAL || wants_queues))
            watch_list_add(list, WATCH_BRANCHES, scan.address, scan.address + 1, site);
    }
}

static uint64_t offset_of(const struct image *image, const char *field)
{
    uint64_t offset;
    return go_image_g_field(image_go(image), field, &offset) ? offset : UINT64_MAX;
}

void sites_declare(const struct image *image, const struct marking *marking,
                   struct watch_list *list)
{
    struct fields fields = {offset_of(image, "schedlink"), UINT64_MAX};
    if (marking && marking->spells_stop_counts)
        fields.stop_count = offset_of(image, MARKING_STOP_COUNT_FIELD);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (i == 0 || strcmp(rules[i].within, rules[i - 1].within) != 0)
            declare_in(image, rules[i].within, fields, !marking, list);
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        declare_in(image, hosts[i], fields, !marking, list);
}

/* The address that the instruction forms, or 0. `page` carries arm64's ADRP to the ADD after it. */
static uint64_t formed_address(const struct scan *scan, uint64_t *page)
{
    struct cursor bytes = scan->bytes;
    if (!scan->is_arm) {
        bool is_lea = (cursor_u8(&bytes) & 0xf8) == 0x48 && cursor_u8(&bytes) == 0x8d &&
                      (cursor_u8(&bytes) & 0xc7) == 5;
        uint64_t offset = (uint64_t)(int32_t)cursor_u32(&bytes);
        return is_lea ? scan->address + scan->instruction.size + offset : 0;
    }
    uint32_t word = cursor_u32(&bytes);
    uint64_t address =
        *page && (word & 0xffc00000) == 0x91000000 ? *page + (word >> 10 & 0xfff) : 0;
    int64_t pages = (int32_t)((word >> 5 & 0x7ffff) << 13 | (word >> 29 & 3) << 11) >> 11;
    *page = (word & 0x9f000000) == 0x90000000
                ? (scan->address & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096)
                : 0;
    return address;
}

static const struct go_function *function_starting_at(const struct image *image, uint64_t address)
{
    const struct go_function *function = go_image_function_at(image_go(image), address);
    return function && function->start == address ? function : NULL;
}

const struct go_function *sites_started_function(const struct image *image, uint64_t address)
{
    const struct go_function *caller = go_image_function_at(image_go(image), address - 1);
    const struct go_function *started = NULL;
    uint64_t page = 0;
    for (struct scan scan = scan_from(image, caller ? caller->start : address, address);
         scan_next(&scan);) {
        const struct go_function *callee = callee_of(&scan);
        if (scan.address + scan.instruction.size < address && callee &&
            strcmp(callee->name, "runtime.newproc") == 0)
            started = NULL;
        /* A closure is built from the code's address; a plain function has a constant one. */
        uint64_t formed = formed_address(&scan, &page);
        struct cursor closure = formed ? image_bytes_at(image, formed) : (struct cursor){0};
        const struct go_function *found = function_starting_at(image, formed);
        if (!found && closure.left)
            found = function_starting_at(image, cursor_u64(&closure));
        if (found)
            started = found;
    }
    return started;
}

static bool is_prologue_or_check(const char *name)
{
    return text_starts_with(name, "runtime.morestack") || text_starts_with(name, "runtime.panic") ||
           text_starts_with(name, "runtime.duff") || text_starts_with(name, "runtime.race");
}

const char *sites_wrapped_name(const struct image *image, const struct go_function *function)
{
    for (struct scan scan = scan_from(image, function->start, function->end);
         function->is_wrapper && scan_next(&scan);) {
        struct source_frame frames[MAX_INLINED];
        size_t depth = go_image_frames_at(image_go(image), scan.address, frames, MAX_INLINED);
        if (depth > 1)
            return frames[depth - 2].function;
        const struct go_function *callee = callee_of(&scan);
        if (callee && !is_prologue_or_check(callee->name))
            return callee->name;
    }
    return function->name;
}

bool sites_is_unreachable(const struct image *image, uint64_t address)
{
    struct scan scan = scan_from(image, address, UINT64_MAX);
    while (scan_next(&scan) && scan.instruction.branch == BRANCH_NONE)
        continue;
    const struct go_function *callee = callee_of(&scan);
    return callee && strcmp(callee->name, "runtime.throw") == 0;
}
