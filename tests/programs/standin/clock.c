/* perf's clock, as the recorder reads it: by the COMM record that a change of its name makes. */
#include "unit.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static struct unit *reader;
static uint64_t held_time; /* 0 while the clock is the real one */

/* The time of a record that the real kernel stamps. */
static uint64_t real_time(void)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .sample_type = PERF_SAMPLE_TIME,
                                   .exclude_kernel = 1,
                                   .sample_id_all = 1,
                                   .comm = 1};
    int descriptor = (int)REAL(syscall)(SYS_perf_event_open, &attr, 0L, -1L, -1L, 0L);
    struct perf_event_mmap_page *page =
        mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED)
        abort();
    REAL(prctl)(PR_SET_NAME, "stand-in");
    uint64_t time;
    memcpy(&time, (char *)page + PAGE + page->data_head - sizeof time, sizeof time);
    munmap(page, 2 * PAGE);
    close(descriptor);
    return time;
}

uint64_t clock_now(void)
{
    return held_time ? held_time : real_time();
}

void clock_advance(uint64_t nanoseconds)
{
    held_time = clock_now() + nanoseconds;
}

void clock_set_reader(struct unit *unit)
{
    reader = unit;
    if (!unit)
        return;
    /* The hardware's counter counts this clock's nanoseconds. */
    unit->control->cap_user_time_zero = !setting_is("STAND_IN_FAIL", "tsc");
    unit->control->time_mult = 1;
    if (getenv("STAND_IN_SINK"))
        clock_advance(0);
}

int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option != PR_SET_NAME || !reader)
        return REAL(prctl)(option, words[0], words[1], words[2], words[3]);
    reader->time = clock_now();
    unit_add_record(reader, PERF_RECORD_COMM, (uint64_t[]){0, 0}, 2);
    return 0;
}
