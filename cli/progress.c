#include "cli/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 30,
    DRAW_INTERVAL_MS = 100,
};

static uint64_t milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct progress progress_begin(const char *label)
{
    return (struct progress){.label = label, .is_terminal = isatty(STDERR_FILENO)};
}

void progress_update(void *context, uint64_t done, uint64_t total)
{
    struct progress *progress = context;
    if (!progress->is_terminal || done >= total || milliseconds() < progress->next_draw)
        return;
    progress->next_draw = milliseconds() + DRAW_INTERVAL_MS;
    progress->is_drawn = true;
    char bar[BAR_WIDTH + 1] = {0};
    for (uint64_t i = 0; i < BAR_WIDTH; i++)
        bar[i] = i * total < done * BAR_WIDTH ? '#' : '.';
    fprintf(stderr, "\r%s [%s] %3u%%", progress->label, bar, (unsigned)(done * 100 / total));
}

void progress_end(struct progress *progress)
{
    if (progress->is_drawn)
        fputs("\r\033[K", stderr);
    progress->is_drawn = false;
}
