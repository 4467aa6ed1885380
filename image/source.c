#include "image/source.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "base/sorted.h"
#include "base/string_table.h"
#include "image/dwarf/dwarf_file.h"
#include "image/go/go_image.h"
#include "image/image_private.h"
#include "image/symbols/symbols.h"

#include <dwarf.h>

enum {
    MAX_DEPTH = 256,             /* of entries within one another */
    CALL_DISCRIMINATOR = 0x2136, /* DW_AT_GNU_discriminator, which elfutils does not name */
};

/* Addresses that belong to a unit or to a scope. */
struct range {
    uint64_t start, end;
    uint32_t owner;
};

struct ranges {
    VECTOR(struct range) sorted;
};

/* A function, or a call that was inlined into scope `caller`. Scope 0 is none. */
struct scope {
    Dwarf_Die entry;
    uint32_t caller;
    const char *name, *linked_name; /* NULL until needed */
    int start_line;
};

/* libdw would search a whole unit for each address, so its scopes are indexed on first use. */
struct unit {
    Dwarf_Die entry;
    VECTOR(struct scope) scopes;
    struct ranges ranges;
};

struct source_index {
    pthread_mutex_t lock; /* libdw is not thread-safe */
    struct dwarf_file file;
    VECTOR(struct unit) units;
    struct ranges ranges;
    struct string_table texts;
    struct map paths; /* from libdw's name of a file, and its unit */
};

/* The linker moves the ranges of discarded code to address 0. */
static bool add_ranges(struct ranges *ranges, Dwarf_Die *entry, size_t owner, bool allows_zero)
{
    size_t before = ranges->sorted.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        if (end > start && (start || allows_zero))
            vector_push(&ranges->sorted, (struct range){start, end, (uint32_t)owner});
    return ranges->sorted.count > before;
}

/* A scope is numbered before those within it, so they sort after it. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->owner, b->owner);
}

static bool has_code_at_zero(const struct image *image)
{
    return image->machine == MACHINE_ARM && symbols_at(image, 0);
}

static void *read_index(const struct image *image)
{
    const struct image *holder = image_debug_file(image) ? image_debug_file(image) : image;
    if (!dwarf_file_has(holder, "info"))
        return NULL;
    struct source_index *index = xcalloc(1, sizeof *index);
    pthread_mutex_init(&index->lock, NULL);
    index->file = dwarf_file_open(holder);
    struct unit unit = {0};
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(index->file.dwarf, at, &at, NULL, NULL, &unit.entry, NULL) == 0;)
        if (unit.entry.addr &&
            add_ranges(&index->ranges, &unit.entry, index->units.count, has_code_at_zero(image)))
            vector_push(&index->units, unit);
    vector_sort(&index->ranges.sorted, compare_ranges);
    return index;
}

static void release_index(void *value)
{
    struct source_index *index = value;
    VECTOR_EACH (unit, &index->units) {
        vector_free(&unit->scopes);
        vector_free(&unit->ranges.sorted);
    }
    vector_free(&index->units);
    vector_free(&index->ranges.sorted);
    string_table_free(&index->texts);
    map_free(&index->paths);
    dwarf_file_close(&index->file);
    pthread_mutex_destroy(&index->lock);
    free(index);
}

static void add_scopes(struct unit *unit, Dwarf_Die *parent, uint32_t caller, unsigned depth)
{
    Dwarf_Die entry;
    if (depth > MAX_DEPTH || dwarf_child(parent, &entry) != 0)
        return;
    do {
        int tag = dwarf_tag(&entry);
        uint32_t inner = caller;
        if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
            add_ranges(&unit->ranges, &entry, unit->scopes.count, false)) {
            inner = (uint32_t)unit->scopes.count;
            vector_push(&unit->scopes,
                        (struct scope){entry, .caller = tag == DW_TAG_subprogram ? 0 : caller});
        }
        add_scopes(unit, &entry, inner, depth + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

static uint32_t innermost_scope(const struct source_index *index, struct unit *unit,
                                uint64_t address)
{
    if (!unit->scopes.count) {
        vector_cover(&unit->scopes, 0);
        Dwarf_Die full = dwarf_file_full_unit(&index->file, &unit->entry);
        add_scopes(unit, &full, 0, 0);
        vector_sort(&unit->ranges.sorted, compare_ranges);
    }
    for (size_t i = COUNT_UP_TO(&unit->ranges.sorted, start, address); i--;) {
        const struct range *range = &unit->ranges.sorted.items[i];
        if (address < range->end)
            return range->owner;
        if (!unit->scopes.items[range->owner].caller)
            break;
    }
    return 0;
}

/* Frees `text`. */
static const char *keep_text(struct source_index *index, char *text)
{
    uint32_t number = string_table_intern(&index->texts, text);
    free(text);
    return string_table_text(&index->texts, number);
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static uint64_t number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : 0;
}

