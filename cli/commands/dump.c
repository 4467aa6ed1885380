#include "cli/analysis.h"
#include "cli/message.h"
#include "decode/perfdata/perfdata.h"
#include "export/dump/listing.h"
#include "reconstruct/diagnose.h"

struct dump_arguments {
    bool wanted[LISTING_KINDS], json;
    struct analysis analysis;
};

#define AT(field) offsetof(struct dump_arguments, field)

static const struct option option_table[] = {
    {"records", 0, OPTION_FLAG, AT(wanted[LISTING_RECORDS]), NULL, "the records of a perf.data"},
    {"packets", 0, OPTION_FLAG, AT(wanted[LISTING_PACKETS]), NULL, "the packets of the trace"},
    {"branches", 0, OPTION_FLAG, AT(wanted[LISTING_BRANCHES]), NULL, "each branch that was taken"},
    {"insns", 0, OPTION_FLAG, AT(wanted[LISTING_INSTRUCTIONS]), NULL,
     "each instruction, with its symbol and source line"},
    {"ips", 0, OPTION_FLAG, AT(wanted[LISTING_ADDRESSES]), NULL,
     "each instruction's address alone"},
    {"itm", 0, OPTION_FLAG, AT(wanted[LISTING_ITM]), NULL, "a Cortex-M's ITM and DWT events"},
    {"json", 0, OPTION_FLAG, AT(json), NULL, "with --itm: print JSON"},
    {0},
};

static bool list_flow(struct analysis *analysis, struct listing *listing, struct warnings *warnings,
                      struct error *error)
{
    struct timeline *timeline = timeline_new(analysis->recording, NULL);
    listing->functions = timeline->functions;
    struct totals totals = {0};
    bool good = listing_flow(listing, &totals, warnings, error);
    /* The store that placed --time has already spoken of the gaps. */
    if (good && !analysis->timeline) {
        diagnose_flow(timeline, &totals, warnings);
        analysis->gaps = totals_gap_count(&totals);
    }
    diagnose_recording(timeline);
    VECTOR_EACH (caveat, &timeline->caveats)
        if (good && listing->kind != LISTING_ADDRESSES)
            message_note("note: %s", string_table_text(&timeline->strings, *caveat));
    totals_free(&totals);
    timeline_free(timeline);
    return good;
}

/* --time counts from the start of the timeline, as in every command; for records, from the first.
 */
static int place_window(struct analysis *analysis, enum listing_kind kind)
{
    const struct perfdata *perfdata = analysis->recording->perfdata;
    if (kind != LISTING_RECORDS)
        return analysis->time ? analysis_load(analysis) : EXIT_DONE;
    if (perfdata) {
        uint64_t start = perfdata->first_time, end = perfdata->last_time;
        analysis->view.from = time_point_resolve(analysis->window.from, start, end);
        analysis->view.until = time_point_resolve(analysis->window.until, start, end);
    }
    return EXIT_DONE;
}

static int list(struct analysis *analysis, enum listing_kind kind, bool is_json)
{
    struct warnings warnings = {0};
    struct error error;
    struct listing listing = {
        .kind = kind,
        .is_json = is_json,
        .recording = analysis->recording,
        .view = &analysis->view,
        .output = output_open("-", 0, &error),
        .reference = analysis->options.reference,
        .workers = analysis->workers,
        .store = analysis->store && analysis->store->spans ? analysis->store : NULL,
    };
    if (!listing.output)
        return message_error(&error);
    bool good = kind == LISTING_RECORDS   ? listing_records(&listing, &error)
                : kind == LISTING_PACKETS ? listing_packets(&listing, &error)
                : kind == LISTING_ITM     ? listing_itm(&listing, &error)
                                          : list_flow(analysis, &listing, &warnings, &error);
    message_warnings(&warnings);
    if (!good)
        output_discard(listing.output);
    return good && output_commit(listing.output, &error) ? EXIT_DONE : message_error(&error);
}

static int dump(const struct command *command, struct dump_arguments *arguments,
                const char *operand)
{
    enum listing_kind kind = LISTING_RECORDS;
    unsigned chosen = 0;
    for (enum listing_kind each = 0; each < LISTING_KINDS; each++)
        if (arguments->wanted[each]) {
            kind = each;
            chosen++;
        }
    struct analysis *analysis = &arguments->analysis;
    if (chosen != 1)
        return options_mistake(
            command, "give one of --records, --packets, --branches, --insns, --ips and --itm");
    if (arguments->json && kind != LISTING_ITM)
        return options_mistake(command, "--json goes only with --itm");
    analysis->input.wants_itm = kind == LISTING_ITM;
    if (kind == LISTING_PACKETS && analysis->time)
        return options_mistake(command, "--time does not apply to --packets");
    if (kind <= LISTING_ITM && analysis->strict)
        return options_mistake(command, "--strict needs flow: --branches, --insns or --ips");
    int exit_code = analysis_open(analysis, command, operand);
    if (!exit_code && kind == LISTING_ITM && analysis->time &&
        analysis->recording->source != SOURCE_ITM)
        return options_mistake(
            command,
            "beside an ETM the ITM has a clock of its own: for --time, pass --protocol itm");
    if (exit_code == EXIT_DONE)
        exit_code = place_window(analysis, kind);
    return exit_code == EXIT_DONE ? list(analysis, kind, arguments->json) : exit_code;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct dump_arguments arguments = {0};
    struct option decoding[8] = {0}, filters[8] = {0};
    /* A listing takes the options that do not need goroutines. */
    options_copy(decoding, decoding_option_table, " decoder jobs strict no-index ");
    options_copy(filters, filter_option_table, " time pid tid cpu ");
    const struct option_group groups[] = {
        {"Options", option_table, &arguments},
        {"Input", input_option_table, &arguments.analysis.input},
        {"Decoding", decoding, &arguments.analysis},
        {"Filters", filters, &arguments.analysis},
        {0},
    };
    struct operands operands;
    int exit_code;
    if (options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        exit_code = dump(command, &arguments, operands.words[0]);
    return analysis_close(&arguments.analysis, exit_code);
}

COMMAND("dump", "[INPUT] (--records | --packets | --branches | --insns | --ips | --itm) [OPTIONS]",
        "List records, packets, branches, instructions or ITM events", run);
