#include "reconstruct/stacks/ledger.h"

const struct mapped_code *ledger_code_at(struct ledger *ledger, uint64_t address)
{
    const struct recording *recording = ledger->timeline->recording;
    return code_lookup_find(&ledger->code, recording, ledger->pid, address,
                            recording_code_time(recording, ledger->fragment, ledger->now));
}

uint32_t ledger_function_at(struct ledger *ledger, uint32_t function, uint64_t address)
{
    if (function || !address)
        return function;
    const struct mapped_code *code = ledger_code_at(ledger, address);
    struct functions *functions = ledger->timeline->functions;
    if (code->image)
        return functions_of_address(functions, code->image, address - code->bias);
    return code->name ? functions_of_name(functions, code->name) : 0;
}

uint64_t ledger_log(struct ledger *ledger, struct timeline_event event)
{
    event.time = ledger->now;
    event.thread = ledger->thread;
    return timeline_log_append(ledger->log, &event);
}

uint32_t ledger_string(struct ledger *ledger, const char *text)
{
    return string_table_intern(&ledger->timeline->strings, text);
}
