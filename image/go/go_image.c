#include "image/go/go_image.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "image/go/types.h"

enum {
    PCDATA_UNSAFE_POINT = 0,
    PCDATA_INLINE_INDEX = 2,
    FUNCDATA_INLINE_TREE = 3,
};

/* Values of PCDATA_UNSAFE_POINT. The first two alternate between adjacent sequences. */
enum {
    RESTART_SEQUENCE = -3,
    RESTART_OTHER_SEQUENCE = -4,
    RESTART_AT_ENTRY = -5,
};

enum {
    HASHED_NAME_BYTES = 24
};

struct go_image {
    struct go_module module;
    uint8_t wrapper_id;
    uint32_t *name_hashes; /* by function; searching these is much quicker than the names */
    struct go_function functions[]; /* in the order of the module's index */
};

/* What is used of a runtime._func. */
struct function_record {
    uint32_t name, unit, start_line;
    uint32_t frame_size_table, file_table, line_table;
    uint8_t id;
    struct cursor pc_tables, data; /* offsets of four bytes each */
};

struct inlined_call {
    uint32_t name;
    uint32_t parent_offset; /* of an instruction whose position is that of the call */
    uint32_t start_line;
    uint8_t id;
};

static bool read_record(const struct go_module *module, size_t index,
                        struct function_record *record)
{
    struct cursor entry = cursor_from(module->functions, index * 8 + 4);
    struct cursor bytes = cursor_from(module->functions, cursor_u32(&entry));
    cursor_u32(&bytes); /* the entry */
    record->name = cursor_u32(&bytes);
    cursor_bytes(&bytes, 8); /* arguments, deferreturn */
    record->frame_size_table = cursor_u32(&bytes);
    record->file_table = cursor_u32(&bytes);
    record->line_table = cursor_u32(&bytes);
    uint64_t pc_table_count = cursor_u32(&bytes);
    record->unit = cursor_u32(&bytes);
    record->start_line = module->before_go_1_20 ? 0 : cursor_u32(&bytes);
    record->id = cursor_u8(&bytes);
    cursor_u16(&bytes); /* flags */
    uint64_t data_count = cursor_u8(&bytes);
    record->pc_tables = cursor_take(&bytes, pc_table_count * 4);
    record->data = cursor_take(&bytes, data_count * 4);
    return !bytes.overrun && record->name < module->names.left;
}

static const char *string_at(struct cursor table, uint32_t offset)
{
    return offset < table.left ? (const char *)table.at + offset : "";
}

static bool read_functions(struct go_image *go)
{
    const struct go_module *module = &go->module;
    struct cursor index = module->functions;
    uint8_t *ids = xmalloc(module->function_count);
    uint32_t offset = cursor_u32(&index);
    size_t count = 0;
    for (; count < module->function_count; count++) {
        cursor_u32(&index);
        uint32_t next = cursor_u32(&index);
        uint64_t start = module->text + offset, end = module->text + next;
        struct function_record record;
        if (next < offset || end < start || !read_record(module, count, &record))
            break;
        go->functions[count] =
            (struct go_function){start, end, string_at(module->names, record.name), false};
        ids[count] = record.id;
        /* The ids change between releases, but that of wrappers has always been the last. */
        go->wrapper_id = GREATER(go->wrapper_id, record.id);
        offset = next;
    }
    for (size_t i = 0; i < count; i++)
        go->functions[i].is_wrapper = ids[i] == go->wrapper_id;
    free(ids);
    return count == module->function_count;
}

static uint32_t hash_of(const char *name)
{
    uint32_t hash = 0;
    for (size_t i = 0; name[i] && i < HASHED_NAME_BYTES; i++)
        hash = hash * 31 + (uint8_t)name[i];
    return hash;
}

struct go_image *go_image_open(const struct image *image)
{
    struct go_module module;
    if (!go_module_find(&module, image))
        return NULL;
    struct go_image *go = xcalloc(1, sizeof *go + module.function_count * sizeof *go->functions);
    go->module = module;
    if (!read_functions(go)) {
        free(go);
        return NULL;
    }
    go->name_hashes = xcalloc(module.function_count, sizeof *go->name_hashes);
    for (size_t i = 0; i < module.function_count; i++)
        go->name_hashes[i] = hash_of(go->functions[i].name);
    return go;
}

void go_image_close(struct go_image *go)
{
    if (go)
        free(go->name_hashes);
    free(go);
}

unsigned go_image_version(const struct go_image *go)
{
    return go->module.version;
}

const struct go_function *go_image_functions(const struct go_image *go, size_t *count)
{
    *count = go->module.function_count;
    return go->functions;
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct go_function *function = item;
    return address < function->start ? -1 : address >= function->end;
}

const struct go_function *go_image_function_at(const struct go_image *go, uint64_t address)
{
    return bsearch(&address, go->functions, go->module.function_count, sizeof *go->functions,
                   compare_address);
}

