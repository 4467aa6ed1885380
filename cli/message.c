#include "cli/message.h"

#include "base/files/file.h"
#include "base/files/inputs.h"
#include "base/files/output.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static void print_line(const char *prefix, const char *text)
{
    struct buffer line = {0};
    buffer_text(&line, prefix);
    text_append_harmless(&line, text);
    fprintf(stderr, "%s\n", buffer_string(&line));
    buffer_free(&line);
}

static void print_hint(const char *hint)
{
    if (!hint || !*hint)
        return;
    char *copy = xstrdup(hint);
    for (char *rest = copy; rest;)
        print_line("  hint: ", strsep(&rest, "\n"));
    free(copy);
}

int message_error(const struct error *error)
{
    /* An input that changes under its reader can look damaged in any way. */
    struct error change;
    if (!inputs_are_unchanged(&change))
        error = &change;
    print_line("backtrail: error: ", error->message);
    print_hint(error->hint);
    return EXIT_FAILED;
}

void message_warnings(struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list) {
        print_line("backtrail: warning: ", warning->message);
        print_hint(warning->hint);
    }
    warnings_free(warnings);
}

void message_note(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("backtrail: ", text);
}

int message_result(struct buffer *result)
{
    struct error error;
    bool written = inputs_are_unchanged(&error) &&
                   (file_write_all(STDOUT_FILENO, result->bytes, result->size) ||
                    output_explain_failure("standard output", errno, &error));
    buffer_free(result);
    return written ? EXIT_DONE : message_error(&error);
}
