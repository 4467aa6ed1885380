/* go-events TRACE: prints each event of a Go trace on a line, in the words of `go tool trace`. */
#include "base/memory.h"
#include "decode/gotrace/reader.h"

#include <inttypes.h>
#include <stdio.h>

static const struct gotrace_generation *generation;

static void print_string(const char *before, uint64_t id, const char *after)
{
    struct cursor text = gotrace_string(generation, id);
    printf("%s%.*s%s", before, (int)text.left, text.at ? (const char *)text.at : "", after);
}

static void print_stack(uint64_t id)
{
    struct gotrace_frame frames[GO_TRACE_MAX_FRAMES];
    for (size_t i = 0, count = gotrace_stack(generation, id, frames); i < count; i++) {
        print_string(" ", frames[i].function, "");
        printf(" @ 0x%" PRIx64, frames[i].pc);
        print_string(" ", frames[i].file, "");
        printf(":%" PRIu64, frames[i].line);
    }
}

static void print_context(const struct gotrace_event *event)
{
    printf("M=%" PRId64 " P=%" PRId64 " G=%" PRId64 " ", (int64_t)event->thread,
           (int64_t)event->proc, event->goroutine ? (int64_t)event->goroutine : -1);
}

/* Go's reader moves some of these to another thread, so they are compared without one. */
static bool print_declaration(const struct gotrace_event *event)
{
    static const char *const states[] = {"", "Runnable", "Running", "Syscall", "Waiting"};
    const uint64_t *args = event->args;
    if (event->kind == GO_EVENT_STATUS || event->kind == GO_EVENT_STATUS_STACK)
        printf("GoID=%" PRIu64 " %s", args[0], states[args[2]]);
    else if (event->kind == GO_EVENT_PROC_STEAL || event->kind == GO_EVENT_PROC_STOP)
        printf("ProcID=%" PRIu64 " Idle",
               event->kind == GO_EVENT_PROC_STOP ? event->proc : args[0]);
    else if (event->kind == GO_EVENT_PROC_STATUS)
        printf("ProcID=%" PRIu64 " %s", args[0],
               args[1] == GO_PROC_RUNNING || args[1] == GO_PROC_SYSCALL ? "Running" : "Idle");
    else
        return false;
    return true;
}

static bool print_transition(const struct gotrace_event *event)
{
    static const struct {
        const char *change;
        bool names_goroutine;
    } transitions[GO_EVENT_LAST_ALLOCATION + 1] = {
        [GO_EVENT_CREATE] = {"NotExist->Runnable", true},
        [GO_EVENT_CREATE_BLOCKED] = {"NotExist->Waiting", true},
        [GO_EVENT_CREATE_SYSCALL] = {"NotExist->Syscall", true},
        [GO_EVENT_START] = {"Runnable->Running", true},
        [GO_EVENT_UNBLOCK] = {"Waiting->Runnable", true},
        [GO_EVENT_SWITCH] = {"Waiting->Runnable", true},
        [GO_EVENT_SWITCH_DESTROY] = {"Waiting->Runnable", true},
        [GO_EVENT_DESTROY] = {"Running->NotExist"},
        [GO_EVENT_DESTROY_SYSCALL] = {"Syscall->NotExist"},
        [GO_EVENT_STOP] = {"Running->Runnable"},
        [GO_EVENT_BLOCK] = {"Running->Waiting"},
        [GO_EVENT_SYSCALL_BEGIN] = {"Running->Syscall"},
        [GO_EVENT_SYSCALL_END] = {"Syscall->Running"},
        [GO_EVENT_SYSCALL_END_BLOCKED] = {"Syscall->Runnable"},
    };
    enum go_event kind = event->kind;
    if (!transitions[kind].change)
        return false;
    printf("GoID=%" PRIu64 " %s",
           transitions[kind].names_goroutine ? event->args[0] : event->goroutine,
           transitions[kind].change);
    print_string(" Reason=\"", kind == GO_EVENT_STOP || kind == GO_EVENT_BLOCK ? event->args[0] : 0,
                 "\"");
    if (kind == GO_EVENT_CREATE || kind == GO_EVENT_CREATE_BLOCKED)
        print_stack(event->args[1]);
    return true;
}

