/* compiler map|dump|silent TURNS: a JIT compiler of three functions. `caller` calls whatever lies
 * in the first slot: `first` 3 times, and then `second` 5 times. `second` then moves, and is called
 * 7 times more. Each of those calls loops TURNS times. It prints the path of the file that it
 * wrote. */
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    SLOT = 64,
    CODE_LOAD = 0,
    CODE_MOVE = 1,
};

#ifdef __aarch64__
#define MACHINE EM_AARCH64
static const uint32_t first[] = {0x71000400, 0x54ffffe1, 0xd65f03c0};
static const uint32_t second[] = {0x14000002, 0, 0x71000400, 0x54ffffe1, 0xd65f03c0};
static const uint32_t caller[] = {0xa9bf7bfd, 0x97ffffef, 0xa8c17bfd, 0xd65f03c0};
#else
#define MACHINE EM_X86_64
static const uint8_t first[] = {0xff, 0xcf, 0x75, 0xfc, 0xc3};
static const uint8_t second[] = {0xeb, 1, 0xcc, 0xff, 0xcf, 0x75, 0xfc, 0xc3};
static const uint8_t caller[] = {0xe8, 0xbb, 0xff, 0xff, 0xff, 0xc3};
#endif

static FILE *map, *dump;
static char *slots;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void begin_record(uint32_t type, size_t size, const uint64_t *words, size_t count)
{
    uint32_t head[] = {type, 24 + 8 * count + size}, ids[] = {getpid(), getpid()};
    fwrite(head, sizeof head, 1, dump);
    fwrite(&(uint64_t){now()}, 8, 1, dump);
    fwrite(ids, sizeof ids, 1, dump);
    fwrite(words, 8, count, dump);
}

static uint64_t place(size_t slot, const void *code, size_t size, const char *name)
{
    char *start = slots + slot * SLOT;
    memcpy(start, code, size);
    __builtin___clear_cache(start, start + size);
    if (map)
        fprintf(map, "%lx %zx %s\n", (unsigned long)start, size, name);
    return (uintptr_t)start;
}

static uint64_t load(size_t slot, const void *code, size_t size, const char *name, uint64_t index)
{
    uint64_t start = place(slot, code, size, name);
    if (dump) {
        begin_record(CODE_LOAD, strlen(name) + 1 + size, (uint64_t[]){start, start, size, index},
                     4);
        fwrite(name, strlen(name) + 1, 1, dump);
        fwrite(code, size, 1, dump);
    }
    return start;
}

static void run(uint64_t start, int calls, int turns)
{
    while (calls--)
        ((void (*)(int))(uintptr_t)start)(turns);
}

/* The mapping is how a recording learns of the file. */
static void open_dump(const char *path)
{
    dump = fopen(path, "w+");
    if (!dump ||
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        exit(1);
    fwrite((uint32_t[]){0x4a695444, 1, 40, MACHINE, 0, getpid()}, 4, 6, dump);
    fwrite((uint64_t[]){now(), 0}, 8, 2, dump);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    char path[64];
    snprintf(path, sizeof path, *arguments[1] == 'm' ? "/tmp/perf-%d.map" : "jit-%d.dump",
             getpid());
    puts(path);
    if (*arguments[1] == 'm')
        map = fopen(path, "w");
    else if (*arguments[1] == 'd')
        open_dump(path);
    slots =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int turns = (int)strtol(arguments[2], NULL, 10);

    uint64_t outer = load(1, caller, sizeof caller, "caller", 1);
    load(0, first, sizeof first, "first", 2);
    run(outer, 3, turns);
    uint64_t old = load(0, second, sizeof second, "second <of two>", 3);
    run(outer, 5, turns);
    uint64_t new = place(2, second, sizeof second, "second <of two>");
    if (dump)
        begin_record(CODE_MOVE, 0, (uint64_t[]){new, old, new, sizeof second, 3}, 5);
    run(new, 7, turns);
    return 0;
}
