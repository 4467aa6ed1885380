/* Finds every copy of a source line's code, by DWARF or by Go's own table. */
#include "base/files/file.h"
#include "base/memory.h"
#include "base/string_table.h"
#include "base/text.h"
#include "capture/target/branches.h"
#include "capture/target/locate.h"
#include "image/go/go_image.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    FILES_IN_HINT = 4
};

struct row {
    const struct loaded_code *code;
    uint32_t file; /* in `files` */
    uint32_t line;
    uint64_t address;
    bool is_inlined_call;
};

/* The rows of all files that have the right base name. */
struct line_search {
    const struct loaded_code *code;
    struct string_table files;
    const char *last_path; /* rows come in runs of one file */
    uint32_t last_file;
    VECTOR(struct row) rows;
};

/* Where the last ":NUMBER" in the first `length` bytes starts, if they end with one; otherwise 0.
 */
static size_t number_suffix(const char *text, size_t length)
{
    size_t at = length;
    while (at && isdigit((unsigned char)text[at - 1]))
        at--;
    return at > 1 && at < length && text[at - 1] == ':' && text[at - 2] != ':' ? at - 1 : 0;
}

bool locate_is_line(const char *text)
{
    return number_suffix(text, strlen(text)) != 0;
}

/* Without "." and "..", since units spell one header in many ways. The caller frees it. */
static char *tidy_path(const char *path)
{
    struct buffer tidy = {0};
    for (const char *part = path; *part; part += *part == '/') {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            while (tidy.size && tidy.bytes[--tidy.size] != '/')
                continue;
        } else if (length > (*part == '.')) {
            buffer_printf(&tidy, "%s%.*s", tidy.size || *path == '/' ? "/" : "", (int)length, part);
        }
        part += length;
    }
    return buffer_string(&tidy);
}

static void add_row(void *context, const struct source_line *line)
{
    struct line_search *search = context;
    if (line->file != search->last_path) {
        char *path = tidy_path(line->file);
        search->last_file = string_table_intern(&search->files, path);
        search->last_path = line->file;
        free(path);
    }
    vector_push(&search->rows, (struct row){search->code, search->last_file, line->line,
                                            line->address, line->is_inlined_call});
}

static void add_go_row(void *context, struct source_frame position, uint64_t address)
{
    add_row(context, &(struct source_line){position.file, position.line, address, false});
}

static void find_rows(struct line_search *search, const struct loaded_code *code, const char *name)
{
    size_t before = search->rows.count;
    search->code = code;
    source_each_statement(code->image, name, add_row, search);
    if (search->rows.count == before && image_go(code->image))
        go_image_each_line(image_go(code->image), name, add_go_row, search);
}

static bool path_ends_with(const char *path, const char *ending)
{
    return text_ends_with(path, ending) && strlen(path) > strlen(ending) &&
           path[strlen(path) - strlen(ending) - 1] == '/';
}

/* The file that was typed is the one that it leads to from here, or else the one that ends so.
 * Returns 0 on failure. */
static uint32_t choose_file(const struct line_search *search, const char *typed,
                            struct error *error)
{
    char *ending = tidy_path(typed), *here = realpath(typed, NULL);
    uint32_t same = 0, chosen = 0, count = 0, all = (uint32_t)search->files.texts.count;
    for (uint32_t file = 1; file <= all; file++) {
        const char *path = string_table_text(&search->files, file);
        if (strcmp(path, ending) == 0 || (here && strcmp(path, here) == 0))
            same = file;
        if (path_ends_with(path, ending))
            chosen = count++ ? 0 : file;
    }
    if (!same && !chosen) {
        error_format(error,
                     count ? "'%s' could be any of several files"
                           : "no code from '%s' in the program or its libraries",
                     typed);
        error_add_hint(error, all ? "type the end of one of these:"
                                  : "C and C++ need debugging information: build with -g");
        for (uint32_t file = 1, shown = 0; file <= all && shown < FILES_IN_HINT; file++) {
            const char *path = string_table_text(&search->files, file);
            if (count && !path_ends_with(path, ending))
                continue;
            error_add_hint(error, "  %s", path);
            shown++;
        }
    }
    free(ending);
    free(here);
    return same ? same : chosen;
}