const struct go_function *go_image_function_named(const struct go_image *go, const char *name)
{
    const struct go_function *wrapper = NULL;
    uint32_t hash = hash_of(name);
    for (size_t i = 0; i < go->module.function_count; i++) {
        const struct go_function *function = &go->functions[i];
        if (go->name_hashes[i] != hash || strcmp(function->name, name) != 0)
            continue;
        if (!function->is_wrapper)
            return function;
        if (!wrapper)
            wrapper = function;
    }
    return wrapper;
}

/* A table is a run of pairs: a change of value, and the length of code that it holds for. */
struct value_run {
    struct cursor pairs;
    uint32_t value;
    uint64_t end; /* as an offset in the function */
};

static struct value_run runs_of(const struct go_module *module, uint32_t table)
{
    return (struct value_run){cursor_from(module->pc_values, table ? table : UINT64_MAX),
                              UINT32_MAX, 0};
}

static bool next_run(const struct go_module *module, struct value_run *run)
{
    uint32_t zigzag = (uint32_t)cursor_varint(&run->pairs);
    if (!zigzag && run->end)
        return false;
    uint64_t length = cursor_varint(&run->pairs);
    run->value += (zigzag >> 1) ^ -(zigzag & 1);
    run->end += length * module->pc_quantum;
    return length && !run->pairs.overrun;
}

/* Returns a negative number where the table gives no value. */
static int32_t value_at(const struct go_module *module, uint32_t table, uint64_t offset)
{
    for (struct value_run run = runs_of(module, table); next_run(module, &run);)
        if (offset < run.end)
            return (int32_t)run.value;
    return -1;
}

/* Gives UINT32_MAX, as the tables do, for an entry that is absent. */
static uint32_t entry_of(struct cursor table, uint64_t index)
{
    cursor_bytes(&table, index * 4);
    uint32_t entry = cursor_u32(&table);
    return table.overrun ? UINT32_MAX : entry;
}

static uint32_t inline_table_of(const struct function_record *record)
{
    return entry_of(record->pc_tables, PCDATA_INLINE_INDEX);
}

static bool read_inlined_call(const struct go_module *module, const struct function_record *record,
                              int32_t index, struct inlined_call *call)
{
    uint32_t tree = entry_of(record->data, FUNCDATA_INLINE_TREE);
    if (tree == UINT32_MAX || index < 0)
        return false;
    uint64_t size = module->before_go_1_20 ? 20 : 16;
    struct cursor bytes = cursor_slice(module->function_data, tree + (uint64_t)index * size, size);
    cursor_bytes(&bytes, module->before_go_1_20 ? 2 : 0);
    call->id = cursor_u8(&bytes);
    cursor_bytes(&bytes, module->before_go_1_20 ? 9 : 3);
    call->name = cursor_u32(&bytes);
    call->parent_offset = cursor_u32(&bytes);
    call->start_line = module->before_go_1_20 ? 0 : cursor_u32(&bytes);
    return !bytes.overrun && call->name < module->names.left;
}

static struct source_frame position_at(const struct go_module *module,
                                       const struct function_record *record, uint64_t offset)
{
    int32_t file = value_at(module, record->file_table, offset);
    int32_t line = value_at(module, record->line_table, offset);
    if (file < 0 || line < 0)
        return (struct source_frame){.file = ""};
    uint32_t name = entry_of(module->units, (uint64_t)record->unit + (uint64_t)file);
    return (struct source_frame){.file = string_at(module->files, name), .line = (uint32_t)line};
}

size_t go_image_frames_at(const struct go_image *go, uint64_t address, struct source_frame *frames,
                          size_t capacity)
{
    const struct go_module *module = &go->module;
    const struct go_function *function = go_image_function_at(go, address);
    struct function_record record;
    if (!function || !read_record(module, (size_t)(function - go->functions), &record))
        return 0;
    uint64_t offset = address - function->start;
    size_t count = 0;
    while (count < capacity) {
        struct source_frame *frame = &frames[count++];
        *frame = position_at(module, &record, offset);
        struct inlined_call call;
        int32_t index = value_at(module, inline_table_of(&record), offset);
        if (!read_inlined_call(module, &record, index, &call)) {
            frame->function = function->name;
            frame->is_wrapper = function->is_wrapper;
            frame->start_line = record.start_line;
            break;
        }
        frame->function = string_at(module->names, call.name);
        frame->is_wrapper = call.id == go->wrapper_id;
        frame->start_line = call.start_line;
        offset = call.parent_offset;
    }
    return count;
}

