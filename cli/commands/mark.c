#include "image/mark/mark.h"

#include "base/files/file.h"
#include "base/files/output.h"
#include "cli/message.h"
#include "cli/options.h"

#include <sys/stat.h>
#include <unistd.h>

struct mark_options {
    const char *output;
};

static const struct option mark_options[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct mark_options, output), "COPY",
     "where to write the marked copy"},
    {0},
};

/* The copy is no more readable than the original, and never set-user-ID. */
static bool write_copy(const char *path, const char *original, const struct buffer *file,
                       struct error *error)
{
    struct stat status;
    mode_t mode = stat(original, &status) == 0 ? status.st_mode & 0777 : 0700;
    struct output *output = output_open(path, mode | S_IXUSR, error);
    if (!output)
        return false;
    output_write(output, file->bytes, file->size);
    return output_commit(output, error);
}

static int mark(const char *binary, const char *path)
{
    struct error error;
    struct warnings warnings = {0};
    struct marked_copy marked = {0};
    struct image *image = image_open(binary, &error);
    bool done = image && mark_image(image, &marked, &warnings, &error) &&
                write_copy(path, binary, &marked.file, &error);
    message_warnings(&warnings);
    if (done)
        message_note("wrote %s: Go 1.%u, with %zu instructions changed to spell goroutine ids",
                     path, marked.go_version, marked.changes.count);
    marked_copy_free(&marked);
    image_close(image);
    return done ? EXIT_DONE : message_error(&error);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct mark_options options = {0};
    const struct option_group groups[] = {{"Options", mark_options, &options}, {0}};
    struct operands operands;
    int exit_code;
    if (!options_parse(command, argc, argv, groups, 1, &operands, &exit_code))
        return exit_code;
    if (!operands.count)
        return options_mistake(command, "name the Go binary to mark");
    if (!options.output)
        return options_mistake(command, "name the copy with -o");
    if (file_is_same(operands.words[0], options.output))
        return options_mistake(command, "%s is the binary itself; the copy needs another name",
                               options.output);
    if (strcmp(options.output, "-") == 0 && isatty(STDOUT_FILENO))
        return options_mistake(command, "a binary is not for a terminal; name a file with -o");
    return mark(operands.words[0], options.output);
}

COMMAND("mark", "BINARY -o COPY", "Copy a Go binary so that its traces carry real goroutine ids",
        run);
