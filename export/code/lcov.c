/* lcov's tracefile, which genhtml and most coverage services read. */
#include "base/memory.h"
#include "export/exporter.h"
#include "export/names.h"
#include "query/code/coverage.h"

#include <inttypes.h>

struct tally {
    uint64_t found, hit;
};

static void add(struct tally *tally, uint64_t count)
{
    tally->found++;
    tally->hit += count > 0;
}

/* A comma would end the name, for older readers. */
static void append_function(struct buffer *out, const char *name)
{
    size_t start = out->size;
    name_append(out, name, NAME_LIMIT);
    for (size_t i = start; i < out->size; i++)
        out->bytes[i] = out->bytes[i] == ',' ? ';' : out->bytes[i];
    buffer_u8(out, '\n');
}

static void put_branch(struct buffer *out, const struct covered *branch, uint64_t number,
                       struct tally *tally)
{
    const uint64_t counts[] = {branch->not_taken, branch->count};
    for (size_t way = 0; way < COUNT_OF(counts); way++) {
        buffer_printf(out, "BRDA:%" PRIu32 ",0,%" PRIu64 ",", branch->line, 2 * number + way);
        if (counts[0] || counts[1])
            buffer_printf(out, "%" PRIu64 "\n", counts[way]);
        else
            buffer_text(out, "-\n");
        add(tally, counts[way]);
    }
}

/* Returns the file's lines. */
static struct tally put_file(struct buffer *out, const struct covered *first,
                             const struct covered *end)
{
    struct tally functions = {0}, branches = {0}, lines = {0};
    buffer_text(out, "TN:\nSF:");
    name_append(out, first->file, NAME_LIMIT);
    buffer_u8(out, '\n');
    const struct covered *item = first;
    for (; item < end && item->kind == COVERED_FUNCTION; item++) {
        buffer_printf(out, "FN:%" PRIu32 ",", item->line);
        append_function(out, item->function);
    }
    for (item = first; item < end && item->kind == COVERED_FUNCTION; item++) {
        buffer_printf(out, "FNDA:%" PRIu64 ",", item->count);
        append_function(out, item->function);
        add(&functions, item->count);
    }
    buffer_printf(out, "FNF:%" PRIu64 "\nFNH:%" PRIu64 "\n", functions.found, functions.hit);
    for (uint64_t number = 0; item < end && item->kind == COVERED_BRANCH; item++) {
        number = branches.found && item[-1].line == item->line ? number + 1 : 0;
        put_branch(out, item, number, &branches);
    }
    buffer_printf(out, "BRF:%" PRIu64 "\nBRH:%" PRIu64 "\n", branches.found, branches.hit);
    for (; item < end; item++) {
        buffer_printf(out, "DA:%" PRIu32 ",%" PRIu64 "\n", item->line, item->count);
        add(&lines, item->count);
    }
    buffer_printf(out, "LF:%" PRIu64 "\nLH:%" PRIu64 "\nend_of_record\n", lines.found, lines.hit);
    return lines;
}

void lcov_write(const struct export_settings *settings, const struct code_counts *counts,
                struct stream *stream, struct buffer *summary)
{
    export_append_comments(&stream->chunk, settings);
    struct coverage coverage;
    coverage_make(&coverage, counts);
    struct tally all = {0};
    const struct covered *items = coverage.items.items;
    for (size_t first = 0, end; first < coverage.items.count; first = end) {
        for (end = first;
             end < coverage.items.count && strcmp(items[end].file, items[first].file) == 0;)
            end++;
        struct tally lines = put_file(&stream->chunk, items + first, items + end);
        all.found += lines.found;
        all.hit += lines.hit;
        stream_flush_if_full(stream);
    }
    if (!all.found)
        warnings_add(settings->warnings, "build with -g, or pass its debug file with --image",
                     "no code that ran has line information, so the coverage is empty");
    buffer_printf(summary, "%s of %s ran", text_count(all.hit).text,
                  counted(all.found, "line").text);
    vector_free(&coverage.items);
}