void go_image_each_line(const struct go_image *go, const char *base_name,
                        void (*visit)(void *context, struct source_frame position,
                                      uint64_t address),
                        void *context)
{
    const struct go_module *module = &go->module;
    for (size_t i = 0; i < module->function_count; i++) {
        const struct go_function *function = &go->functions[i];
        struct function_record record;
        if (!read_record(module, i, &record))
            continue;
        struct value_run files = runs_of(module, record.file_table);
        struct value_run lines = runs_of(module, record.line_table);
        for (uint64_t at = 0; at < function->end - function->start && next_run(module, &files);
             at = files.end) {
            const char *file = string_at(
                module->files, entry_of(module->units, (uint64_t)record.unit + files.value));
            if (base_name && strcmp(file_base_name(file), base_name) != 0)
                continue;
            for (; at < files.end; at = lines.end) {
                while (lines.end <= at && next_run(module, &lines))
                    continue;
                if (lines.end <= at)
                    break;
                visit(context, (struct source_frame){.file = file, .line = lines.value},
                      function->start + at);
            }
        }
    }
}

bool go_image_frame_size_at(const struct go_image *go, uint64_t address, uint64_t *size)
{
    const struct go_function *function = go_image_function_at(go, address);
    struct function_record record;
    if (!function || !read_record(&go->module, (size_t)(function - go->functions), &record))
        return false;
    int32_t value = value_at(&go->module, record.frame_size_table, address - function->start);
    *size = (uint32_t)value;
    return value >= 0;
}

uint64_t go_image_restart_address(const struct go_image *go, uint64_t address)
{
    const struct go_module *module = &go->module;
    const struct go_function *function = go_image_function_at(go, address);
    struct function_record record;
    if (!function || !read_record(module, (size_t)(function - go->functions), &record))
        return address;
    struct value_run run = runs_of(module, entry_of(record.pc_tables, PCDATA_UNSAFE_POINT));
    for (uint64_t start = 0; next_run(module, &run); start = run.end) {
        if (address - function->start >= run.end)
            continue;
        int32_t value = (int32_t)run.value;
        if (value == RESTART_SEQUENCE || value == RESTART_OTHER_SEQUENCE)
            return function->start + start;
        return value == RESTART_AT_ENTRY ? function->start : address;
    }
    return address;
}

size_t go_image_inlined_at(const struct go_image *go, uint64_t address,
                           struct go_inlined_call *calls, size_t capacity)
{
    const struct go_module *module = &go->module;
    const struct go_function *function = go_image_function_at(go, address);
    struct function_record record;
    if (!function || !read_record(module, (size_t)(function - go->functions), &record))
        return 0;
    struct inlined_call call = {.parent_offset = (uint32_t)(address - function->start)};
    size_t count = 0;
    while (count < capacity) {
        int32_t index = value_at(module, inline_table_of(&record), call.parent_offset);
        if (!read_inlined_call(module, &record, index, &call))
            break;
        calls[count++] = (struct go_inlined_call){string_at(module->names, call.name), index};
    }
    return count;
}

bool go_image_inlines(const struct go_image *go, const struct go_function *function,
                      bool (*is_wanted)(void *context, const char *name), void *context)
{
    const struct go_module *module = &go->module;
    struct function_record record;
    if (!read_record(module, (size_t)(function - go->functions), &record))
        return false;
    struct value_run run = runs_of(module, inline_table_of(&record));
    struct inlined_call call;
    while (run.end < function->end - function->start && next_run(module, &run))
        if (read_inlined_call(module, &record, (int32_t)run.value, &call) &&
            is_wanted(context, string_at(module->names, call.name)))
            return true;
    return false;
}

static bool is_named(void *wanted, const char *name)
{
    return strcmp(wanted, name) == 0;
}

/* The first function into which the one with this name was inlined, or NULL. It reads every
 * function's tables. */
static const struct go_function *go_image_inliner_of(const struct go_image *go, const char *name)
{
    for (size_t i = 0; i < go->module.function_count; i++)
        if (go_image_inlines(go, &go->functions[i], is_named, (void *)name))
            return &go->functions[i];
    return NULL;
}

bool go_image_g_field(const struct go_image *go, const char *field, uint64_t *offset)
{
    uint64_t size;
    return go_types_g_field(&go->module, field, offset, &size);
}

bool go_image_g_word(const struct go_image *go, const char *field, uint64_t *offset)
{
    uint64_t size;
    return go_types_g_field(&go->module, field, offset, &size) && size == 8 && *offset % 8 == 0;
}

bool go_image_type_at(const struct go_image *go, uint64_t address, struct cursor *name,
                      uint64_t *size)
{
    return go_types_describe(&go->module, address, name, size);
}

bool go_image_has_scheduler(const struct go_image *go)
{
    /* No build can inline these. */
    static const char *const called[] = {
        "gogo",           "runtime.mcall",   "runtime.morestack", "runtime.execute",
        "runtime.park_m", "runtime.goexit0", "runtime.goexit"};
    for (size_t i = 0; go && i < COUNT_OF(called); i++)
        if (!go_image_function_named(go, called[i]))
            return false;
    return go && (go_image_function_named(go, "runtime.goschedImpl") ||
                  go_image_inliner_of(go, "runtime.goschedImpl"));
}
