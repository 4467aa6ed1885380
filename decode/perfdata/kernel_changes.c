#include "decode/perfdata/kernel_changes.h"

#include "base/memory.h"
#include "decode/processes.h"

#include <linux/bpf.h>

#define BPF_NAME_PREFIX "bpf_prog_"

struct ksymbol {
    uint64_t address;
    uint32_t size;
    uint16_t flags;
    const char *name;
};

static bool read_ksymbol(struct cursor body, struct ksymbol *symbol)
{
    symbol->address = cursor_u64(&body);
    symbol->size = cursor_u32(&body);
    cursor_u16(&body); /* its type */
    symbol->flags = cursor_u16(&body);
    symbol->name = cursor_string(&body);
    return !body.overrun;
}

static bool read_poke(struct cursor body, struct code_patch *patch)
{
    patch->address = cursor_u64(&body);
    uint16_t old_size = cursor_u16(&body), new_size = cursor_u16(&body);
    patch->before = cursor_take(&body, old_size);
    patch->after = cursor_take(&body, new_size);
    return !body.overrun;
}

bool kernel_change_is_whole(const struct perf_record *record)
{
    return record->type == PERF_RECORD_KSYMBOL ? read_ksymbol(record->body, &(struct ksymbol){0})
                                               : read_poke(record->body, &(struct code_patch){0});
}

/* A function that is removed keeps its addresses until other code takes them, as a mapping does. */
void kernel_changes_add(struct kernel_changes *changes, struct recording *recording,
                        const struct perf_record *record, uint64_t time)
{
    struct ksymbol symbol;
    struct code_patch patch = {.time = time};
    if (record->type == PERF_RECORD_TEXT_POKE) {
        if (read_poke(record->body, &patch))
            address_space_patch(processes_space(recording->processes, PID_SHARED, time), &patch);
    } else if (read_ksymbol(record->body, &symbol) && symbol.size &&
               !(symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)) {
        code_pieces_add_name(&changes->functions, symbol.address, symbol.size, time, symbol.name);
    }
}

/* The kernel names a BPF function by its tag, which tells apart two that had one address. */
static uint64_t tag_in_name(const char *name)
{
    if (!text_starts_with(name, BPF_NAME_PREFIX))
        return 0;
    return __builtin_bswap64(strtoull(name + strlen(BPF_NAME_PREFIX), NULL, 16));
}

/* Each entry of the feature is two sizes, a set of bits, a bpf_prog_info, and the arrays that it
 * points to by their offsets. Notes where each function's code lies, by its address and tag. */
static void index_bpf_program(struct cursor *rest, const uint8_t *feature, struct map *code)
{
    uint32_t info_size = cursor_u32(rest), data_size = cursor_u32(rest);
    cursor_u64(rest);
    struct cursor fields = cursor_take(rest, info_size), data = cursor_take(rest, data_size);
    struct bpf_prog_info info = {0};
    if (rest->overrun || !fields.left)
        return;
    memcpy(&info, fields.at, LESSER(fields.left, sizeof info));
    struct cursor bytes = cursor_slice(data, info.jited_prog_insns, info.jited_prog_len);
    struct cursor addresses = cursor_slice(data, info.jited_ksyms, info.nr_jited_ksyms * 8ull);
    struct cursor sizes = cursor_slice(data, info.jited_func_lens, info.nr_jited_func_lens * 4ull);
    struct cursor tags = cursor_slice(data, info.prog_tags, info.nr_prog_tags * 8ull);
    while (addresses.left) {
        uint64_t address = cursor_u64(&addresses), tag = cursor_u64(&tags);
        struct cursor function = cursor_take(&bytes, cursor_u32(&sizes));
        uint64_t offset = function.left ? (uint64_t)(function.at - feature) : 0;
        if (offset && offset <= UINT32_MAX)
            map_set(code, address, tag, offset << 32 | function.left);
    }
}

void kernel_changes_finish(struct kernel_changes *changes, struct recording *recording)
{
    if (!changes->functions.list.count)
        return;
    struct cursor feature = recording->perfdata->features[PERF_FEATURE_BPF_PROG_INFO];
    struct cursor rest = feature;
    struct map code = {0};
    for (uint32_t count = cursor_u32(&rest); count && rest.left; count--)
        index_bpf_program(&rest, feature.at, &code);
    VECTOR_EACH (function, &changes->functions.list) {
        uint64_t kept = map_get(&code, function->start, tag_in_name(function->name));
        if (kept) {
            function->linked = kept >> 32;
            function->size = LESSER(function->size, (uint32_t)kept);
        }
    }
    map_free(&code);
    struct image *image = code_pieces_image(&changes->functions, "[kernel.generated]", feature);
    processes_keep_image(recording->processes, image);
    VECTOR_EACH (function, &changes->functions.list)
        address_space_map_piece(processes_space(recording->processes, PID_SHARED, 0), LAYER_FILES,
                                image, function);
    vector_free(&changes->functions.list);
}