static const char *name_of(struct source_index *index, struct scope *scope)
{
    static const unsigned attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(attributes) && !scope->name; i++) {
        const char *name = text_attribute(&scope->entry, attributes[i]);
        if (!name)
            continue;
        scope->linked_name = name;
        scope->name = keep_text(index, symbol_readable_name(name));
        dwarf_decl_line(&scope->entry, &scope->start_line);
    }
    return scope->name ? scope->name : "[unknown]";
}

static const char *full_path(struct source_index *index, struct unit *unit, const char *file)
{
    if (!file || file[0] == '/')
        return file ? file : "";
    const char *path = map_get_pointer(&index->paths, (uintptr_t)file, (uintptr_t)unit);
    if (!path) {
        const char *folder = text_attribute(&unit->entry, DW_AT_comp_dir);
        bool is_joined = !folder || strncmp(file, folder, strlen(folder)) == 0;
        path = is_joined ? file : keep_text(index, xasprintf("%s/%s", folder, file));
        map_set_pointer(&index->paths, (uintptr_t)file, (uintptr_t)unit, path);
    }
    return path;
}

static struct source_frame call_site(struct source_index *index, struct unit *unit,
                                     struct scope *inlined)
{
    Dwarf_Files *files;
    const char *file = NULL;
    if (dwarf_getsrcfiles(&unit->entry, &files, NULL) == 0)
        file = dwarf_filesrc(files, number_attribute(&inlined->entry, DW_AT_call_file), NULL, NULL);
    return (struct source_frame){
        .file = full_path(index, unit, file),
        .line = (uint32_t)number_attribute(&inlined->entry, DW_AT_call_line),
        .discriminator = (uint32_t)number_attribute(&inlined->entry, CALL_DISCRIMINATOR),
    };
}

static size_t dwarf_frames_at(struct source_index *index, const struct image *image,
                              uint64_t address, struct source_frame *frames, size_t capacity)
{
    size_t started = COUNT_UP_TO(&index->ranges.sorted, start, address);
    if (!started || address >= index->ranges.sorted.items[started - 1].end)
        return 0;
    struct unit *unit = &index->units.items[index->ranges.sorted.items[started - 1].owner];
    Dwarf_Line *row = dwarf_getsrc_die(&unit->entry, address);
    int line = 0;
    dwarf_lineno(row, &line);
    struct source_frame frame = {.file = full_path(index, unit, dwarf_linesrc(row, NULL, NULL)),
                                 .line = (uint32_t)line};
    dwarf_linediscriminator(row, &frame.discriminator);
    size_t count = 0;
    for (uint32_t number = innermost_scope(index, unit, address); number && count < capacity;) {
        struct scope *scope = &unit->scopes.items[number];
        frame.function = name_of(index, scope);
        frame.linked_name = scope->linked_name;
        frame.start_line = (uint32_t)scope->start_line;
        frames[count++] = frame;
        if ((number = scope->caller))
            frame = call_site(index, unit, scope);
    }
    if (count || !row)
        return count;
    /* Assembly has lines, but often no functions. */
    const struct symbol *symbol = symbols_at(image, address);
    frame.function =
        symbol && symbol->name ? keep_text(index, symbol_readable_name(symbol->name)) : "[unknown]";
    frames[0] = frame;
    return 1;
}

