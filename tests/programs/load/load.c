/* load sort|threads|mappings|calls COUNT: work of a chosen size for the benchmarks. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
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

/* Walks a tree of random shape, with so little work in a call that a billion fit in one file. */
#define STEP(name, body)                                                                           \
    __attribute__((noipa)) static size_t name(uint64_t seed, unsigned depth)                       \
    {                                                                                              \
        return 1 + (body);                                                                         \
    }
#define NEXT(seed) ((seed)*6364136223846793005u + 1442695040888963407u)

static size_t visit(uint64_t seed, unsigned depth);
STEP(weigh, (seed & depth & 0))
STEP(compare, weigh(seed, depth) + weigh(~seed, depth))
STEP(leaf, compare(seed, depth) + weigh(seed, depth))
STEP(fork_off, visit(NEXT(seed), depth - 1) + visit(NEXT(~seed), depth - 1))
STEP(visit, depth &&seed >> 60 ? fork_off(seed, depth) : leaf(seed, depth))

static void *make_calls(void *count_pointer)
{
    uint64_t seed = (uintptr_t)&seed;
    for (size_t calls = 0; calls < *(size_t *)count_pointer; seed = NEXT(seed))
        calls += visit(seed, 4 + (unsigned)(seed >> 40) % 14);
    return NULL;
}

static int make_calls_on_threads(size_t count)
{
    pthread_t threads[4];
    size_t share = count / 4;
    for (int i = 0; i < 4; i++)
        if (pthread_create(&threads[i], NULL, make_calls, &share))
            return 1;
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return 0;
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
    if (strcmp(argv[1], "calls") == 0)
        return make_calls_on_threads(count);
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
