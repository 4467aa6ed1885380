/* peak-memory COMMAND...: runs it, and then prints the most anonymous memory that it held, in KiB.
 * The kernel's own peak would count mapped input, so this one is sampled every millisecond. */
#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static long anonymous_memory(const char *status_path)
{
    static const char key[] = "RssAnon:";
    FILE *status = fopen(status_path, "r");
    long size = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, key, sizeof key - 1) == 0)
            size = strtol(line + sizeof key - 1, NULL, 10);
    if (status)
        fclose(status);
    return size;
}

int main(int argc, char **argv)
{
    pid_t child = argc > 1 ? fork() : -1;
    if (child < 0)
        return 2;
    if (child == 0) {
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    char *path = xasprintf("/proc/%d/status", child);
    long peak = 0;
    int status;
    for (; waitpid(child, &status, WNOHANG) == 0; usleep(1000)) {
        long size = anonymous_memory(path);
        peak = GREATER(peak, size);
    }
    free(path);
    if (status == 0)
        printf("%ld\n", peak);
    return status != 0;
}
