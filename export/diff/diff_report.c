#include "export/diff/diff_report.h"

#include "base/memory.h"
#include "export/description.h"
#include "export/names.h"

enum {
    COLUMN_WIDTH = 14,
    SHOWN_CALLERS = 3,
};

const char *const diff_measure_names[DIFF_MEASURES] = {"self", "total", "calls", "instructions"};
static const char *const side_names[DIFF_SIDES] = {"old", "new"};

static const char *name_of(const struct diff_report *report, const struct diff_row *row)
{
    return string_table_text(&report->diff->names, row->name);
}

static const struct diff_row *caller_of(const struct diff_report *report,
                                        const struct diff_row *row)
{
    return row->caller ? &report->diff->stacks.list.items[row->caller] : NULL;
}

static struct short_text value_text(const struct diff_report *report, enum diff_measure measure,
                                    uint64_t value)
{
    return measure <= DIFF_TOTAL ? cost_text(report->timelines[DIFF_OLD], value)
                                 : text_count(value);
}

static void put_change(struct buffer *out, const struct diff_report *report,
                       const struct diff_row *row, enum diff_measure measure)
{
    int64_t change = diff_change(row, measure);
    struct short_text size = value_text(report, measure, (uint64_t)llabs(change));
    buffer_printf(out, " %*s%s", GREATER(COLUMN_WIDTH - (int)strlen(size.text), 1),
                  change < 0 ? "-"
                  : change   ? "+"
                             : "",
                  size.text);
}

static void put_row(struct buffer *out, const struct diff_report *report,
                    const struct diff_row *row)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        buffer_printf(out, " %*s", COLUMN_WIDTH,
                      value_text(report, report->order, row->values[side][report->order]).text);
    put_change(out, report, row, report->order);
    for (enum diff_measure measure = DIFF_CALLS; measure < DIFF_MEASURES; measure++)
        if (measure != report->order)
            put_change(out, report, row, measure);
    buffer_text(out, "  ");
}

static void put_heading(struct buffer *out, const struct diff_report *report, const char *title)
{
    const char *measure = diff_measure_names[report->order];
    buffer_printf(out, "\n%s, by the change in %s\n %*s %*s %*s", title, measure, COLUMN_WIDTH,
                  "old", COLUMN_WIDTH, "new", COLUMN_WIDTH, "change");
    for (enum diff_measure other = DIFF_CALLS; other < DIFF_MEASURES; other++)
        if (other != report->order)
            buffer_printf(out, " %*s", COLUMN_WIDTH, diff_measure_names[other]);
    buffer_u8(out, '\n');
}

static void put_table(struct buffer *out, const struct diff_report *report, const char *title,
                      const struct diff_rows *rows)
{
    struct diff_ranking ranking = diff_rank(report->diff, rows, report->order);
    put_heading(out, report, title);
    size_t shown = 0;
    for (; shown < LESSER(ranking.rows.count, report->limit) &&
           diff_change(ranking.rows.items[shown], report->order);
         shown++) {
        const struct diff_row *row = ranking.rows.items[shown];
        put_row(out, report, row);
        for (size_t depth = 0; row && depth <= SHOWN_CALLERS;
             row = caller_of(report, row), depth++) {
            buffer_text(out, depth ? " < " : "");
            name_append(out, name_without_import_path(name_of(report, row)), NAME_LIMIT);
        }
        buffer_text(out, row ? " < ...\n" : "\n");
    }
    if (!shown)
        buffer_text(out, "  none changed\n");
    vector_free(&ranking.rows);
}

void diff_append_text(struct buffer *out, const struct diff_report *report)
{
    const struct diff_row *all = &report->diff->all;
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct timeline *timeline = report->timelines[side];
        buffer_printf(out, "%s: ", side_names[side]);
        name_append(out, timeline->recording->name, NAME_LIMIT);
        buffer_printf(out, ", %s", amount_text(timeline, all->values[side][DIFF_TOTAL]).text);
        if (recording_content(timeline->recording) == CONTENT_BRANCHES)
            buffer_printf(out, ", %s, %s", counted(all->values[side][DIFF_CALLS], "call").text,
                          counted(all->values[side][DIFF_INSTRUCTIONS], "instruction").text);
        buffer_u8(out, '\n');
        description_append_caveats(out, timeline);
    }
    put_table(out, report, "Functions", &report->diff->functions);
    put_table(out, report, "Stacks", &report->diff->stacks);
}

static void put_json_sides(struct json *json, const struct diff_row *row)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        json_begin_object(json, side_names[side]);
        for (enum diff_measure measure = 0; measure < DIFF_MEASURES; measure++)
            json_number(json, diff_measure_names[measure], row->values[side][measure]);
        json_end_object(json);
    }
}

static void put_json_rows(struct json *json, const struct diff_report *report, bool are_stacks)
{
    const struct diff *diff = report->diff;
    struct diff_ranking ranking =
        diff_rank(diff, are_stacks ? &diff->stacks : &diff->functions, report->order);
    json_begin_array(json, are_stacks ? "stacks" : "functions");
    for (size_t i = 0; i < ranking.rows.count && (!are_stacks || i < report->limit); i++) {
        const struct diff_row *row = ranking.rows.items[i];
        json_begin_object(json, NULL);
        json_string(json, "name", name_of(report, row));
        put_json_sides(json, row);
        if (are_stacks) {
            json_begin_array(json, "callers");
            while ((row = caller_of(report, row)))
                json_string(json, NULL, name_of(report, row));
            json_end_array(json);
        }
        json_end_object(json);
    }
    json_end_array(json);
    vector_free(&ranking.rows);
}

void diff_append_json(struct buffer *out, const struct diff_report *report)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const uint64_t *all = report->diff->all.values[side];
        json_begin_object(&json, side_names[side]);
        description_json(&json, report->timelines[side]);
        json_number(&json, "duration", all[DIFF_TOTAL]);
        json_number(&json, "calls", all[DIFF_CALLS]);
        json_number(&json, "instructions", all[DIFF_INSTRUCTIONS]);
        json_end_object(&json);
    }
    put_json_rows(&json, report, false);
    put_json_rows(&json, report, true);
    json_end_object(&json);
}
