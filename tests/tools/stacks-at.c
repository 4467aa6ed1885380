/* usage: stacks-at RECORDING FUNCTION [inline]
 * Prints the stack at each call of the function, outermost first. A frame in a file whose name
 * starts with "lib" or "ld-" is named by that file, and no system call is named. Fails unless the
 * frames nest, and the totals are those of the frames, whether calls are folded or not. */
#include "base/files/file.h"
#include "base/text.h"
#include "tests/support/slices.h"
#include "tests/support/stores.h"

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
    if (event->kind != TIMELINE_ENTER || strcmp(functions_get(functions, event->function)->name,
                                                ((struct printer *)slices)->function) != 0)
        return;
    VECTOR_EACH (slice, &track->open)
        printf("%s%c", label_of(functions_get(functions, slice->enter.function)),
               slice == vector_last(&track->open) ? '\n' : ' ');
}

static bool agrees(const char *what, struct slices *slices, const struct totals *totals)
{
    char *difference = slices_compare_totals(slices->timeline->functions, totals, &slices->totals);
    if (slices->problem || difference)
        fprintf(stderr, "%s: %s\n", what, slices->problem ? slices->problem : difference);
    bool is_same = !slices->problem && !difference;
    free(difference);
    slices_release(slices);
    return is_same;
}

static bool judge(const struct recording *recording, struct printer *printer, bool has_inlined)
{
    struct workers *workers = workers_new(2);
    struct store_options options = {.has_inlined = has_inlined, .has_wrappers = true};
    struct store *folded = store_of(recording, options, workers);
    options.is_unfolded = true;
    struct store *unfolded = store_new(recording, &options, NULL);
    copy_functions(unfolded, folded->timeline->functions);
    fill_store(unfolded);
    struct slices every_call = {0};
    slices_read(&every_call, unfolded);
    slices_read(&printer->slices, folded);
    bool succeeded = agrees("unfolded frames, folded totals", &every_call, &folded->totals);
    succeeded &= agrees("folded frames, unfolded totals", &printer->slices, &unfolded->totals);
    store_free(unfolded);
    store_free(folded);
    workers_free(workers);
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
    struct printer printer = {{.observe = print_stack}, argv[2]};
    bool succeeded = recording && judge(recording, &printer, argc > 3);
    warnings_free(&warnings);
    recording_close(recording);
    return !succeeded;
}
