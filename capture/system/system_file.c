#include "capture/system/system_file.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define FORMAT_PATH(path, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(path, sizeof(path), format, arguments);                                          \
        va_end(arguments);                                                                         \
    } while (0)

bool system_file_append(struct buffer *out, const char *path)
{
    enum {
        STEP = 16384
    };
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t count;
    while ((count = read(descriptor, buffer_room(out, STEP), STEP)) > 0)
        out->size += (size_t)count;
    int failure = errno;
    close(descriptor);
    errno = failure;
    return count == 0;
}

char *system_file_text(const char *path_format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path, path_format);
    struct buffer text = {0};
    if (!system_file_append(&text, path)) {
        buffer_free(&text);
        return NULL;
    }
    if (text.size && text.bytes[text.size - 1] == '\n')
        text.size--;
    return buffer_string(&text);
}

int64_t system_file_number(int base, int64_t fallback, const char *path_format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path, path_format);
    char *text = system_file_text("%s", path), *end = text;
    int64_t value = text ? strtoll(text, &end, base) : 0;
    if (end == text)
        value = fallback;
    free(text);
    return value;
}

char *system_file_field(const char *path, const char *key)
{
    FILE *file = fopen(path, "re");
    char *line = NULL, *value = NULL;
    size_t capacity = 0, length = strlen(key);
    while (file && !value && getline(&line, &capacity, file) > 0) {
        if (strncmp(line, key, length) != 0)
            continue;
        const char *rest = line + length + strspn(line + length, " \t");
        if (*rest != ':')
            continue;
        rest += 1 + strspn(rest + 1, " \t");
        value = xstrndup(rest, strcspn(rest, "\n"));
    }
    free(line);
    if (file)
        fclose(file);
    return value ? value : xstrdup("");
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

struct name_list system_folder_list(const char *path_format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path, path_format);
    struct name_list list = {0};
    DIR *folder = opendir(path);
    if (!folder)
        return list;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            vector_push(&list.names, xstrdup(entry->d_name));
    closedir(folder);
    vector_sort(&list.names, compare_names);
    return list;
}

char *name_list_joined(const struct name_list *list)
{
    struct buffer text = {0};
    VECTOR_EACH (name, &list->names)
        buffer_printf(&text, "%s%s", text.size ? ", " : "", *name);
    if (!text.size)
        buffer_text(&text, "none");
    return buffer_string(&text);
}

void name_list_free(struct name_list *list)
{
    VECTOR_EACH (name, &list->names)
        free(*name);
    vector_free(&list->names);
}
