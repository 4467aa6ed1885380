/* load sort|threads|mappings COUNT: work of a chosen size for the benchmarks. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void *sort_numbers(void *count_pointer)
{
    size_t count = *(size_t *)count_pointer;
    char(*texts)[24] = calloc(count, sizeof *texts);
    for (size_t i = 0; texts && i < count; i++)
        snprintf(texts[i], sizeof *texts, "%zu", i * 2654435761u % 1000003);
    if (texts)
        qsort(texts, count, sizeof *texts, by_text);
    free(texts);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    size_t count = strtoul(argv[2], NULL, 10), few = 20;
    if (strcmp(argv[1], "sort") == 0) {
        sort_numbers(&count);
        return 0;
    }
    int self = open(argv[0], O_RDONLY);
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        if (strcmp(argv[1], "threads") == 0) {
            if (pthread_create(&thread, NULL, sort_numbers, &few) || pthread_join(thread, NULL))
                return 1;
        } else {
            if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0) == MAP_FAILED)
                return 1;
            sort_numbers(&few);
        }
    }
    return 0;
}
