/* A line's count is that of its busiest statement within one function, as gcov has it for a loop.
 * Its copies in other functions are added. Branches are the machine's conditional ones. */
#include "query/code/coverage.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "image/go/go_image.h"
#include "image/symbols/symbols.h"

enum {
    MAX_INLINED = 64
};

struct survey {
    struct coverage *coverage;
    const struct image_counts *counts;
    struct string_table files;
    const char *last_file;
    uint32_t last_file_id;
    struct map lines; /* by symbol, and file and line: an index, plus 1 */
};

static void add_statement(void *context, const struct source_line *line)
{
    struct survey *survey = context;
    const struct symbol *symbol = symbols_at(survey->counts->image, line->address);
    if (!line->line || line->file[0] == '<' || !line->file[0] || (symbol && symbol->is_wrapper))
        return;
    if (line->file != survey->last_file)
        survey->last_file_id = string_table_intern(&survey->files, survey->last_file = line->file);
    uint64_t function = (uintptr_t)(symbol && symbol->owner ? symbol->owner : symbol);
    uint64_t position = (uint64_t)survey->last_file_id << 32 | line->line;
    size_t place = map_get(&survey->lines, function, position);
    if (!place) {
        vector_push(&survey->coverage->items,
                    (struct covered){.file = line->file, .line = line->line, .kind = COVERED_LINE});
        map_set(&survey->lines, function, position, place = survey->coverage->items.count);
    }
    struct covered *covered = &survey->coverage->items.items[place - 1];
    covered->count = GREATER(covered->count, image_counts_at(survey->counts, line->address));
}

static void add_go_line(void *context, struct source_frame position, uint64_t address)
{
    add_statement(context, &(struct source_line){position.file, position.line, address, false});
}

static void add_branch(struct survey *survey, uint64_t address)
{
    struct source_frame frame;
    if (!source_frames_at(survey->counts->image, address, &frame, 1) || !frame.line ||
        frame.file[0] == '<')
        return;
    struct branch_count branch = image_counts_branch(survey->counts, address);
    vector_push(&survey->coverage->items, (struct covered){.file = frame.file,
                                                           .count = branch.taken,
                                                           .not_taken = branch.not_taken,
                                                           .order = survey->coverage->items.count,
                                                           .line = frame.line,
                                                           .kind = COVERED_BRANCH});
}

/* 32-bit Arm keeps constants among its code. After an instruction that never goes straight on, the
 * next code is where an earlier branch leads, or where flow was seen. */
static uint64_t skip_constants(const struct image_counts *counts, uint64_t address, uint64_t end,
                               const struct map *targets)
{
    while (address < end && !map_get(targets, address, 0) && !image_counts_at(counts, address))
        address += 2;
    return address;
}

static void add_branches(struct survey *survey, const struct symbol *symbol)
{
    const struct image_counts *counts = survey->counts;
    struct map targets = {0};
    struct instruction instruction;
    for (uint64_t at = symbol->start;
         at < symbol->end &&
         instruction_decode(counts->isa, image_bytes_at(counts->image, at), at, &instruction);) {
        if (instruction.conditional && instruction.branch != BRANCH_NONE)
            add_branch(survey, at);
        at += instruction.size;
        if (counts->isa < ISA_A32 ||
            (instruction.branch != BRANCH_JUMP && instruction.branch != BRANCH_RETURN))
            continue;
        map_set(&targets, instruction.target, 0, 1);
        if (!instruction.conditional)
            at = skip_constants(counts, at, symbol->end, &targets);
    }
    map_free(&targets);
}

static void add_function(struct survey *survey, const struct symbol *symbol)
{
    struct source_frame frames[MAX_INLINED];
    size_t count = source_frames_at(survey->counts->image, symbol->start, frames, COUNT_OF(frames));
    if (!count || !frames[count - 1].line || frames[count - 1].file[0] == '<' || symbol->is_wrapper)
        return;
    const struct source_frame *own = &frames[count - 1];
    if (symbol->name && !symbol->owner) {
        struct covered function = {.file = own->file,
                                   .function = symbol->name,
                                   .count = image_counts_at(survey->counts, symbol->start),
                                   .line = own->start_line ? own->start_line : own->line,
                                   .kind = COVERED_FUNCTION};
        vector_push(&survey->coverage->items, function);
        /* As in gcov, the line of its name counts too. genhtml 2.0 fails without it. */
        add_statement(survey,
                      &(struct source_line){own->file, function.line, symbol->start, false});
    }
    add_branches(survey, symbol);
}

static int compare_items(const void *left, const void *right)
{
    const struct covered *a = left, *b = right;
    int order = a->file == b->file ? 0 : strcmp(a->file, b->file);
    return order                ? order
           : a->kind != b->kind ? COMPARE(a->kind, b->kind)
           : a->line != b->line ? COMPARE(a->line, b->line)
           : a->function        ? strcmp(a->function, b->function)
                                : COMPARE(a->order, b->order);
}

static void add_image(struct coverage *coverage, const struct image_counts *counts)
{
    struct survey survey = {.coverage = coverage, .counts = counts};
    size_t before = coverage->items.count, symbol_count = 0;
    /* Go's DWARF repeats its own table, and would add only the lines of cgo's C. */
    if (image_go(counts->image))
        go_image_each_line(image_go(counts->image), NULL, add_go_line, &survey);
    else
        source_each_statement(counts->image, NULL, add_statement, &survey);
    bool has_lines = coverage->items.count > before;
    coverage->images_without_lines += !has_lines;
    const struct symbol *symbols = has_lines ? symbols_all(counts->image, &symbol_count) : NULL;
    for (size_t i = 0; i < symbol_count; i++)
        if (!image_go(counts->image) ||
            go_image_function_at(image_go(counts->image), symbols[i].start))
            add_function(&survey, &symbols[i]);
    string_table_free(&survey.files);
    map_free(&survey.lines);
}

void coverage_make(struct coverage *coverage, const struct code_counts *counts)
{
    *coverage = (struct coverage){0};
    VECTOR_EACH (image, &counts->images)
        add_image(coverage, image);
    vector_sort(&coverage->items, compare_items);
    size_t kept = 0;
    VECTOR_EACH (item, &coverage->items) {
        if (kept && compare_items(&coverage->items.items[kept - 1], item) == 0)
            coverage->items.items[kept - 1].count += item->count;
        else
            coverage->items.items[kept++] = *item;
    }
    coverage->items.count = kept;
}