size_t source_frames_at(const struct image *image, uint64_t address, struct source_frame *frames,
                        size_t capacity)
{
    const struct go_image *go = image_go(image);
    size_t count = go ? go_image_frames_at(go, address, frames, capacity) : 0;
    if (count || !capacity)
        return count;
    struct source_index *index = image_part(image, IMAGE_PART_SOURCE, read_index, release_index);
    if (!index)
        return 0;
    pthread_mutex_lock(&index->lock);
    count = dwarf_frames_at(index, image, address, frames, capacity);
    pthread_mutex_unlock(&index->lock);
    return count;
}

struct statement_search {
    struct source_index *index;
    const char *base_name;
    source_line_visitor *visit;
    void *context;
};

static bool names_file(struct unit *unit, const char *base_name)
{
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(&unit->entry, &files, &count) != 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *file = dwarf_filesrc(files, i, NULL, NULL);
        if (file && strcmp(file_base_name(file), base_name) == 0)
            return true;
    }
    return false;
}

/* Code that the linker discarded keeps its lines, at addresses that the unit does not own. */
static void offer_statement(const struct statement_search *search, const struct unit *unit,
                            struct source_line line)
{
    const struct source_index *index = search->index;
    size_t started = COUNT_UP_TO(&index->ranges.sorted, start, line.address);
    const struct range *range = started ? &index->ranges.sorted.items[started - 1] : NULL;
    if (range && line.address < range->end && &index->units.items[range->owner] == unit &&
        (!search->base_name || strcmp(file_base_name(line.file), search->base_name) == 0))
        search->visit(search->context, &line);
}

static void visit_statements(const struct statement_search *search, struct unit *unit)
{
    Dwarf_Lines *rows;
    size_t count;
    if ((search->base_name && !names_file(unit, search->base_name)) ||
        dwarf_getsrclines(&unit->entry, &rows, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        bool begins = false, ends = true;
        Dwarf_Addr address = 0;
        int line = 0;
        dwarf_linebeginstatement(row, &begins);
        dwarf_lineendsequence(row, &ends);
        if (!begins || ends || dwarf_lineaddr(row, &address) != 0 || dwarf_lineno(row, &line) != 0)
            continue;
        const char *file = full_path(search->index, unit, dwarf_linesrc(row, NULL, NULL));
        offer_statement(search, unit, (struct source_line){file, (uint32_t)line, address, false});
    }
    innermost_scope(search->index, unit, 0); /* indexes the scopes */
    VECTOR_EACH (range, &unit->ranges.sorted) {
        struct scope *scope = &unit->scopes.items[range->owner];
        if (!scope->caller)
            continue;
        struct source_frame call = call_site(search->index, unit, scope);
        offer_statement(search, unit,
                        (struct source_line){call.file, call.line, range->start, true});
    }
}

void source_each_statement(const struct image *image, const char *base_name,
                           source_line_visitor *visit, void *context)
{
    struct source_index *index = image_part(image, IMAGE_PART_SOURCE, read_index, release_index);
    if (!index)
        return;
    struct statement_search search = {index, base_name, visit, context};
    pthread_mutex_lock(&index->lock);
    VECTOR_EACH (unit, &index->units)
        visit_statements(&search, unit);
    pthread_mutex_unlock(&index->lock);
}

bool source_is_split(const struct image *image)
{
    const struct image_part *part = &image->parts[IMAGE_PART_SOURCE];
    return part->is_read && part->value && ((const struct source_index *)part->value)->file.path;
}