static void print_other(const struct gotrace_event *event)
{
    /* In these, # is the next argument as a number, $ is the next as a string, and ^ as a task's
     * parent. */
    static const char *const patterns[GO_EVENT_LAST_ALLOCATION + 1] = {
        [GO_EVENT_SAMPLE] = "StackSample",
        [GO_EVENT_PROC_START] = "ProcID=# Idle->Running Reason=\"\"",
        [GO_EVENT_PROCS_CHANGE] = "Metric Name=\"/sched/gomaxprocs:threads\" Value=#",
        [GO_EVENT_HEAP_ALLOC] = "Metric Name=\"/memory/classes/heap/objects:bytes\" Value=#",
        [GO_EVENT_HEAP_GOAL] = "Metric Name=\"/gc/heap/goal:bytes\" Value=#",
        [GO_EVENT_STW_BEGIN] = "RangeBegin Name=\"stop-the-world ($)\"",
        [GO_EVENT_STW_END] = "RangeEnd Name=\"stop-the-world\"",
        [GO_EVENT_GC_ACTIVE] = "RangeActive Name=\"GC concurrent mark phase\"",
        [GO_EVENT_GC_BEGIN] = "RangeBegin Name=\"GC concurrent mark phase\"",
        [GO_EVENT_GC_END] = "RangeEnd Name=\"GC concurrent mark phase\"",
        [GO_EVENT_SWEEP_ACTIVE] = "RangeActive Name=\"GC incremental sweep\"",
        [GO_EVENT_SWEEP_BEGIN] = "RangeBegin Name=\"GC incremental sweep\"",
        [GO_EVENT_SWEEP_END] =
            "RangeEnd Name=\"GC incremental sweep\" \"bytes swept\"=# \"bytes reclaimed\"=#",
        [GO_EVENT_ASSIST_ACTIVE] = "RangeActive Name=\"GC mark assist\"",
        [GO_EVENT_ASSIST_BEGIN] = "RangeBegin Name=\"GC mark assist\"",
        [GO_EVENT_ASSIST_END] = "RangeEnd Name=\"GC mark assist\"",
        [GO_EVENT_LABEL] = "Label Label=\"$\"",
        [GO_EVENT_TASK_BEGIN] = "TaskBegin ID=# Parent=^ Type=\"$\"",
        [GO_EVENT_TASK_END] = "TaskEnd ID=#",
        [GO_EVENT_REGION_BEGIN] = "RegionBegin Task=# Type=\"$\"",
        [GO_EVENT_REGION_END] = "RegionEnd Task=# Type=\"$\"",
        [GO_EVENT_LOG] = "Log Task=# Category=\"$\" Message=\"$\"",
    };
    const uint64_t *next = event->args;
    const char *pattern = patterns[event->kind] ? patterns[event->kind] : "Experimental";
    for (; *pattern; pattern++) {
        if (*pattern == '$')
            print_string("", *next++, "");
        else if (*pattern == '#' || *pattern == '^')
            printf("%" PRIu64, *pattern == '^' && !*next ? UINT64_MAX : *next), next++;
        else
            putchar(*pattern);
    }
}

static void print_event(const struct gotrace_event *event, uint64_t time)
{
    if (event->kind == GO_EVENT_DESTROY_SYSCALL && event->proc != GO_TRACE_NO_PROC)
        printf("%" PRIu64 " ProcID=%" PRIu64 " Idle\n", time, event->proc);
    printf("%" PRIu64 " ", time);
    if (!print_declaration(event)) {
        print_context(event);
        if (!print_transition(event))
            print_other(event);
    }
    print_stack(gotrace_event_stack(event));
    putchar('\n');
}

int main(int argc, char **argv)
{
    struct error error = {"usage: go-events TRACE", ""};
    struct warnings warnings = {0};
    struct recording *recording =
        argc == 2 ? recording_open(&(struct input_options){.path = argv[1]}, &warnings, &error)
                  : NULL;
    struct gotrace_reader *reader = recording ? gotrace_open(recording, &error) : NULL;
    generation = reader ? gotrace_generation(reader) : NULL;
    uint64_t time = 0;
    for (struct gotrace_event event; reader && gotrace_next(reader, &event);) {
        time = GREATER(event.time, time + 1); /* as Go's reader does */
        print_event(&event, time);
    }
    bool succeeded = reader && gotrace_close(reader, &warnings, &error);
    if (!succeeded)
        fprintf(stderr, "go-events: %s\n", error.message);
    warnings_free(&warnings);
    recording_close(recording);
    return !succeeded;
}
