#include "capture/emulate/qemu_exec.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reads the start of an executable file, padded with zeros. */
static bool read_head(const char *path, char head[SCRIPT_LINE_SIZE])
{
    struct stat status;
    if (access(path, X_OK) != 0 || stat(path, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode)) {
        errno = EACCES;
        return false;
    }
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    memset(head, 0, SCRIPT_LINE_SIZE);
    ssize_t size = read(descriptor, head, SCRIPT_LINE_SIZE - 1);
    close(descriptor);
    return size >= 0;
}

/* All that follows the interpreter's name is one argument, as in the kernel. */
static void split_script_line(struct exec_target *target)
{
    char *name = target->line + 2, *end = name + strcspn(name, "\n");
    while (end > name && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = 0;
    name += strspn(name, " \t");
    target->interpreter = name;
    char *rest = name + strcspn(name, " \t");
    if (*rest) {
        *rest++ = 0;
        target->interpreter_argument = rest + strspn(rest, " \t");
    }
}

bool exec_target_find(struct exec_target *target, const char *file)
{
    *target = (struct exec_target){.file = file};
    char head[SCRIPT_LINE_SIZE];
    if (!read_head(file, head))
        return false;
    if (head[0] == '#' && head[1] == '!') {
        memcpy(target->line, head, sizeof head);
        split_script_line(target);
        if (!read_head(target->interpreter, head))
            return false;
    }
    Elf64_Ehdr header;
    memcpy(&header, head, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
        errno = ENOEXEC;
        return false;
    }
    if (header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB)
        target->machine = header.e_machine;
    if (target->machine && header.e_type == ET_DYN)
        target->movable_entry = header.e_entry;
    return realpath(target->interpreter ? target->interpreter : file, target->program) != NULL;
}

/* QEMU reads a doubled comma as part of a value. */
static char *append_setting(char *end, const char *name, const char *value)
{
    end = stpcpy(end, name);
    for (size_t i = 0; value[i] && i < PATH_MAX; i++) {
        *end++ = value[i];
        if (value[i] == ',')
            *end++ = ',';
    }
    *end = 0;
    return end;
}

void qemu_exec(const struct qemu_tools *tools, const struct exec_target *target,
               char *const *arguments, char *const *environment)
{
    enum {
        SETTINGS = 5,
        OWN_WORDS = 10
    };
    size_t count = 0;
    while (arguments[count])
        count++;
    const char **words = calloc(count + OWN_WORDS, sizeof *words), **next = words;
    char *settings = malloc(SETTINGS * (2 * (size_t)PATH_MAX + 16)), *end = settings;
    if (words && settings) {
        end = append_setting(end, "file=", tools->plugin);
        end = append_setting(end, ",plugin=", tools->plugin);
        end = append_setting(end, ",qemu=", tools->qemu);
        end = append_setting(end, ",journal=", tools->journal);
        append_setting(end, ",program=", target->file);
        *next++ = tools->qemu;
        *next++ = "-plugin";
        *next++ = settings;
        *next++ = "-0";
        *next++ = target->interpreter ? target->interpreter : count ? arguments[0] : "";
        *next++ = target->program;
        if (target->interpreter_argument)
            *next++ = target->interpreter_argument;
        if (target->interpreter)
            *next++ = target->file;
        for (size_t i = 1; i < count; i++)
            *next++ = arguments[i];
        execve(tools->qemu, (char *const *)words, environment);
    }
    free(settings);
    free(words);
}
