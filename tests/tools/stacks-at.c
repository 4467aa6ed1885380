/* usage: stacks-at RECORDING FUNCTION [inline]
 * Prints the stack at each call of the function, outermost first. A frame in a file whose name
 * starts with "lib" or "ld-" is named by that file, and no system call is named. Fails unless the
 * frames nest, and the totals are those of the frames, whether calls are folded or not. */
#include "base/files/file.h"
#include "base/text.h"
#include "tests/support/slices.h"

#include <stdio.h>

struct printer {
    struct slices slices;
    const char *function;
};

static const char *label_of(const struct function *function)
{
    if (text_starts_with(function->name, "[syscall]"))
        return "[syscall]";
    const char *file = function->image ? file_base_name(image_path(function->image)) : "";
    return text_starts_with(file, "lib") || text_starts_with(file, "ld-") ? file : function->name;
}

static void print_stack(struct slices *slices, const struct slice_track *track,
                        const struct timeline_event *event)
{
    const struct functions *functions = slices->timeline->functions;
    if (event->kind != TIMELINE_ENTER || strcmp(functions_get(functions, event->name)->name,
                                                ((struct printer *)slices)->function) != 0)
        return;
    VECTOR_EACH (slice, &track->open)
        printf("%s%c", label_of(functions_get(functions, slice->enter.name)),
               slice == vector_last(&track->open) ? '\n' : ' ');
}

static bool agrees(const char *what, struct slices *slices, struct totals *totals)
{
    char *difference = slices_compare_totals(slices->timeline->functions, totals, &slices->totals);
    if (difference)
        fprintf(stderr, "%s totals of %s\n", what, difference);
    bool is_same = !difference;
    free(difference);
    return is_same;
}

static bool judge(struct timeline *timeline, struct printer *printer, bool show_inlined,
                  struct warnings *warnings, struct error *error)
{
    struct reconstruct_options options = {.view = &(struct view){0},
                                          .want_frames = true,
                                          .want_totals = true,
                                          .show_runtime = true,
                                          .show_inlined = show_inlined};
    struct totals whole = {0}, folded = {0};
    bool succeeded = reconstruct_flow(timeline, &options, &whole, warnings, error);
    if (succeeded) {
        slices_read(&printer->slices, timeline);
        options.want_frames = false;
        options.jobs = 2;
        succeeded = reconstruct_flow(timeline, &options, &folded, warnings, error);
    }
    const char *problem = succeeded ? printer->slices.problem : error->message;
    if (problem)
        fprintf(stderr, "%s\n", problem);
    succeeded = !problem && agrees("unfolded", &printer->slices, &whole) &&
                agrees("folded", &printer->slices, &folded);
    totals_free(&whole);
    totals_free(&folded);
    return succeeded;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct error error;
    struct warnings warnings = {0};
    struct recording *recording =
        recording_open(&(struct input_options){.path = argv[1]}, &warnings, &error);
    if (!recording)
        fprintf(stderr, "%s\n", error.message);
    struct timeline *timeline = timeline_new(recording);
    struct printer printer = {{.observe = print_stack}, argv[2]};
    bool succeeded = recording && judge(timeline, &printer, argc > 3, &warnings, &error);
    slices_release(&printer.slices);
    timeline_free(timeline);
    warnings_free(&warnings);
    recording_close(recording);
    return !succeeded;
}