/* Whether flow can reach `later` only by way of `earlier`, just before. */
static bool only_follows(const struct function_branches *branches, uint64_t earlier, uint64_t later)
{
    VECTOR_EACH (branch, &branches->list) {
        const struct instruction *instruction = &branch->instruction;
        bool is_jump = instruction->branch == BRANCH_JUMP;
        bool is_between = branch->address >= earlier && branch->address < later;
        bool ends_flow =
            instruction->branch == BRANCH_RETURN || (is_jump && !instruction->conditional);
        bool joins = is_jump && instruction->target > earlier && instruction->target <= later;
        if ((is_jump && instruction->indirect) || (is_between ? ends_flow : joins))
            return false;
    }
    return true;
}

/* One line is often several statements in a row, and breakpoints are few. */
static bool is_redundant(const struct code_place *earlier, const struct code_place *later)
{
    if (!earlier->code || earlier->code != later->code)
        return false;
    const struct image *image = later->code->image;
    const struct symbol *part = symbols_at(image, later->link_address);
    if (earlier->address == later->address)
        return true;
    if (!part || earlier->link_address < part->start)
        return false;
    struct function_branches branches;
    bool follows = function_branches_find(&branches, image, part->owner ? part->owner : part) &&
                   only_follows(&branches, earlier->link_address, later->link_address);
    vector_free(&branches.list);
    return follows;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->code != b->code ? COMPARE(a->code, b->code) : COMPARE(a->address, b->address);
}

static void add_places(struct location *location, const struct line_search *search, uint32_t file,
                       uint64_t line, bool of_inlined_calls)
{
    struct code_place previous = {0}, place;
    VECTOR_EACH (row, &search->rows) {
        if (row->file != file || row->line != line || row->is_inlined_call != of_inlined_calls ||
            !code_place_at(&place, row->code, row->address))
            continue;
        if (!is_redundant(&previous, &place))
            vector_push(&location->places, place);
        previous = place;
    }
}

static bool explain_empty_line(const struct line_search *search, uint32_t file, uint64_t line,
                               struct error *error)
{
    uint32_t before = 0, after = UINT32_MAX;
    VECTOR_EACH (row, &search->rows) {
        if (row->file == file && row->line < line)
            before = GREATER(before, row->line);
        if (row->file == file && row->line > line)
            after = LESSER(after, row->line);
    }
    error_format(error, "line %" PRIu64 " of %s has no code of its own", line,
                 string_table_text(&search->files, file));
    if (before)
        error_add_hint(error, "the last line before it that has is %u", before);
    if (after != UINT32_MAX)
        error_add_hint(error, "the next line that has is %u", after);
    return false;
}

bool locate_line(struct location *location, const char *text, struct error *error)
{
    size_t length = number_suffix(text, strlen(text));
    if (number_suffix(text, length)) /* a compiler's FILE:LINE:COLUMN */
        length = number_suffix(text, length);
    char *typed = xstrndup(text, length);
    uint64_t line = strtoull(text + length + 1, NULL, 10);
    struct line_search search = {0};
    VECTOR_EACH (code, &location->code)
        find_rows(&search, code, file_base_name(typed));
    vector_sort(&search.rows, compare_rows);
    uint32_t file = choose_file(&search, typed, error);
    if (file)
        add_places(location, &search, file, line, false);
    /* A line that only calls an inlined function may have no instruction to its name. */
    if (file && !location->places.count)
        add_places(location, &search, file, line, true);
    bool found = file && (location->places.count || explain_empty_line(&search, file, line, error));
    location->is_final = found && text_ends_with(typed, ".go");
    free(typed);
    vector_free(&search.rows);
    string_table_free(&search.files);
    return found;
}
